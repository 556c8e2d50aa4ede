// What Seatbelt (macOS's sandbox) and Landlock have in common. Neither can mount, so variables point programs at the
// private directories.
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../../proto/sys/hash.ts";
import { isWithin, socketDirectory } from "../../../proto/sys/paths.ts";
import { rebasePath, tryLstat } from "../../files/path-info.ts";
import { toolchainVariables } from "../../files/toolchains/paths.ts";
import { type Layout, treeOf } from "../layout.ts";
import { proxyVariables } from "../network/proxy-relay.ts";
import type { SandboxSpec } from "./backend.ts";

/** Programs make Unix sockets in $TMPDIR, and such a path has at most 103 bytes on macOS. */
const MAX_TMP_BYTES = 70;

/** `gone` resolves when the sandbox has ended. */
export function variablesWithoutMounts(spec: SandboxSpec, gone: Promise<unknown>): Record<string, string> {
  const { environment, workspace, files, cache, network, proxy, policy } = spec;
  return {
    ...toolchainVariables({ environment, origin: workspace }, !network && proxy === undefined, files !== workspace),
    ...toolchainDirectoryVariables(spec),
    TMPDIR: shortenTmp(spec, gone),
    XDG_CACHE_HOME: cache,
    ...(typeof proxy === "number" && proxyVariables(policy.hosts?.names ?? [], proxy)),
  };
}

/**
 * Returns the environment variables that point each toolchain at its private directory. A directory that contains the
 * user's installed packages keeps its real path.
 */
export function toolchainDirectoryVariables({ layout, viewMounts }: SandboxSpec): Record<string, string> {
  const mounts = viewMounts?.mounts ?? [];
  const variables = (layout.view?.entries ?? []).flatMap(({ path, variable, kind }) => {
    const own = mounts.find(({ target }) => target === path);
    if (!variable || !own || kind === "readable" || kind === "settings") return [];
    const holdsUserFiles = mounts.some((inner) => !inner.private && isWithin(path, inner.target));
    return [[variable, holdsUserFiles ? path : own.source]];
  });
  return Object.fromEntries(variables);
}

/** Returns the user's own path, and also the copy's if the sandbox works on one. */
export function withSource({ trees }: Layout, target: string): string[] {
  const tree = treeOf(trees, target);
  return tree && tree.source !== tree.target ? [target, rebasePath(target, tree.target, tree.source)] : [target];
}

/**
 * Returns the user's own workspace if the sandbox works on a copy. That has to be denied, even where a directory above
 * it is shown, or an absolute path in the project would have a check test the wrong code.
 */
export function listReplacedWorkspace({ files, workspace }: SandboxSpec): string[] {
  return files === workspace ? [] : [workspace];
}

/**
 * A long path is reached through a link beside the services' sockets. The link goes with the sandbox only if `tmp`
 * does, so the link to a Session's /tmp stays as long as those sockets.
 */
function shortenTmp({ home, tmp, scratch }: SandboxSpec, gone: Promise<unknown>): string {
  if (Buffer.byteLength(tmp) <= MAX_TMP_BYTES) return tmp;
  const link = join(socketDirectory(home), `${sha256(tmp).slice(0, 12)}.tmp`);
  if (!tryLstat(link)) symlinkSync(tmp, link);
  if (isWithin(scratch, tmp)) void gone.then(() => rmSync(link, { force: true }));
  return link;
}
