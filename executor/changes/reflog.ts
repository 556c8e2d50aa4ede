// Reads what recorded changes did to one of git's reflogs.
import { refusal } from "../../proto/domain/problems/index.ts";
import { decodePath } from "../files/tree/encoded-paths.ts";
import type { Entry } from "../files/tree/entry.ts";
import type { ChangeSet } from "./change-set.ts";
import { readContent } from "./store/contents.ts";

const REFLOG_LINE = /^(\w+) (\w+) [^\t]*\t?(.*)$/;

/** One line of a reflog. */
export interface Move {
  from: string;
  to: string;
  message: string;
}

/** Returns the lines that each span of changes added to a reflog, and those that it removed. */
export function compareReflog(set: ChangeSet, path: string): { added: Move[]; removed: Move[] }[] {
  const readLines = (entry: Entry | undefined): string[] => {
    const content = entry ? readContent(set.workspace.store, entry) : "";
    if (content === undefined) throw refusal("versionNotKept", { path: decodePath(path) });
    return content.toString().split("\n");
  };
  const spans = set.spansOf(path).filter(({ metadata }) => !metadata);
  return spans.map((span) => {
    const before = readLines(span.before);
    const after = readLines(span.after);
    return { added: parseMissing(after, before), removed: parseMissing(before, after) };
  });
}

/** Parses those of the `lines` that `others` lacks. */
function parseMissing(lines: readonly string[], others: readonly string[]): Move[] {
  const known = new Set(others);
  return lines.flatMap((line) => {
    const [, from, to, message = ""] = REFLOG_LINE.exec(line) ?? [];
    return from && to && !known.has(line) ? { from, to, message } : [];
  });
}
