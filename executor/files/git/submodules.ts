// To look inside a submodule, git would load that one's own configuration, which can start programs. So Qi never lets
// git do that, and reads each submodule as a repository of its own.
import { join } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { tryLstat, tryRealpath } from "../path-info.ts";
import { GitReader } from "./reader.ts";
import {
  findProjectRepository,
  findRepository,
  locateRepository,
  makeSourceLocator,
  type Repository,
} from "./repository.ts";

export const NOT_INTO_SUBMODULES = "--ignore-submodules=dirty";
const SUBMODULE_IN_INDEX = /^160000 \w+ \d\t(.*)$/s;

/** Lists the submodules below a directory, at any depth, that have uncommitted changes. All paths are the sandbox's. */
export async function listChangedSubmodules(home: string, scope: Scope, directory: string): Promise<string[]> {
  const project = findProjectRepository(home, scope);
  const sourceOf = makeSourceLocator(scope, project);
  const readerOf = (repository: Repository): GitReader =>
    new GitReader(home, scope, locateRepository(repository, sourceOf));
  const changed: string[] = [];
  const repositories = project ? [project] : [];
  for (const outer of repositories) {
    if (!tryLstat(sourceOf(join(outer.top, ".gitmodules")))) continue;
    for (const line of (await readerOf(outer).list(["ls-files", "-z", "--stage"])) ?? []) {
      const name = SUBMODULE_IN_INDEX.exec(line)?.[1];
      const top = name && join(outer.top, name);
      const isInside =
        top && (isWithin(directory, top) || isWithin(top, directory)) && tryRealpath(sourceOf(top)) === sourceOf(top);
      const inner = isInside ? findRepository(top, sourceOf) : undefined;
      // A submodule that is not checked out leads to the repository around it.
      if (!inner || inner.top !== top || repositories.some((each) => each.top === top)) continue;
      repositories.push(inner);
      if (isWithin(top, directory)) continue;
      const status = await readerOf(inner).run(["--no-optional-locks", "status", "--porcelain", NOT_INTO_SUBMODULES]);
      if (status?.length) changed.push(top);
    }
  }
  return changed;
}
