// A squash or a rebase merges a branch's changes without its commits, so the history alone does not show it as merged.
import type { UserGit } from "./user-git.ts";

/** This many of the base branch's commits are examined, of those that change one of the same files. */
const MAX_CANDIDATES = 50;
/** Matches the lines of a patch that differ when the same change is made to a later version of the file. */
const POSITION = /^(index |@@ ).*\n/gm;

/** Returns the commit with which the base branch got all the changes of `tip`, if that was by a squash or a rebase. */
export async function findSquashedCommit(git: UserGit, tip: string, baseTip: string): Promise<string | undefined> {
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
