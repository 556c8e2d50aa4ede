// Finds where the recorded changes are other people's commits, which git put into the files at a switch or a merge. A
// commit of those changes would publish that work as the Session's. git's reflogs say what happened.
import { refusal } from "../../../proto/domain/problems/index.ts";
import type { GitWriter } from "../../files/git/writer.ts";
import type { ChangeSet } from "../change-set.ts";
import { compareReflog, type Move } from "../reflog.ts";

/** Matches the reflog's message for a commit that adds one change to HEAD. */
const ADDS_ONE_CHANGE = /^(commit( \((amend|initial|cherry-pick)\))?|revert|cherry-pick|am):/;

/** Throws unless `parent` already has every commit that the changes have brought into the files. */
export async function refuseForeignWork(set: ChangeSet, git: GitWriter, parent: string): Promise<void> {
  const { own, common } = set.workspace.git;
  for (const { added } of compareReflog(set, `${own}/logs/HEAD`)) {
    const jump = findJump(added);
    if (!jump) continue;
    if (jump.message.startsWith("reset:") && (await git.isAncestor(jump.to, jump.from))) continue;
    const isInParent = (await git.isAncestor(jump.from, jump.to)) && (await git.isAncestor(jump.to, parent));
    if (!isInParent) throw refusal("changesHoldOtherWork", { move: jump.message });
  }
  const hasTakenStash = compareReflog(set, `${common}/logs/refs/stash`).some(({ removed }) => removed.length > 0);
  if (hasTakenStash) throw refusal("changesHoldOtherWork", { move: "stash pop" });
  const isMerging = set.spansOf(`${own}/MERGE_HEAD`).some(({ before, after }) => after && !before);
  if (isMerging) throw refusal("changesHoldOtherWork", { move: "merge" });
}

/**
 * A jump is a move of HEAD by anything but a new commit, such as a switch or a merge. This returns the move from where
 * HEAD began to the commit that it ends on, or that its new commits build on, if a jump led there.
 */
function findJump(moves: readonly Move[]): Move | undefined {
  const [first] = moves;
  if (!first) return undefined;
  const jumps = new Map<string, Move | undefined>([[first.from, undefined]]);
  for (const { from, to, message } of moves) {
    if (!jumps.has(to)) jumps.set(to, ADDS_ONE_CHANGE.test(message) ? jumps.get(from) : { ...first, to, message });
  }
  return jumps.get(moves.at(-1)?.to ?? "");
}
