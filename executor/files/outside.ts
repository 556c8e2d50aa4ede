// The places outside the workspace that file tools reach with no grant, and the grant that any other would need.
import { dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { ResourceArea } from "../../proto/gen/qi/v1/types.ts";
import { isWithin, privateDirectories, sessionTmp } from "../../proto/sys/paths.ts";
import { isSandboxOwn, isTooWide } from "../sandbox/view/system.ts";
import { look, moved } from "./places.ts";
import { projectRepository } from "./repository.ts";
import { homesOf } from "./sensitive.ts";

/** The directory that the Session's commands have as /tmp. With no sandbox they have the machine's own. */
export function tmpOf({ home, session, sandbox }: Scope): string | undefined {
  return session && sandbox !== "host" ? sessionTmp(home, session) : undefined;
}

/**
 * Where a path under /tmp really is. It is the Session's, unless it lies in or beside a directory that the Run was
 * given, or only the machine has it. In that last case a denial can name the flag that would show it.
 */
export function inSessionTmp(scope: Scope, path: string, writing: boolean): string {
  const tmp = tmpOf(scope);
  if (!tmp || !isWithin("/tmp", path)) return path;
  const first = join("/tmp", path.split("/")[2] ?? "");
  const given = [scope.origin, scope.home, ...(scope.policy?.mounts ?? []).map((mount) => mount.path)];
  if (path !== "/tmp" && given.some((directory) => isWithin(first, directory))) return path;
  const isOwn = look(moved(first, "/tmp", tmp)) || !look(first) || path === "/tmp" || (writing && path === first);
  return isOwn ? moved(path, "/tmp", tmp) : path;
}

/** For a real path outside the workspace. */
export function areaOf(scope: Scope, real: string): ResourceArea {
  const tmp = tmpOf(scope);
  if (tmp && isWithin(tmp, real)) return "temporary";
  const top = projectRepository(scope.home, scope)?.top;
  return top && isWithin(top, real) ? "repository" : "no_area";
}

/** What --add-dir has to name to show a real path: its directory, or itself if that is too wide. Empty if none would do. */
export function narrowestMount(real: string, scope: Scope): string {
  const own = privateDirectories(scope.home);
  const isGrantable = (path: string): boolean =>
    look(path) !== undefined &&
    !isSandboxOwn(path) &&
    !isWithin("/sys", path) &&
    !own.some((directory) => isWithin(directory, path) || isWithin(path, directory));
  const directory = look(real)?.isDirectory() ? real : dirname(real);
  const isNarrow = directory === real || !isTooWide(directory, homesOf(scope.environment));
  return [...(isNarrow ? [directory] : []), real].find(isGrantable) ?? "";
}
