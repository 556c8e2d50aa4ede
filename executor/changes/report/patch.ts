// Writes the changes to source files as a patch: one to read, or one that git can apply.

import { isUtf8 } from "node:buffer";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { holdsSecret } from "../../../proto/domain/secrets.ts";
import type { FileStat } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_EXACT_PATCH_BYTES, MAX_MERGED_BYTES, MAX_PATCH_CHARS, MAX_PATCH_EDITS } from "../../base/limits.ts";
import { quotePath } from "../../files/edit/diff.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, gitModeOf, kindOf } from "../../files/tree/entry.ts";
import { toUtf8 } from "../../files/utf16.ts";
import type { Change } from "../change.ts";
import type { ChangeSet } from "../change-set.ts";
import { readContent } from "../store/contents.ts";
import { reverseSpans } from "../undo/merge.ts";
import { headCommitOf } from "../workspace.ts";
import { writeBinaryPatch } from "./binary-patch.ts";
import { describeChange } from "./summary.ts";

export interface Patch {
  diff: string;
  stats: FileStat[];
}

/** A patch for `git apply`. It has the files' own bytes, and their paths from the top of the repository. */
export interface ExactPatch {
  exactDiff: Buffer;
  /** The files that are too large to be in it. */
  tooLarge: string[];
}

/** One file's change, ready to be written. */
interface PatchedFile {
  /** The lines with the file's names and modes. */
  head: string;
  /** The two names, as in the `---` and `+++` lines. */
  from: string;
  to: string;
  /** These are undefined if the content is too large, or is not kept. */
  old: Buffer | undefined;
  fresh: Buffer | undefined;
}

const EMPTY: Buffer = Buffer.of();
const NO_FILE = "/dev/null";

/** Builds the patch for reading. Sensitive files are left out, and their lines are not counted. */
export function buildPatch(set: ChangeSet, changes: readonly Change[]): Patch {
  let diff = "";
  const stats: FileStat[] = [];
  for (const change of changes) {
    const file = readFile(set, withoutUserEdits(set, change), "", diff.length > MAX_PATCH_CHARS);
    const text = file ? writeForReading(file) : "";
    const hunks = text.includes("\n@@") ? text.slice(text.indexOf("\n@@")) : "";
    const added = hunks.split("\n+").length - 1;
    const removed = hunks.split("\n-").length - 1;
    diff += text;
    stats.push({ ...describeChange(change), added, removed });
  }
  return { diff, stats };
}

/** Sensitive files are left out of this one too. */
export function buildExactPatch(set: ChangeSet, changes: readonly Change[]): ExactPatch {
  const parts: Buffer[] = [];
  const tooLarge: string[] = [];
  const sampleId = headCommitOf(set.workspace);
  let size = 0;
  for (const change of changes.flatMap((each) => splitChangeOfKind(withoutUserEdits(set, each)))) {
    const file = readFile(set, change, set.workspace.prefix, size >= MAX_EXACT_PATCH_BYTES);
    const part = file ? writeExactly(file, sampleId) : EMPTY;
    size += part?.length ?? 0;
    if (part && size <= MAX_EXACT_PATCH_BYTES) parts.push(part);
    else tooLarge.push(decodePath(change.path));
  }
  return { exactDiff: Buffer.concat(parts), tooLarge };
}

/** Isolates Qi's part of a change. If the user edited the file between two effects, `before` includes their edits. */
function withoutUserEdits(set: ChangeSet, change: Change): Change {
  const spans = set.spansOf(change.path);
  if (spans.length < 2 || set.sensitive.has(change.path)) return change;
  return { ...change, before: reverseSpans(set.workspace, change.after, spans, { merges: true }).target };
}

/** git takes a file that became a link, or the reverse, only as a removal and a creation. */
function splitChangeOfKind(change: Change): Change[] {
  const { path, before, after } = change;
  const isSplit = hasContent(before) && hasContent(after) && kindOf(before) !== kindOf(after);
  return isSplit
    ? [
        { path, before },
        { path, after },
      ]
    : [change];
}

/** Takes an encoded path. In a name that is not UTF-8, git wants each byte above 127 in octal. */
function quoteName(path: string): string {
  if (isUtf8(Buffer.from(path, "latin1"))) return quotePath(decodePath(path));
  return `"${path.replace(/[^ !#-[\]-~]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;
}

/** Returns undefined if the file is to be left out. */
function readFile(set: ChangeSet, change: Change, prefix: string, isPatchFull: boolean): PatchedFile | undefined {
  const { store, scope } = set.workspace;
  if (set.sensitive.has(change.path)) return undefined;
  const before = hasContent(change.before) ? change.before : undefined;
  const after = hasContent(change.after) ? change.after : undefined;
  if (!before && !after) return undefined;
  const name = (side: string): string => quoteName(side + prefix + change.path);
  const head = `${[`diff --git ${name("a/")} ${name("b/")}`, ...modeLines(before, after)].join("\n")}\n`;
  const read = (entry: Entry | undefined): Buffer | undefined => {
    if (!entry || change.metadata) return EMPTY;
    return isPatchFull || entry.size > MAX_MERGED_BYTES ? undefined : readContent(store, entry);
  };
  const old = read(before);
  const fresh = read(after);
  if ([old, fresh].some((content) => content && holdsSecret(toUtf8(content), scope.secrets))) return undefined;
  return { head, from: before ? name("a/") : NO_FILE, to: after ? name("b/") : NO_FILE, old, fresh };
}

function writeForReading(file: PatchedFile): string {
  const { head, from, to, old, fresh } = file;
  const unshown = `${head}Files ${from} and ${to} differ too much to show\n`;
  if (!old || !fresh) return unshown;
  if (old.equals(fresh)) return head;
  // The lines of a UTF-16 file can be shown, although no program could apply them.
  const [oldText, freshText] = [toUtf8(old), toUtf8(fresh)];
  if (oldText.includes(0) || freshText.includes(0) || oldText.equals(freshText))
    return `${head}Binary files ${from} and ${to} differ\n`;
  const hunks = writeHunks(oldText, freshText);
  return hunks ? withHeader(file, hunks).toString() : unshown;
}

/** Returns undefined if the content is missing. */
function writeExactly(file: PatchedFile, sampleId: string): Buffer | undefined {
  const { head, from, to, old, fresh } = file;
  if (!old || !fresh) return undefined;
  if (old.equals(fresh)) return Buffer.from(head);
  const isText = [old, fresh].every((content) => !content.includes(0) && toUtf8(content) === content);
  if (isText) return withHeader(file, writeHunks(old, fresh) ?? replaceAllLines(old, fresh));
  const sides = { old: from === NO_FILE ? undefined : old, fresh: to === NO_FILE ? undefined : fresh };
  return Buffer.from(head + writeBinaryPatch(sides, sampleId));
}

function withHeader({ head, from, to }: PatchedFile, hunks: Buffer): Buffer {
  return Buffer.concat([Buffer.from(`${head}--- ${endName(from)}\n+++ ${endName(to)}\n`), hunks]);
}

/** Writes one hunk that removes every old line and adds every new one. Neither version may be empty. */
function replaceAllLines(old: Buffer, fresh: Buffer): Buffer {
  const mark = (sign: string, content: Buffer): string[] =>
    content
      .toString("latin1")
      .split(/(?<=\n)/)
      .map((line) => sign + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`));
  const removed = mark("-", old);
  const added = mark("+", fresh);
  return Buffer.from(`@@ -1,${removed.length} +1,${added.length} @@\n${removed.join("")}${added.join("")}`, "latin1");
}

/**
 * Returns undefined if too many lines differ to compare them quickly. It compares as latin1, with one character for each
 * byte, so that bytes that are not UTF-8 pass through.
 */
function writeHunks(old: Buffer, fresh: Buffer): Buffer | undefined {
  const maxEditLength = old.length > 0 && fresh.length > 0 ? MAX_PATCH_EDITS : Infinity;
  const options = { context: 3, maxEditLength, headerOptions: FILE_HEADERS_ONLY };
  const [oldText, freshText] = [old.toString("latin1"), fresh.toString("latin1")];
  const patch = createTwoFilesPatch("a", "b", oldText, freshText, undefined, undefined, options);
  return patch ? Buffer.from(patch.slice(patch.indexOf("@@")), "latin1") : undefined;
}

/** `patch` reads a name only up to its first space, unless a tab follows it. */
function endName(name: string): string {
  return name.includes(" ") ? `${name}\t` : name;
}

function hasContent(entry: Entry | undefined): boolean {
  return kindOf(entry) === "file" || kindOf(entry) === "link";
}

function modeLines(before: Entry | undefined, after: Entry | undefined): string[] {
  if (!before) return after ? [`new file mode ${gitModeOf(after)}`] : [];
  if (!after) return [`deleted file mode ${gitModeOf(before)}`];
  if (before.mode === after.mode) return [];
  // git's modes cannot express a change such as 644 to 600, so the full modes are printed then.
  const format = gitModeOf(before) === gitModeOf(after) ? ({ mode }: Entry): string => mode.toString(8) : gitModeOf;
  return [`old mode ${format(before)}`, `new mode ${format(after)}`];
}
