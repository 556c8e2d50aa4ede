// The places outside the workspace that file tools reach with no grant, and the grant that any other would need.
import { dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { ResourceArea } from "../../proto/gen/qi/v1/types.ts";
import { isWithin, privateDirectories, sessionTmp } from "../../proto/sys/paths.ts";
import { findProjectRepository } from "./git/repository.ts";
import { rebasePath, tryLstat } from "./path-info.ts";
import { homesOf } from "./sensitive.ts";
import { isSandboxOwn, isTooWide } from "./system-paths.ts";

/** Returns the directory that the Session's commands have as /tmp. With no sandbox they have the machine's own. */
export function sessionTmpOf({ home, session, sandbox }: Scope): string | undefined {
  return session && sandbox !== "host" ? sessionTmp(home, session) : undefined;
}

/**
 * Returns where a path under /tmp really is. It is in the Session's own /tmp, unless it lies in or beside a directory
 * that the Run was given, or only the machine has it. In that last case a denial can name the flag that would show it.
 */
export function mapToSessionTmp(scope: Scope, path: string, writing: boolean): string {
  const tmp = sessionTmpOf(scope);
  if (!tmp || !isWithin("/tmp", path)) return path;
  if (path === "/tmp") return tmp;
  const topEntry = join("/tmp", path.split("/")[2] ?? "");
  const granted = [scope.origin, scope.home, ...(scope.policy?.mounts ?? []).map((mount) => mount.path)];
  if (granted.some((directory) => isWithin(topEntry, directory))) return path;
  const isOnlyOnMachine = !tryLstat(rebasePath(topEntry, "/tmp", tmp)) && tryLstat(topEntry) !== undefined;
  const writesTopEntry = writing && path === topEntry;
  return isOnlyOnMachine && !writesTopEntry ? path : rebasePath(path, "/tmp", tmp);
}

/**
 * Says whether a real path outside the workspace is in the Session's /tmp, in the rest of the repository, or neither.
 */
export function areaOf(scope: Scope, real: string): ResourceArea {
  const tmp = sessionTmpOf(scope);
  if (tmp && isWithin(tmp, real)) return "temporary";
  const top = findProjectRepository(scope.home, scope)?.top;
  return top && isWithin(top, real) ? "repository" : "no_area";
}

/**
 * Returns what has to be mounted to show a real path: its directory, or itself if that is too wide. The result is empty
 * if no mount would be allowed.
 */
export function narrowestMount(real: string, scope: Scope): string {
  const own = privateDirectories(scope.home);
  const isGrantable = (path: string): boolean =>
    tryLstat(path) !== undefined &&
    !isSandboxOwn(path) &&
    !isWithin("/sys", path) &&
    !own.some((directory) => isWithin(directory, path) || isWithin(path, directory));
  const directory = tryLstat(real)?.isDirectory() ? real : dirname(real);
  const isNarrow = directory === real || !isTooWide(directory, homesOf(scope.environment));
  return [...(isNarrow ? [directory] : []), real].find(isGrantable) ?? "";
}
