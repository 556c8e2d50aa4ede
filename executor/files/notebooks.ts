// An edit of a notebook's cells as `read` shows them, which leaves the rest of its JSON as it is.
import { isUtf8 } from "node:buffer";
import { ToolFailure } from "../base/results.ts";
import { parsers } from "../syntax/index.ts";
import { replaceText } from "./replace.ts";

/** Nothing, if no cell holds the text. */
export function replaceInCells(
  file: Buffer,
  oldText: string,
  newText: string,
  all: boolean,
): ReturnType<typeof replaceText> | undefined {
  if (!isUtf8(file)) return undefined;
  const notebook = file.toString();
  const cells = parsers()
    .cellSources(notebook)
    .map((cell, index) => ({ ...cell, number: index + 1 }))
    .filter(({ text }) => text.replaceAll("\r\n", "\n").includes(oldText));
  if (cells.length === 0) return undefined;
  const where = `cell${cells.length > 1 ? "s" : ""} ${cells.map(({ number }) => number).join(", ")}`;
  if (cells.length > 1 && !all) {
    throw new ToolFailure(
      "AMBIGUOUS_MATCH",
      `Nothing was written: old_text matches in ${where}. Add context, or set replace_all.`,
    );
  }
  let [result, copied] = ["", 0];
  for (const { start, end, text } of cells) {
    const source = replaceText(Buffer.from(text), oldText, newText, all).bytes.toString();
    result += notebook.slice(copied, start) + spelledLike(notebook.slice(start, end), source);
    copied = end;
  }
  return { bytes: Buffer.from(result + notebook.slice(copied)), where };
}

/** A source is one string or a list of lines. */
function spelledLike(old: string, source: string): string {
  if (!old.startsWith("[")) return JSON.stringify(source);
  const inside = old.slice(1, -1);
  const [indent, closing] = [inside.slice(0, -inside.trimStart().length), inside.slice(inside.trimEnd().length)];
  const lines = source.match(/[^\n]*\n|[^\n]+/g)?.map((line) => indent + JSON.stringify(line));
  return lines ? `[${lines.join(",")}${closing}]` : "[]";
}
