// Chooses the commit on which a delivery builds, and which of the Session's changes that one lacks. What is pushed
// builds only on what the remote already has, or on the Session's own commits, so no commit of the user's is published.
import { refusal } from "../../proto/domain/problems/index.ts";
import type { Remote } from "./remote.ts";
import { findSquash, type SquashQuery } from "./squash.ts";

export interface Parent {
  commit: string;
  /** The recordings to replay on it. */
  recordings: string[];
  /** The remote's branch into which a pull request would merge. */
  baseBranch: string;
  /** It has an earlier commit of the Session's, which the base branch lacks. */
  awaitsMerge: boolean;
  /** The remote branch's tip, if that was merged by a squash. With it as a further parent, the push needs no force. */
  squashedTip?: string;
}

export interface ParentQuery extends SquashQuery {
  branch: string;
  /** Where the user's checkout was when the Session began to change files. */
  start: { branch: string; commit: string };
}

export async function chooseLocalParent({ git, localTip, start, facts }: ParentQuery): Promise<Parent> {
  const lastOwn = facts.ownCommits.at(-1);
  const commit = localTip || (lastOwn && (await git.findCommit(lastOwn))) || start.commit;
  return { commit, recordings: facts.uncommitted, baseBranch: "", awaitsMerge: facts.ownCommits.includes(commit) };
}

export async function choosePublishedParent(query: ParentQuery, remote: Remote): Promise<Parent> {
  const { git, branch, localTip, start, facts } = query;
  const { tips, defaultBranch } = await remote.listBranches(branch);
  const atStart = [defaultBranch, ...tips.keys()].filter((name) => tips.get(name) === start.commit);
  const bases = [facts.baseBranch, start.branch, ...atStart, defaultBranch];
  const baseBranch = bases.find((name) => name !== branch && tips.has(name)) ?? "";
  const [tip, baseTip] = [tips.get(branch), tips.get(baseBranch)];
  if (tip) await remote.fetch(branch, tip);
  if (baseTip) await remote.fetch(baseBranch, baseTip);

  const squash = baseTip && (await findSquash(query, tip, baseTip));
  if (squash) return { ...squash, baseBranch, awaitsMerge: false, squashedTip: tip };
  const pushedCommit = facts.lastPushed?.pushedTo === remote.name ? facts.lastPushed.commit : "";
  const hasLastPushed = async (commit = ""): Promise<boolean> =>
    pushedCommit !== "" && commit !== "" && git.isAncestor(pushedCommit, commit);
  // The branch may have been turned down, or merged with edits. Its commits are wanted again in neither case.
  if (!tip && (await hasLastPushed(localTip)) && !(await hasLastPushed(baseTip)))
    throw refusal("branchWasDeleted", { branch, remote: remote.name, base: baseBranch });

  const lastOwn = facts.ownCommits.at(-1) ?? "";
  const published = [tip, baseTip].filter((commit) => commit !== undefined);
  const listUnpublished = async (...alsoNotIn: string[]): Promise<string[]> =>
    localTip
      ? (await git.ask(["rev-list", localTip, "--not", ...published, ...alsoNotIn])).split("\n").filter(Boolean)
      : [];
  const areOwn = (commits: readonly string[]): boolean => commits.every((commit) => facts.ownCommits.includes(commit));
  const unpublished = await listUnpublished();
  if (unpublished.length > 0 && areOwn(unpublished) && (!tip || (await git.isAncestor(tip, localTip))))
    return { commit: localTip, recordings: facts.uncommitted, baseBranch, awaitsMerge: true };

  // The Session's unpushed commits are made anew. The local branch then loses its unpublished commits, so any of the
  // user's among them must also be on another branch.
  const mayBeRemade = areOwn([localTip]) && areOwn(await listUnpublished(`--exclude=${branch}`, "--branches", "HEAD"));
  if (unpublished.length > 0 && !mayBeRemade) throw refusal("branchHasUnpushedCommits", { branch });
  const shared = tip ?? (baseTip && (await git.askOrNo(["merge-base", start.commit, baseTip])));
  if (!shared) throw refusal("noCommonHistory");
  const hasLastOwn = async (commit = ""): Promise<boolean> =>
    lastOwn !== "" && commit !== "" && git.isAncestor(lastOwn, commit);
  const isMerged = await hasLastOwn(baseTip);
  if (await hasLastOwn(shared))
    return { commit: shared, recordings: facts.uncommitted, baseBranch, awaitsMerge: !isMerged };
  // The pull request has been merged and its branch deleted, and the user has not pulled since.
  if (isMerged && !tip) return { commit: lastOwn, recordings: facts.uncommitted, baseBranch, awaitsMerge: false };
  return { commit: shared, recordings: facts.unpushed, baseBranch, awaitsMerge: false };
}
