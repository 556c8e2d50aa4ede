// Searches all that a sandbox shows for the files that it has to protect.

import { existsSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import picomatch from "picomatch";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import type { Repository } from "../files/git/repository.ts";
import { listAncestors, tryLstat } from "../files/path-info.ts";
import { type Finding, finderOf } from "../files/protected-paths.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import type { View } from "./view/view.ts";

/** What one sandbox shows beside the workspace. */
export interface ShownPaths {
  /** The project's repository, if its top lies above the workspace. */
  outerRepository: Repository | undefined;
  view: View | undefined;
  isShown(path: string): boolean;
}

export function findProtectedPaths(scope: Scope, shown: ShownPaths): Finding[] {
  const { origin, workspace, policy = Policy.create() } = scope;
  const { outerRepository, view, isShown } = shown;
  const rules = pathRulesOf(scope);
  const finder = finderOf(rules);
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
  const searchNamedPath = (path: string): readonly Finding[] => {
    if (rules.unreadable(path)) return [{ path, kind: "unreadable" }];
    if (rules.withheld(path) && !holdsGrantedPath(path)) return [{ path, kind: "withheld" }];
    return finder.search(path, origin).findings;
  };

  const inWorkspace = finder.search(workspace).findings;
  const inOtherRoots = [...granted, ...(view?.searched ?? [])].flatMap(searchRoot);
  const aboveWorkspace = listAncestors(origin)
    .filter(isShown)
    .flatMap((directory) => finder.listWithin(directory))
    .filter(({ kind, path }) => kind === "withheld" || (kind === "unreadable" && !isWithin(path, origin)));
  // An installer's own files are needed whatever their names, as Go needs its go.env. A dotfile there is the user's.
  const inInstallRoots = (view?.installRoots ?? [])
    .flatMap((directory) => finder.listWithin(directory))
    .filter(({ kind, path }) => kind === "withheld" && basename(path).startsWith("."));
  const namedPaths = [...rules.credentials.filter(isShown), ...listPatternRoots(policy, shown)];
  const inNamedPaths = namedPaths.filter((path) => existsSync(path)).flatMap(searchNamedPath);
  const toolchainCredentials = (view?.credentials ?? [])
    .filter((path) => isShown(path) && tryLstat(path) && !rules.revealed(path))
    .map((path): Finding => ({ path, kind: "withheld" }));

  const findings = [
    ...inWorkspace,
    ...inOtherRoots,
    ...aboveWorkspace,
    ...inInstallRoots,
    ...inNamedPaths,
    ...toolchainCredentials,
  ];
  // A toolchain's settings are not hidden, but shown with their credentials taken out.
  return findings.filter(({ kind, path }) => !(kind === "withheld" && view?.settings.has(path)));
}

/** Lists the shown directories in which the policy's absolute patterns can match. */
function listPatternRoots({ denyRead, sensitive }: Policy, { view, isShown }: ShownPaths): string[] {
  const bases = [...denyRead, ...sensitive].filter(isAbsolute).map((pattern) => picomatch.scan(pattern).base);
  return bases
    .filter((base) => base !== "/")
    .flatMap((base) => {
      if (isShown(base)) return [base];
      const viewPaths = (view?.entries ?? []).map(({ path }) => path);
      return viewPaths.filter((path) => isWithin(base, path) && isShown(path));
    });
}
