// Writes the changes to source files as a patch that git can apply.

import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { holdsSecret } from "../../../proto/domain/secrets.ts";
import type { FileStat } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_MERGED_BYTES, MAX_PATCH_CHARS, MAX_PATCH_EDITS } from "../../base/limits.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, gitModeOf, kindOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import type { ChangeSet } from "../change-set.ts";
import { readContent } from "../store/contents.ts";
import { reverseSpans } from "../undo/merge.ts";
import { describeChange } from "./summary.ts";

export interface Patch {
  diff: string;
  stats: FileStat[];
}

const EMPTY: Buffer = Buffer.of();

/** Sensitive files are left out of the patch, and their lines are not counted. */
export function buildPatch(set: ChangeSet, changes: readonly Change[]): Patch {
  const patch: Patch = { diff: "", stats: [] };
  for (const change of changes) {
    const isPatchFull = patch.diff.length > MAX_PATCH_CHARS;
    const text = set.sensitive.has(change.path) ? "" : patchOf(set, withoutUserEdits(set, change), isPatchFull);
    const hunks = text.includes("\n@@") ? text.slice(text.indexOf("\n@@")) : "";
    const added = hunks.split("\n+").length - 1;
    const removed = hunks.split("\n-").length - 1;
    patch.diff += text;
    patch.stats.push({ ...describeChange(change), added, removed });
  }
  return patch;
}

/** Isolates Qi's part of a change. If the user edited the file between two effects, `before` includes their edits. */
function withoutUserEdits(set: ChangeSet, change: Change): Change {
  const spans = set.spansOf(change.path);
  if (spans.length < 2) return change;
  return { ...change, before: reverseSpans(set.workspace, change.after, spans, { merges: true }).target };
}

function patchOf(set: ChangeSet, change: Change, omitsHunks: boolean): string {
  const { store, scope } = set.workspace;
  const path = decodePath(change.path);
  const before = hasContent(change.before) ? change.before : undefined;
  const after = hasContent(change.after) ? change.after : undefined;
  if (!before && !after) return "";
  const name = (side: string): string => (/[\p{Cc}"\\]/u.test(path) ? JSON.stringify(side + path) : side + path);
  const head = `${[`diff --git ${name("a/")} ${name("b/")}`, ...modeLines(before, after)].join("\n")}\n`;
  if (change.metadata) return head;
  const from = before ? name("a/") : "/dev/null";
  const to = after ? name("b/") : "/dev/null";
  const read = (entry: Entry | undefined): Buffer | undefined => {
    if (!entry) return EMPTY;
    return omitsHunks || entry.size > MAX_MERGED_BYTES ? undefined : readContent(store, entry);
  };
  const old = read(before);
  const fresh = read(after);
  const unshown = `${head}Files ${from} and ${to} differ too much to show\n`;
  if (!old || !fresh) return unshown;
  if (holdsSecret(old, scope.secrets) || holdsSecret(fresh, scope.secrets)) return "";
  if (old.equals(fresh)) return head;
  if (old.includes(0) || fresh.includes(0)) return `${head}Binary files ${from} and ${to} differ\n`;
  const maxEditLength = before && after ? MAX_PATCH_EDITS : Infinity;
  const options = { context: 3, maxEditLength, headerOptions: FILE_HEADERS_ONLY };
  const hunks = createTwoFilesPatch("a", "b", old.toString(), fresh.toString(), undefined, undefined, options);
  return hunks ? `${head}--- ${from}\n+++ ${to}\n${hunks.slice(hunks.indexOf("@@"))}` : unshown;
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
