// From a blueprint to mounts, for the sandboxes that are made of them.
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { isWithin } from "../../proto/sys/paths.ts";
import { ancestors, isShut, look, moved } from "../files/places.ts";
import { byDepth, type Layout, type Mount, treeOf } from "./layout.ts";
import { materialize } from "./masks.ts";
import { type Blueprint, CACHE, PROGRAMS, SKILLS } from "./port.ts";
import { type Link, linkTarget } from "./view/links.ts";

/** Parents first. `extra` are the sandbox's own. */
export function mountsOf(blueprint: Blueprint, extra: Mount[]): Mount[] {
  const { layout, viewMounts, tmp, cache, own, skills } = blueprint;
  const ripgrep = process.platform === "linux" ? [{ target: `${PROGRAMS}/rg`, source: rgPath, writable: false }] : [];
  const base = byDepth([
    { target: "/tmp", source: tmp, writable: true, private: true },
    { target: CACHE, source: cache, writable: true, private: true },
    ...(skills ? [{ target: SKILLS, source: skills, writable: false }] : []),
    ...ripgrep,
    ...(viewMounts?.mounts ?? []),
    ...blanksOverShut(blueprint),
    ...extra,
    ...layout.trees,
  ]);
  // A cover needs a file of the machine's to be mounted on.
  const covers = layout.covers
    .filter(({ target }) => isMachines(enclosing(base, target)))
    .map((cover, index) => ({
      target: cover.target,
      source: materialize(cover, join(own, `${index}`)),
      writable: false,
    }));
  const reachable = ({ target }: Mount): boolean => !covers.some((cover) => isWithin(cover.target, target));
  const mounts = byDepth([...[...base, ...layout.frozen].filter(reachable), ...covers]);
  for (const mount of mounts) makeMountPoint(mount, enclosing(mounts, dirname(mount.target)));
  return mounts;
}

/** Makes those of the view's links that lie in a private directory, and returns the ones that lie in no mount. */
export function linksOutside({ view }: Layout, mounts: readonly Mount[]): Link[] {
  const outside: Link[] = [];
  for (const link of view?.links ?? []) {
    const holder = enclosing(mounts, link.path);
    const isInTheWay = mounts.some(({ target }) => isWithin(link.path, target));
    if (isInTheWay || isMachines(holder)) continue;
    if (!holder) {
      outside.push(link);
      continue;
    }
    const path = clearWayTo(link.path, holder);
    if (linkTarget(path) === link.target) continue;
    rmSync(path, { recursive: true, force: true });
    symlinkSync(link.target, path);
  }
  return outside;
}

/** `mounts` have their parents first. */
function enclosing(mounts: readonly Mount[], path: string): Mount | undefined {
  return mounts.findLast(({ target }) => isWithin(target, path));
}

function isMachines(mount: Mount | undefined): boolean {
  return mount !== undefined && !mount.private;
}

/** bubblewrap mounts nothing below a directory that it cannot list, so an empty one takes its place. */
function blanksOverShut({ layout, own }: Blueprint): Mount[] {
  const { view, trees, covers } = layout;
  const targets = [...trees, ...covers].map(({ target }) => target);
  const directories = new Set([...targets, ...(view?.places ?? []).map(({ path }) => path)].flatMap(ancestors));
  const shut = [...directories].filter((path) => view?.shows(path) && !treeOf(trees, path) && isShut(path));
  return shut.map((target, index) => {
    const source = join(own, `shut-${index}`);
    mkdirSync(source);
    return { target, source, writable: false, private: true };
  });
}

/** Docker would make it as root, and an earlier command may have left a link in its place. */
function makeMountPoint({ target, source }: Mount, holder: Mount | undefined): void {
  if (!holder?.private) return;
  const point = clearWayTo(target, holder);
  const isDirectory = look(source)?.isDirectory() ?? false;
  const present = look(point);
  if (isDirectory ? present?.isDirectory() : present?.isFile()) return;
  rmSync(point, { recursive: true, force: true });
  if (isDirectory) mkdirSync(point);
  else writeFileSync(point, "", { flag: "wx" });
}

/** Makes real directories down to a target inside a private mount, and returns where that target lies on the host. */
function clearWayTo(target: string, holder: Mount): string {
  const path = moved(target, holder.target, holder.source);
  for (const directory of ancestors(path).filter((each) => isWithin(holder.source, each) && each !== holder.source)) {
    if (look(directory)?.isDirectory()) continue;
    rmSync(directory, { force: true });
    mkdirSync(directory);
  }
  return path;
}
