// Searches everything that a sandbox shows for paths that need protection. A `withheld` path may hold secrets, and is
// hidden until the user reveals it. An `unreadable` or `unwritable` path is denied by the policy. `workspace` is where
// the files really are, and `origin` is the path at which commands see them; the two differ only in a worktree.

import { existsSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { findLiteralBase } from "../../proto/domain/path-patterns.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import type { Repository } from "../files/git/repository.ts";
import { listAncestors, tryLstat } from "../files/path-info.ts";
import { createProtectedPathFinder, type Finding } from "../files/protected-paths.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import type { View } from "./view/view.ts";

/** What a sandbox shows in addition to the workspace. */
export interface ShownPaths {
  /** The project's repository, if its root is above the workspace. */
  outerRepository: Repository | undefined;
  /** The system and toolchain directories. A container has its own instead. */
  view: View | undefined;
  isShown(path: string): boolean;
}

export function findProtectedPaths(scope: Scope, shown: ShownPaths): Finding[] {
  const { origin, workspace, policy = Policy.create() } = scope;
  const { outerRepository, view, isShown } = shown;
  const rules = pathRulesOf(scope);
  const finder = createProtectedPathFinder(rules);
  const granted = [...policy.mounts.map(({ path }) => path), ...policy.writable];
  if (outerRepository) granted.push(outerRepository.top);

  const searchRoot = (root: string): readonly Finding[] => {
    if (tryLstat(root)?.isDirectory()) return finder.search(root, origin).findings;
    if (rules.unreadable(root)) return [{ path: root, kind: "unreadable" }];
    return rules.withheld(root) ? [{ path: root, kind: "withheld" }] : [];
  };
  // A directory of credentials is hidden whole, unless something in it was granted.
  const holdsGrantedPath = (directory: string): boolean =>
    [...granted, ...policy.reveal, origin].some((path) => isWithin(directory, path));
  const searchSensitiveLocation = (path: string): readonly Finding[] => {
    if (rules.unreadable(path)) return [{ path, kind: "unreadable" }];
    if (rules.withheld(path) && !holdsGrantedPath(path)) return [{ path, kind: "withheld" }];
    return finder.search(path, origin).findings;
  };

  const inWorkspace = finder.search(workspace).findings;
  const inOtherRoots = [...granted, ...(view?.searched ?? [])].flatMap(searchRoot);
  const aboveWorkspace = finder
    .listWithin(listAncestors(origin).filter(isShown))
    .filter(({ kind, path }) => kind === "withheld" || (kind === "unreadable" && !isWithin(path, origin)));
  // In a toolchain's install directory only dotfiles are hidden. Other files with sensitive-looking names, such as Go's
  // go.env, belong to the toolchain, which needs them.
  const inInstallRoots = finder
    .listWithin(view?.installRoots ?? [])
    .filter(({ kind, path }) => kind === "withheld" && basename(path).startsWith("."));
  const sensitiveLocations = [...rules.credentials.filter(isShown), ...listPatternRoots(policy, shown)];
  const inSensitiveLocations = sensitiveLocations.filter((path) => existsSync(path)).flatMap(searchSensitiveLocation);
  const toolchainCredentials = (view?.credentials ?? [])
    .filter((path) => isShown(path) && tryLstat(path) && !rules.revealed(path))
    .map((path): Finding => ({ path, kind: "withheld" }));

  const findings = [
    ...inWorkspace,
    ...inOtherRoots,
    ...aboveWorkspace,
    ...inInstallRoots,
    ...inSensitiveLocations,
    ...toolchainCredentials,
  ];
  // A toolchain's settings are not hidden, but shown with their credentials taken out.
  return findings.filter(({ kind, path }) => !(kind === "withheld" && view?.settings.has(path)));
}

/** Lists the shown directories in which the policy's absolute patterns can match. */
function listPatternRoots({ denyRead, sensitive }: Policy, { view, isShown }: ShownPaths): string[] {
  const bases = [...denyRead, ...sensitive].filter(isAbsolute).map((pattern) => findLiteralBase(pattern).base);
  return bases
    .filter((base) => base !== "/")
    .flatMap((base) => {
      if (isShown(base)) return [base];
      const viewPaths = (view?.entries ?? []).map(({ path }) => path);
      return viewPaths.filter((path) => isWithin(base, path) && isShown(path));
    });
}
