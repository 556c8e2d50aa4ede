// Reshapes a file tool's diff for OpenCode's clients, which draw one file from each patch and need its header.
import { type ActionView, argumentsOf } from "../../../client/actions.ts";
import { escapeInvisibleCharacters } from "../../../view/text.ts";

export interface FilePatch {
  type: "add" | "update" | "delete" | "move";
  filePath: string;
  /** For a move, this is the new path. */
  relativePath: string;
  patch: string;
  deletions: number;
}

const NO_FILE = "/dev/null";
const FILE_START = /^(?=diff --git )/m;
const HUNK_START = /^@@ /m;

/** Returns an empty list if the call has no diff, as when the change is too large for one. */
export function listFilePatches({ prepared, asked, result }: ActionView): FilePatch[] {
  const diff = escapeDiff((result ?? asked)?.diff ?? "");
  if (!diff) return [];
  // A tool that changes a single file gives only hunks, and its summary is the file's path.
  const path = escapeInvisibleCharacters(prepared?.summary ?? "").replaceAll("\n", " ");
  const sections = diff.startsWith("@@ ") ? [`--- a/${path}\n+++ b/${path}\n${diff}`] : diff.split(FILE_START);
  return sections.map(parseSection);
}

/** A carriage return at the end of a line is left out, or every line of a CRLF file would end in a visible escape. */
function escapeDiff(diff: string): string {
  return escapeInvisibleCharacters(diff.replace(/\r$/gm, ""));
}

function parseSection(section: string): FilePatch {
  const from = /^--- (?:a\/)?(.*)$/m.exec(section)?.[1] ?? "";
  const to = /^\+\+\+ (?:b\/)?(.*)$/m.exec(section)?.[1] ?? "";
  const hunks = findHunks(section);
  return {
    type: classifyChange(from, to),
    filePath: from === NO_FILE ? to : from,
    relativePath: to === NO_FILE ? from : to,
    patch: `--- ${from}\n+++ ${to}\n${hunks}`,
    deletions: hunks.match(/^-/gm)?.length ?? 0,
  };
}

function classifyChange(from: string, to: string): FilePatch["type"] {
  if (from === NO_FILE) return "add";
  if (to === NO_FILE) return "delete";
  return from === to ? "update" : "move";
}

function findHunks(patch: string): string {
  const start = patch.search(HUNK_START);
  return start < 0 ? "" : `${patch.slice(start).replace(/\n$/, "")}\n`;
}

/**
 * Returns one patch that shows all that a call would change. OpenCode's approval dialog draws only a patch's first
 * file, so several files become one, with a heading before each. A call that has no diff is shown by its arguments.
 */
export function toApprovalPatch(action: ActionView): string {
  const files = listFilePatches(action);
  const [first] = files;
  if (files.length === 1 && first?.type === "update") return first.patch;
  const hunks = files.map((file) => toContextHunk(describeChange(file)) + findHunks(file.patch));
  return `--- change\n+++ change\n${hunks.join("") || toContextHunk(describeCall(action))}`;
}

function describeChange({ type, filePath, relativePath }: FilePatch): string {
  return type === "move" ? `=== move ${filePath} to ${relativePath}` : `=== ${type} ${filePath}`;
}

/** Lists the tool and its arguments, with the line breaks of their texts. */
export function describeCall(action: ActionView): string {
  const lines = Object.entries(argumentsOf(action)).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return escapeInvisibleCharacters([action.tool, ...lines].join("\n"));
}

function toContextHunk(text: string): string {
  const lines = text.split("\n").map((line) => ` ${line}\n`);
  return `@@ -1,${lines.length} +1,${lines.length} @@\n${lines.join("")}`;
}
