// Copies the commits that were made in a worktree into the user's repository, under refs/qi/. The user's branches never
// move.

import { dirname } from "node:path";
import type { RefChange } from "../../../proto/gen/qi/v1/types.ts";
import { required } from "../../../proto/sys/errors.ts";
import { ToolFailure } from "../../base/results.ts";
import { listGitDirectories } from "../../files/git/repository.ts";
import { decodePath, encodePath } from "../../files/tree/encoded-paths.ts";
import { kindOf } from "../../files/tree/entry.ts";
import { gitFileOf, readText } from "../git-files.ts";
import type { WriteRecorder } from "../record/write-recorder.ts";
import type { Workspace } from "../workspace.ts";
import { type BaseLine, readBase } from "./base-listing.ts";

const STASH = "refs/stash";

/** The new refs of one repository. */
export interface CommitFetch {
  /** The git directory in the worktree, and the corresponding one in the user's workspace. */
  from: string;
  to: string;
  refs: RefChange[];
}

/**
 * Returns base listing lines with the refs of each repository: the project's, the nested ones among `files`, and their
 * submodules.
 */
export async function listRepositories(worktree: Workspace, files: readonly BaseLine[]): Promise<BaseLine[]> {
  const inner = files.filter(({ path, entry }) => gitFileOf(path) && kindOf(entry) === "directory");
  const tops = new Set([worktree.git.common, ...inner.map(({ path }) => path)]);
  const directories = [...tops].flatMap((top) => listGitDirectories(worktree.realPathOf(top)));
  const withObjects = directories
    .filter((real) => !dirname(real).endsWith("/worktrees"))
    .map((real) => worktree.pathOf(real));
  const lines: BaseLine[] = [];
  for (const path of withObjects.filter((each) => worktree.tree.isDirectory(`${each}/objects`))) {
    lines.push({ path, refs: await listRefs(worktree, path) });
  }
  return lines;
}

/** Finds the refs that were made or moved in the worktree. */
export async function findFetches(worktree: Workspace, origin: Workspace): Promise<CommitFetch[]> {
  const { id } = required(worktree.scope.session, "session");
  const { common } = worktree.git;
  const base = readBase(worktree) ?? [{ path: common, refs: await listRefs(origin, origin.git.common) }];
  const fetches: CommitFetch[] = [];
  for (const { path: from, refs: initialRefs } of base) {
    const to = from.startsWith(common) ? origin.git.common + from.slice(common.length) : from;
    if (!initialRefs || !origin.tree.isDirectory(`${to}/objects`)) continue;
    const repository = from === common ? "" : decodePath(to);
    const stashes = new Set(
      Object.entries(initialRefs).flatMap(([name, commit]) => (name.startsWith(STASH) ? commit : [])),
    );
    const isKnown = (name: string, commit: string): boolean =>
      name.startsWith(STASH) ? stashes.has(commit) : initialRefs[name] === commit;
    const moved = Object.entries(await listRefs(worktree, from)).filter(([name, commit]) => !isKnown(name, commit));
    // HEAD needs a ref of its own only if no other new ref has its commit.
    const hasOtherName = (commit: string): boolean => moved.some(([name, id]) => name !== "HEAD" && id === commit);
    const named = moved.filter(([name, commit]) => name !== "HEAD" || !hasOtherName(commit));
    const branches = new Set(named.flatMap(([name]) => /^refs\/heads\/([^/]+)/.exec(name)?.[1] ?? []));
    const refs = named.map(([name, after]) => ({
      repository,
      name: `refs/qi/${id}/${shortRefName(name, branches)}`,
      before: "",
      after,
    }));
    if (refs.length > 0) fetches.push({ from, to, refs });
  }
  return fetches;
}

/** Copies the commits and creates the refs. Throws if git fails, so that the worktree is not deleted. */
export async function fetchCommits(
  worktree: Workspace,
  origin: Workspace,
  { from, to, refs }: CommitFetch,
  recorder: WriteRecorder,
): Promise<void> {
  const copy = readerOf(worktree, from);
  const user = readerOf(origin, to);
  const theirs = Object.values(await listRefs(origin, to));
  const checked = String(
    await copy.run(["cat-file", "--batch-check"], { input: theirs.map((id) => `${id}\n`).join("") }),
  );
  const known = [...checked.matchAll(/^(\w+) commit /gm)].map(([, id]) => `^${id}\n`);
  const wanted = refs.map(({ after }) => `${after}\n`);
  const pack = await copy.run(["pack-objects", "--revs", "--stdout", "--quiet"], {
    input: [...wanted, ...known].join(""),
  });
  const isUnpacked = pack && (await user.run(["unpack-objects", "-q"], { input: pack }));
  for (const { name } of refs) {
    recorder.beforeDirectoriesOf(`${to}/${encodePath(name)}`);
    recorder.before("write", `${to}/${encodePath(name)}`);
  }
  const input = refs.map(({ name, after }) => `update ${name} ${after}\n`).join("");
  if (!isUnpacked || !(await user.run(["update-ref", "--stdin"], { input }))) {
    throw new ToolFailure(
      "NOT_RESTORED",
      `Nothing was applied: git could not fetch the worktree's commits from ${worktree.realPathOf(from)}`,
    );
  }
}

/**
 * Returns a ref's name under refs/qi/. Branches keep their names, and other refs get "_" prefixes until they no longer
 * collide with one. `branches` has the first path component of each branch name.
 */
function shortRefName(name: string, branches: ReadonlySet<string>): string {
  if (name.startsWith("refs/heads/")) return name.slice("refs/heads/".length);
  let short = name.replace(/^refs\//, "");
  while (branches.has(short.split("/")[0] ?? "")) short = `_${short}`;
  return short;
}

async function listRefs(workspace: Workspace, directory: string): Promise<Record<string, string>> {
  const printed = String(
    (await readerOf(workspace, directory).run(["show-ref", "--head"], { allowsNoMatch: true })) ?? "",
  );
  const refs = [...printed.matchAll(/^(\w+) (HEAD|refs\/(?:heads\/.+|tags\/.+|notes\/.+|stash))$/gm)];
  // Older stashes exist only in the stash's reflog.
  const log = [...readText(workspace.tree, `${directory}/logs/${STASH}`).matchAll(/^\w+ (\w+) /gm)].reverse();
  const older = log.slice(1).map(([, commit], index) => [`${STASH}-${index + 1}`, commit]);
  return Object.fromEntries([...refs.map(([, commit, name]) => [name, commit]), ...older]);
}

/**
 * The project's repository needs the default reader, because a linked worktree's HEAD is outside the common directory.
 */
function readerOf(workspace: Workspace, directory: string): ReturnType<Workspace["gitReader"]> {
  return workspace.gitReader(directory === workspace.git.common ? undefined : directory);
}
