// Handles file tools' paths outside the workspace: which are allowed by default, and which mount the others would need.
import { dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { ResourceArea } from "../../proto/gen/qi/v1/types.ts";
import { isWithin, privateDirectories, sessionTmp } from "../../proto/sys/paths.ts";
import { findProjectRepository } from "./git/repository.ts";
import { rebasePath, tryLstat } from "./path-info.ts";
import { homesOf } from "./sensitive.ts";
import { isSandboxPrivate, isTooBroadToMount } from "./system-paths.ts";

/**
 * Returns the host directory that the Session's commands see as /tmp. It is undefined if they run without a sandbox.
 */
export function sessionTmpOf({ home, session, sandbox }: Scope): string | undefined {
  return session && sandbox !== "host" ? sessionTmp(home, session) : undefined;
}

/**
 * Maps a path under /tmp to the Session's private /tmp. The host path is kept in two cases. One is that its top-level
 * entry in /tmp contains the workspace, Qi's home or a mount. The other is that this entry exists only on the host, so
 * that a denial can say which mount is needed.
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
 * Returns the path to mount so that `real` becomes visible: its directory, or the file itself if the directory is too
 * broad. Returns "" if no mount would be allowed.
 */
export function narrowestMount(real: string, scope: Scope): string {
  const own = privateDirectories(scope.home);
  const isGrantable = (path: string): boolean =>
    tryLstat(path) !== undefined &&
    !isSandboxPrivate(path) &&
    !isWithin("/sys", path) &&
    !own.some((directory) => isWithin(directory, path) || isWithin(path, directory));
  const directory = tryLstat(real)?.isDirectory() ? real : dirname(real);
  const isNarrow = directory === real || !isTooBroadToMount(directory, homesOf(scope.environment));
  return [...(isNarrow ? [directory] : []), real].find(isGrantable) ?? "";
}
