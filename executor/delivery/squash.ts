// A squash or a rebase merges a branch's changes without its commits, so the history alone does not show it as merged.
import type { DeliveryFacts } from "../../proto/gen/qi/v1/delivery.ts";
import type { MergedPullRequest } from "./pull-requests.ts";
import type { UserGit } from "./user-git.ts";

export interface SquashQuery {
  git: UserGit;
  /** The local branch's commit. It is empty if there is no such branch. */
  localTip: string;
  facts: DeliveryFacts;
  /** Asks the forge about the Session's last pull request. It gives undefined unless that is known to be merged. */
  findMergedPullRequest(): Promise<MergedPullRequest | undefined>;
}

/** This many of the base branch's commits are examined, of those that change one of the same files. */
const MAX_CANDIDATES = 50;
/** Matches the lines of a patch that differ when the same change is made to a later version of the file. */
const POSITION = /^(index |@@ ).*\n/gm;

/**
 * Finds the commit with which the base branch got the Session's earlier work by a squash or a rebase, and the changes
 * that came after that work. `tip` is the remote branch's, if that is still there.
 */
export async function findSquash(
  query: SquashQuery,
  tip: string | undefined,
  baseTip: string,
): Promise<{ commit: string; recordings: string[] } | undefined> {
  const { git, facts } = query;
  const pushed = facts.lastPushed?.commit;
  // The last commit need not have been pushed by Qi, since the user may have done that.
  for (const own of new Set([facts.ownCommits.at(-1), pushed])) {
    const commit = own && (await hasNothingBeyond(query, tip, own)) && (await findSquashedCommit(git, own, baseTip));
    if (commit) return { commit, recordings: own === facts.ownCommits.at(-1) ? facts.uncommitted : facts.unpushed };
  }
  const commit = pushed && !(await git.isAncestor(pushed, baseTip)) && (await findEditedMerge(query, tip, pushed));
  const isInBase = commit && (await git.findCommit(commit)) && (await git.isAncestor(commit, baseTip));
  return isInBase ? { commit, recordings: facts.unpushed } : undefined;
}

/** Only the forge knows of a merge in which the pushed work was edited. */
async function findEditedMerge(
  query: SquashQuery,
  tip: string | undefined,
  pushed: string,
): Promise<string | undefined> {
  const { git, facts } = query;
  const merged = await query.findMergedPullRequest();
  if (!merged) return undefined;
  const isHeadKnown = Boolean(await git.findCommit(merged.head));
  // The branch may have been rebased or deleted since. It still had the commit if Qi updated the pull request with that.
  const hasPushed =
    Boolean(facts.lastPushed?.pullRequest) || (isHeadKnown && (await git.isAncestor(pushed, merged.head)));
  return hasPushed && (await hasNothingBeyond(query, tip, isHeadKnown ? merged.head : pushed))
    ? merged.commit
    : undefined;
}

/** Whether the branch can be made anew, because all that it has beyond `merged` are unpushed commits of the Session's. */
async function hasNothingBeyond(
  { git, localTip, facts }: SquashQuery,
  tip: string | undefined,
  merged: string,
): Promise<boolean> {
  if (tip && tip !== merged) return false;
  const beyond = localTip ? await git.askOrNo(["rev-list", localTip, "--not", merged]) : "";
  return beyond?.split("\n").every((commit) => !commit || facts.ownCommits.includes(commit)) ?? false;
}

/** Returns the commit with which the base branch got exactly the changes of `tip`. */
async function findSquashedCommit(git: UserGit, tip: string, baseTip: string): Promise<string | undefined> {
  const fork = await git.askOrNo(["merge-base", tip, baseTip]);
  const change = fork && (await readChange(git, fork, tip));
  if (!fork || !change) return undefined;
  const commitCount = await git.ask(["rev-list", "--count", `${fork}..${tip}`]);
  const [samplePath = ""] = (await git.ask(["diff-tree", "-r", "--name-only", "-z", fork, tip])).split("\0");
  const list = ["rev-list", "--first-parent", "--reverse", `${fork}..${baseTip}`];
  const all = (await git.ask(list)).split("\n");
  const touching = (await git.ask(["--literal-pathspecs", ...list, "--", samplePath])).split("\n").filter(Boolean);
  // The same lines may have been changed in another place. So the base branch's other changes must be the same too,
  // whether they are measured from `fork` to `from` or from `tip` to `to`.
  const addsChange = async (from: string, to: string): Promise<boolean> => {
    if ((await readChange(git, from, to)) !== change) return false;
    const otherWork = await readChange(git, fork, from);
    return otherWork !== undefined && otherWork === (await readChange(git, tip, to));
  };
  for (const commit of touching.slice(0, MAX_CANDIDATES)) {
    if (await addsChange(`${commit}~`, commit)) return commit;
    if (commitCount === "1") continue;
    // A rebase has made as many commits as the branch had, and any of them may be the one that changed this file.
    for (const end of all.slice(all.indexOf(commit)).slice(0, Number(commitCount)))
      if (await addsChange(`${end}~${commitCount}`, end)) return end;
  }
  return undefined;
}

async function readChange(git: UserGit, from: string, to: string): Promise<string | undefined> {
  const patch = await git.askOrNo(["diff-tree", "-p", "--binary", "--unified=0", from, to]);
  return patch?.replace(POSITION, "");
}
