// A user undoes a delivered Run to clear their files, and later gets its changes back with a pull. That undo has then
// "lapsed". It must not be delivered, or it would revert work that has been merged.
import { isDeepStrictEqual } from "node:util";
import { kindOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { haveSameContent } from "../store/contents.ts";
import { Standings } from "../store/standings.ts";
import { readCurrentEntry, reverseSpans, withReadableContent } from "../undo/merge.ts";

/** Takes out of the set each change of an undo that someone else has since reversed. */
export function dropLapsedUndos(set: ChangeSet, recordings: readonly string[]): void {
  const standings = new Standings(set.workspace.store);
  // The newest goes first, since each is compared with the next change that stays.
  for (const id of recordings.filter((each) => standings.isUndo(each)).reverse()) {
    const undo = ChangeSet.load(set.workspace, [id]);
    for (const span of undo.netChanges().filter(({ path }) => set.isSource(path))) {
      const own = undo.histories.get(span.path) ?? [];
      const history = set.histories.get(span.path) ?? [];
      const start = history.findIndex((change) => isDeepStrictEqual(change, own[0]));
      if (start >= 0 && isReversed(set, span, history[start + own.length])) history.splice(start, own.length);
    }
  }
}

/** `next` is the Session's next change to the file, if it has made one. */
function isReversed({ workspace }: ChangeSet, span: Change, next: Change | undefined): boolean {
  const now = readCurrentEntry(workspace, span.path, [span]);
  const readable = now && kindOf(now) === "file" ? withReadableContent(workspace, span.path, now) : now;
  const later = next && !next.metadata ? next.before : readable;
  if (haveSameContent(workspace.store, later, span.after)) return false;
  const { target, hasConflict } = reverseSpans(workspace, later, [span], { merges: true });
  return !hasConflict && haveSameContent(workspace.store, target, later);
}
