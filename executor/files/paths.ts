// Where a path really leads. Whether that place may be touched is the broker's decision.
import { lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Resource, type ResourceArea } from "../../proto/gen/qi/v1/types.ts";
import { codeOf } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { ARTIFACT_SCHEME, type Artifacts } from "../base/artifacts.ts";
import { ToolFailure } from "../base/results.ts";
import { finderOf } from "./finder.ts";
import { areaOf, inSessionTmp, narrowestMount, tmpOf } from "./outside.ts";
import { look, moved } from "./places.ts";
import { guardOf, isSpecimen } from "./sensitive.ts";

const PROTECTED = [".git", ".qi"];
const MAX_LINKS = 40;
const MOUNT = /^mount:([^/]*)\/*(.*)$/s;

export interface Target {
  /** Absolute, with no link in it. */
  real: string;
  /** Relative, if it is in the workspace. */
  shown: string;
  /** It is a file whose content needs a person's grant. */
  sensitive?: boolean;
  /** These two are for one outside the workspace. */
  area?: ResourceArea;
  mount?: string;
}

/** Something to read: a place in the file system, or an artifact. */
export interface Source {
  resource: Resource;
  shown: string;
  locate(artifacts: Artifacts): string;
}

export function locate(scope: Scope, path: string, writing = false): Target {
  const full = absolute(scope, path, writing);
  return target(scope, followed(scope, full), full);
}

export function readable(scope: Scope, path: string): Source {
  if (!path.startsWith(ARTIFACT_SCHEME)) {
    const found = locate(scope, path);
    return { resource: fileResource(found), shown: found.shown, locate: () => found.real };
  }
  const hash = path.slice(ARTIFACT_SCHEME.length);
  if (!/^[0-9a-f]{64}$/.test(hash)) throw new ToolFailure("INVALID_ARGUMENTS", "Give the artifact's whole reference.");
  return {
    resource: Resource.create({ kind: "artifacts", name: "session" }),
    shown: path,
    locate: (artifacts) => artifacts.path(hash),
  };
}

/** A file to change. A link is followed, so the link itself stays. */
export function writable(scope: Scope, path: string): Target {
  return unprotected(scope, path, locate(scope, path, true));
}

/** A directory entry to move or remove. If it is a link, that means the link. */
export function writableEntry(scope: Scope, path: string): Target {
  const full = absolute(scope, path, true);
  return unprotected(scope, path, target(scope, join(followed(scope, dirname(full)), basename(full))));
}

export function fileResource({ real, sensitive, area, mount }: Target): Resource {
  return Resource.create({ kind: "file", name: real, sensitive, area, mount });
}

/** The protected files that would go along if a directory moved. */
export function protectedInside(scope: Scope, { real }: Target): Resource[] {
  if (!isWithin(scope.workspace, real) || !look(real)?.isDirectory()) return [];
  const found = finderOf(guardOf(scope))
    .below(real)
    .filter(({ kind }) => kind === "withheld" || kind === "unreadable" || kind === "unwritable");
  return found
    .slice(0, 1)
    .map(({ path, kind }) => fileResource({ real: path, shown: path, sensitive: kind === "withheld" }));
}

export function notFound(shown: string): ToolFailure {
  return new ToolFailure(
    "NOT_FOUND",
    `${shown} does not exist. Paths are relative to the workspace; find can locate a file.`,
  );
}

/** File tools run outside the sandbox, so they themselves keep out of what could start a process later. */
export function unprotected(scope: Scope, path: string, found: Target): Target {
  const { workspace } = scope;
  if (found.area === "temporary") {
    if (found.shown === "/tmp") throw new ToolFailure("NOT_A_FILE", "That is /tmp itself.");
    return found;
  }
  const names = [absolute(scope, path, true), found.real].flatMap((full) => relative(workspace, full).split("/"));
  const guarded = PROTECTED.find(
    (name) =>
      names.some((each) => each.toLowerCase() === name) || isWithin(realPath(join(workspace, name)), found.real),
  );
  if (guarded)
    throw new ToolFailure("PROTECTED_PATH", `File tools never change ${guarded} (${found.shown}).`, {
      outcome: "denied",
    });
  if (found.real === workspace) throw new ToolFailure("NOT_A_FILE", "That is the workspace itself.");
  return found;
}

function absolute(scope: Scope, path: string, writing: boolean): string {
  const { workspace, origin, environment, policy } = scope;
  const [, id, rest = ""] = MOUNT.exec(path) ?? [];
  const mounts = policy?.mounts ?? [];
  const mount = mounts.find((each) => each.id === id);
  if (id !== undefined && !mount)
    throw new ToolFailure(
      "NOT_FOUND",
      `There is no mount ${id}. The mounts are: ${mounts.map((each) => each.id).join(", ") || "none"}.`,
    );
  if (mount) return moved(resolve(mount.path, rest), origin, workspace);
  const expanded = path.replace(/^~(?=\/|$)/, () => environment.HOME ?? "/");
  return inSessionTmp(scope, moved(resolve(origin, expanded), origin, workspace), writing);
}

/** In a worktree, a link into the user's directory leads to the same place in the copy, as it does for commands. */
function followed(scope: Scope, path: string): string {
  const { origin, workspace } = scope;
  let real = realPath(path);
  // A link that a command made to /tmp means the Session's.
  if (real !== path) real = realPath(inSessionTmp(scope, real, false));
  for (let links = 0; origin !== workspace && isWithin(origin, real); links += 1) {
    if (links > MAX_LINKS) throw notFound(path);
    real = realPath(moved(real, origin, workspace));
  }
  return real;
}

/** `named` is the path before its links were followed, whose name counts too. */
function target(scope: Scope, real: string, named = real): Target {
  const { workspace } = scope;
  const inside = isWithin(workspace, real);
  const area = inside ? "no_area" : areaOf(scope, real);
  // All that is there came from the Session's own commands.
  if (area === "temporary") return { real, area, shown: moved(real, tmpOf(scope) ?? "", "/tmp") };
  const guard = guardOf(scope);
  const sensitive =
    (guard.sensitive(real) || (guard.sensitive(named) && !isSpecimen(real))) && look(real)?.isDirectory() === false;
  if (inside) return { real, shown: relative(workspace, real) || ".", sensitive };
  return { real, shown: real, sensitive, area, mount: narrowestMount(real, scope) };
}

/** Like realpath, but also for a file that does not exist yet, behind links that may dangle. */
export function realPath(path: string, links = 0): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (codeOf(error) !== "ENOENT" || links > MAX_LINKS) throw error;
    const parent = realPath(dirname(path), links);
    const entry = join(parent, basename(path));
    const isLink = lstatSync(entry, { throwIfNoEntry: false })?.isSymbolicLink();
    return isLink ? realPath(resolve(parent, readlinkSync(entry)), links + 1) : entry;
  }
}
