// Writes the changes to source files as a patch that git can apply.

import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { holdsSecret } from "../../../proto/domain/secrets.ts";
import type { FileStat } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_MERGED_BYTES, MAX_PATCH_CHARS, MAX_PATCH_EDITS } from "../../base/limits.ts";
import { quotePath } from "../../files/edit/diff.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, gitModeOf, kindOf } from "../../files/tree/entry.ts";
import { toUtf8 } from "../../files/utf16.ts";
import type { Change } from "../change.ts";
import type { ChangeSet } from "../change-set.ts";
import { readContent } from "../store/contents.ts";
import { reverseSpans } from "../undo/merge.ts";
import { describeChange } from "./summary.ts";

export interface Patch {
  /** This is for reading. */
  diff: string;
  /**
   * This is for `git apply`. It has the files' own bytes, and their paths from the top of the repository. It is set only
   * if it differs from `diff`.
   */
  exactDiff: Buffer | undefined;
  stats: FileStat[];
}

const EMPTY: Buffer = Buffer.of();

/** One file's part of a patch. */
interface FilePatch {
  text: string;
  bytes: Buffer;
}

/** Sensitive files are left out of the patch, and their lines are not counted. */
export function buildPatch(set: ChangeSet, changes: readonly Change[]): Patch {
  let diff = "";
  const parts: Buffer[] = [];
  const stats: FileStat[] = [];
  for (const change of changes) {
    const isPatchFull = diff.length > MAX_PATCH_CHARS;
    const shown = set.sensitive.has(change.path) ? undefined : withoutUserEdits(set, change);
    const write = (prefix: string): FilePatch => (shown ? patchOf(set, shown, prefix, isPatchFull) : fromText(""));
    const forReading = write("");
    const { text } = forReading;
    const { bytes } = set.workspace.prefix ? write(set.workspace.prefix) : forReading;
    const hunks = text.includes("\n@@") ? text.slice(text.indexOf("\n@@")) : "";
    const added = hunks.split("\n+").length - 1;
    const removed = hunks.split("\n-").length - 1;
    diff += text;
    parts.push(bytes);
    stats.push({ ...describeChange(change), added, removed });
  }
  const bytes = Buffer.concat(parts);
  return { diff, exactDiff: bytes.equals(Buffer.from(diff)) ? undefined : bytes, stats };
}

/** Isolates Qi's part of a change. If the user edited the file between two effects, `before` includes their edits. */
function withoutUserEdits(set: ChangeSet, change: Change): Change {
  const spans = set.spansOf(change.path);
  if (spans.length < 2) return change;
  return { ...change, before: reverseSpans(set.workspace, change.after, spans, { merges: true }).target };
}

function patchOf(set: ChangeSet, change: Change, prefix: string, omitsHunks: boolean): FilePatch {
  const { store, scope } = set.workspace;
  const path = decodePath(prefix + change.path);
  const before = hasContent(change.before) ? change.before : undefined;
  const after = hasContent(change.after) ? change.after : undefined;
  if (!before && !after) return fromText("");
  const name = (side: string): string => quotePath(side + path);
  const head = `${[`diff --git ${name("a/")} ${name("b/")}`, ...modeLines(before, after)].join("\n")}\n`;
  if (change.metadata) return fromText(head);
  const from = before ? name("a/") : "/dev/null";
  const to = after ? name("b/") : "/dev/null";
  const read = (entry: Entry | undefined): Buffer | undefined => {
    if (!entry) return EMPTY;
    return omitsHunks || entry.size > MAX_MERGED_BYTES ? undefined : readContent(store, entry);
  };
  const old = read(before);
  const fresh = read(after);
  const unshown = fromText(`${head}Files ${from} and ${to} differ too much to show\n`);
  if (!old || !fresh) return unshown;
  const [oldText, freshText] = [toUtf8(old), toUtf8(fresh)];
  if (holdsSecret(oldText, scope.secrets) || holdsSecret(freshText, scope.secrets)) return fromText("");
  if (old.equals(fresh)) return fromText(head);
  const binary = fromText(`${head}Binary files ${from} and ${to} differ\n`);
  if (oldText.includes(0) || freshText.includes(0) || oldText.equals(freshText)) return binary;
  const hunks = writeHunks(oldText, freshText, before && after ? MAX_PATCH_EDITS : Infinity);
  if (!hunks) return unshown;
  const bytes = Buffer.concat([Buffer.from(`${head}--- ${endName(from)}\n+++ ${endName(to)}\n`), hunks]);
  // The lines of a UTF-16 file can be shown, but no program could apply them.
  const isConverted = oldText !== old || freshText !== fresh;
  return { text: bytes.toString(), bytes: isConverted ? binary.bytes : bytes };
}

function fromText(text: string): FilePatch {
  return { text, bytes: Buffer.from(text) };
}

/** Compares as latin1, with one character for each byte, so that bytes that are not UTF-8 pass through. */
function writeHunks(old: Buffer, fresh: Buffer, maxEditLength: number): Buffer | undefined {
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
