// A commit holds only the workspace's changes. If commands could also write elsewhere in the repository, it may hold half
// of the work, which no check need notice.
import { dirname, join, relative } from "node:path";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { DeliveryFacts } from "../../proto/gen/qi/v1/delivery.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { GitReader } from "../files/git/reader.ts";
import { findProjectRepository } from "../files/git/repository.ts";
import { listUncommitted } from "../files/git/uncommitted.ts";
import { tryLstat } from "../files/path-info.ts";
import { decodePath } from "../files/tree/encoded-paths.ts";

/**
 * Throws if a source file outside the workspace differs from `parent`, lies where commands could write, and has been
 * written since the work began.
 */
export async function refuseOutsideChanges(scope: Scope, facts: DeliveryFacts, parent: string): Promise<void> {
  const { writable, startedAtMs } = facts;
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
  const names = await listUncommitted(git, parent, pathspecs);
  if (!names) throw new Refusal(`git could not list the changes in ${top}, so nothing was committed.`);
  const path = names.map(decodePath).find((name) => findChangeTimeMs(join(top, name)) >= startedAtMs);
  if (path) throw refusal("changeOutsideWorkspace", { path, top });
}

/** A file that is gone has the time of the directory that it was removed from. */
function findChangeTimeMs(path: string): number {
  return tryLstat(path)?.ctimeMs ?? findChangeTimeMs(dirname(path));
}
