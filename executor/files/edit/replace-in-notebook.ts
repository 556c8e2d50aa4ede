// Edits a notebook's cells as `read` shows them, and leaves the rest of its JSON as it is.

import { isUtf8 } from "node:buffer";
import { ToolFailure } from "../../base/results.ts";
import { loadParsers } from "../../syntax/index.ts";
import { type Replacement, replaceText } from "./replace-text.ts";

/** Returns undefined if no cell holds the text. */
export function replaceInCells(
  file: Buffer,
  oldText: string,
  newText: string,
  replacesAll: boolean,
): Replacement | undefined {
  if (!isUtf8(file)) return undefined;
  const notebook = file.toString();
  const cells = loadParsers()
    .cellSources(notebook)
    .map((cell, index) => ({ ...cell, number: index + 1 }))
    .filter(({ text }) => text.replaceAll("\r\n", "\n").includes(oldText.replaceAll("\r\n", "\n")));
  if (cells.length === 0) return undefined;
  const where = `cell${cells.length > 1 ? "s" : ""} ${cells.map(({ number }) => number).join(", ")}`;
  if (cells.length > 1 && !replacesAll) {
    throw new ToolFailure(
      "AMBIGUOUS_MATCH",
      `Nothing was written: old_text matches in ${where}. Add context, or set replace_all.`,
    );
  }
  let result = "";
  let copied = 0;
  for (const { start, end, text } of cells) {
    const source = replaceText(Buffer.from(text), oldText, newText, replacesAll).bytes.toString();
    result += notebook.slice(copied, start) + formatSourceLike(notebook.slice(start, end), source);
    copied = end;
  }
  return { bytes: Buffer.from(result + notebook.slice(copied)), where };
}

/** Writes a cell's source as the notebook had it: as one string, or as a list of lines with the same indentation. */
function formatSourceLike(old: string, source: string): string {
  if (!old.startsWith("[")) return JSON.stringify(source);
  const inside = old.slice(1, -1);
  const indent = inside.slice(0, -inside.trimStart().length);
  const closing = inside.slice(inside.trimEnd().length);
  const lines = source.match(/[^\n]*\n|[^\n]+/g)?.map((line) => indent + JSON.stringify(line));
  return lines ? `[${lines.join(",")}${closing}]` : "[]";
}
