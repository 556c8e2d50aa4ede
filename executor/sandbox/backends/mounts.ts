// Turns a spec into a list of mounts, for the backends that are made of them.
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { isWithin } from "../../../proto/sys/paths.ts";
import { isUnlistable, listAncestors, rebasePath, tryLstat } from "../../files/path-info.ts";
import { type Layout, type Mount, sortByDepth, treeOf } from "../layout.ts";
import { createMaskSource } from "../masks.ts";
import { type Link, tryReadlink } from "../view/links.ts";
import { SANDBOX_CACHE, SANDBOX_PROGRAMS, SANDBOX_SKILLS, type SandboxSpec } from "./backend.ts";

/** Returns the mounts with parents first. `extra` are the backend's own. */
export function buildMounts(spec: SandboxSpec, extra: Mount[]): Mount[] {
  const { layout, viewMounts, tmp, cache, scratch, skills } = spec;
  const ripgrep =
    process.platform === "linux" ? [{ target: `${SANDBOX_PROGRAMS}/rg`, source: rgPath, writable: false }] : [];
  const base = sortByDepth([
    { target: "/tmp", source: tmp, writable: true, private: true },
    { target: SANDBOX_CACHE, source: cache, writable: true, private: true },
    ...(skills ? [{ target: SANDBOX_SKILLS, source: skills, writable: false }] : []),
    ...ripgrep,
    ...(viewMounts?.mounts ?? []),
    ...replaceUnlistable(spec),
    ...extra,
    ...layout.trees,
  ]);
  // A mask needs a file of the machine's to be mounted on.
  const masks = layout.masks
    .filter(({ target }) => showsHostFiles(findEnclosingMount(base, target)))
    .map((mask, index) => ({
      target: mask.target,
      source: createMaskSource(mask, join(scratch, `${index}`)),
      writable: false,
    }));
  const isUnmasked = ({ target }: Mount): boolean => !masks.some((mask) => isWithin(mask.target, target));
  const unmasked = [...base, ...layout.readOnly].filter(isUnmasked);
  const mounts = sortByDepth([...unmasked, ...masks]);
  for (const mount of mounts) makeMountPoint(mount, findEnclosingMount(mounts, dirname(mount.target)));
  return mounts;
}

/** Makes those of the view's links that lie in a private directory, and returns the ones that lie in no mount. */
export function placeLinks({ view }: Layout, mounts: readonly Mount[]): Link[] {
  const outside: Link[] = [];
  for (const link of view?.links ?? []) {
    const holder = findEnclosingMount(mounts, link.path);
    const isInTheWay = mounts.some(({ target }) => isWithin(link.path, target));
    if (isInTheWay || showsHostFiles(holder)) continue;
    if (!holder) {
      outside.push(link);
      continue;
    }
    const path = makeParentsOf(link.path, holder);
    if (tryReadlink(path) === link.target) continue;
    rmSync(path, { recursive: true, force: true });
    symlinkSync(link.target, path);
  }
  return outside;
}

/** `mounts` have their parents first. */
function findEnclosingMount(mounts: readonly Mount[], path: string): Mount | undefined {
  return mounts.findLast(({ target }) => isWithin(target, path));
}

function showsHostFiles(mount: Mount | undefined): boolean {
  return mount !== undefined && !mount.private;
}

/** bubblewrap mounts nothing below a directory that it cannot list, so an empty one takes its place. */
function replaceUnlistable({ layout, scratch }: SandboxSpec): Mount[] {
  const { view, trees, masks } = layout;
  const targets = [...trees, ...masks].map(({ target }) => target);
  const directories = new Set([...targets, ...(view?.entries ?? []).map(({ path }) => path)].flatMap(listAncestors));
  const unlistable = [...directories].filter((path) => view?.shows(path) && !treeOf(trees, path) && isUnlistable(path));
  return unlistable.map((target, index) => {
    const source = join(scratch, `unlistable-${index}`);
    mkdirSync(source);
    return { target, source, writable: false, private: true };
  });
}

/** Qi makes the mount point itself, because Docker would make it as root, and a command may have left a link there. */
function makeMountPoint({ target, source }: Mount, holder: Mount | undefined): void {
  if (!holder?.private) return;
  const point = makeParentsOf(target, holder);
  const isDirectory = tryLstat(source)?.isDirectory() ?? false;
  const present = tryLstat(point);
  if (isDirectory ? present?.isDirectory() : present?.isFile()) return;
  rmSync(point, { recursive: true, force: true });
  if (isDirectory) mkdirSync(point);
  else writeFileSync(point, "", { flag: "wx" });
}

/** Makes real directories down to a target inside a private mount, and returns where that target lies on the host. */
function makeParentsOf(target: string, holder: Mount): string {
  const path = rebasePath(target, holder.target, holder.source);
  for (const directory of listAncestors(path).filter(
    (each) => isWithin(holder.source, each) && each !== holder.source,
  )) {
    if (tryLstat(directory)?.isDirectory()) continue;
    rmSync(directory, { force: true });
    mkdirSync(directory);
  }
  return path;
}
