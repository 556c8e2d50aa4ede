// A commit holds only the workspace's changes. If commands could also write elsewhere in the repository, it may hold half
// of the work, and its check would not show that, because a check sees the rest of the repository as it is on disk.
import { relative } from "node:path";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { GitReader } from "../files/git/reader.ts";
import { findProjectRepository } from "../files/git/repository.ts";

/** Throws if a source file outside the workspace, and in one of the `writable` directories, differs from `parent`. */
export async function refuseOutsideChanges(scope: Scope, writable: readonly string[], parent: string): Promise<void> {
  const repository = findProjectRepository(scope.home, { ...scope, workspace: scope.origin });
  if (!repository || repository.top === scope.origin) return;
  const { top } = repository;
  const inRepository = writable.flatMap((path) => {
    if (isWithin(path, top)) return top;
    return isWithin(top, path) ? path : [];
  });
  if (inRepository.length === 0) return;
  const git = new GitReader(scope.home, scope, repository);
  const pathspecs = [
    ...inRepository.map((path) => `:(top,literal)${relative(top, path)}`),
    `:(top,literal,exclude)${relative(top, scope.origin)}`,
  ];
  const changed = await git.list(["diff", "--name-only", "--no-ext-diff", "-z", parent, "--", ...pathspecs]);
  const added = await git.list(["ls-files", "--others", "--exclude-standard", "-z", "--", ...pathspecs]);
  const [path] = [...(changed ?? []), ...(added ?? [])];
  if (path) throw refusal("changeOutsideWorkspace", { path, top });
}
