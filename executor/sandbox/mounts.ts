// From a blueprint to mounts, for the sandboxes that are made of them.
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "../../proto/runtime/paths.ts";
import { ancestors, look, moved } from "../workspace/places.ts";
import { materialize } from "./covers.ts";
import { byDepth, type Mount } from "./layout.ts";
import { type Blueprint, CACHE, SKILLS } from "./port.ts";

/**
 * Parents first. `extra` are the sandbox's own, and `shows` says what it has of the host beside
 * these mounts: a cover over anything else would have nothing to be mounted on.
 */
export function mountsOf(blueprint: Blueprint, extra: Mount[], shows: (target: string) => boolean): Mount[] {
  const { layout, tmp, cache, own, skills } = blueprint;
  const trees = byDepth([...extra, ...layout.trees]);
  for (const { target, source } of trees)
    if (isWithin("/tmp", target)) makeMountPoint(tmp, moved(target, "/tmp", tmp), look(source)?.isDirectory() ?? false);
  const covers = layout.covers
    .filter(({ target }) => shows(target) || trees.some((tree) => isWithin(tree.target, target)))
    .map((cover, index) => ({
      target: cover.target,
      source: materialize(cover, join(own, `${index}`)),
      writable: false,
    }));
  const reachable = ({ target }: Mount): boolean => !covers.some((cover) => isWithin(cover.target, target));
  return byDepth([
    { target: "/tmp", source: tmp, writable: true },
    { target: CACHE, source: cache, writable: true },
    ...(skills ? [{ target: SKILLS, source: skills, writable: false }] : []),
    ...[...trees, ...layout.frozen].filter(reachable),
    ...covers,
  ]);
}

/** Docker would make it as root, and an earlier command may have left a link on the way to it. */
function makeMountPoint(tmp: string, point: string, directory: boolean): void {
  for (const path of [...ancestors(point), ...(directory ? [point] : [])].filter((each) => isWithin(tmp, each))) {
    if (look(path)?.isDirectory()) continue;
    rmSync(path, { force: true });
    mkdirSync(path);
  }
}
