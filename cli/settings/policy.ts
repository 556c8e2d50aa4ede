// Builds a Run's policy: the allow and deny lists for paths, commands and hosts. Unlike other settings, these lists are
// merged across all layers, so no config file can remove another's deny rule.

import { basename, isAbsolute, resolve } from "node:path";
import type { Policy, PolicyMount } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { expandHome, isWithin } from "../../proto/sys/paths.ts";
import { type PathBase, toPatternsWithLinkTarget, toRealPath } from "../../proto/sys/rule-paths.ts";
import type { Environment } from "../supervisor/home.ts";
import { findDockerAddress } from "./docker-address.ts";
import type { Layer, LayerValues } from "./layers.ts";

export const CONTAINER_DEFAULTS = { image: "qi-sandbox", memory_mib: 4096, cpus: 4, processes: 2048 } as const;

type PickList = (values: LayerValues) => string[] | undefined;

export function resolvePolicy(layers: readonly Layer[], workspace: string, environment: Environment): Policy {
  const base: PathBase = { workspace, environment };
  const collect = (pick: PickList): string[] => [...new Set(layers.flatMap(({ values }) => pick(values) ?? []))];
  const collectDenyPatterns = (pick: PickList): string[] =>
    collect(pick).flatMap((path) => toPatternsWithLinkTarget(path, base));
  const collectRealPaths = (pick: PickList): string[] =>
    collect(pick).map((path) => toRealPath(toAbsolute(path, base)));

  // An untrusted file's allow-list must not extend the user's. It applies only if there is no other, and then it can
  // only restrict.
  const hasAllowList = layers.some(({ values }) => values.network?.allow);
  const hosts = hasAllowList
    ? collect(({ network }) => network?.allow)
    : layers.find(({ untrustedHosts }) => untrustedHosts)?.untrustedHosts;
  const googleKeyFile = environment.GOOGLE_APPLICATION_CREDENTIALS;
  const googleKeyPatterns = googleKeyFile ? toPatternsWithLinkTarget(resolve(googleKeyFile), base) : [];
  const mounts = [...new Set(collectRealPaths(({ paths }) => paths?.mounts))];
  const sockets = collect(({ paths }) => paths?.sockets).flatMap((path) => listSocketPaths(path, base));
  const sandboxTables = layers.map(({ values }) => dropUndefined(values.sandbox));
  const container = Object.assign({}, CONTAINER_DEFAULTS, ...sandboxTables.reverse());
  return {
    denyRead: collectDenyPatterns(({ paths }) => paths?.deny_read),
    denyWrite: collectDenyPatterns(({ paths }) => paths?.deny_write),
    sensitive: [...collectDenyPatterns(({ paths }) => paths?.sensitive), ...googleKeyPatterns],
    reveal: collect(({ paths }) => paths?.reveal).flatMap((path) => toRevealPatterns(path, base)),
    mounts: nameMounts(mounts.filter((path) => !isWithin(workspace, path))),
    writable: collectRealPaths(({ paths }) => paths?.writable).map((path) => requireOutside(workspace, path)),
    sockets: [...new Set(sockets)],
    passedVariables: collect((values) => values.environment?.pass),
    forwardPorts: container.forward_ports ?? true,
    denyCommands: collect(({ commands }) => commands?.deny),
    allowCommands: collect(({ commands }) => commands?.allow),
    hosts: hosts && { names: hosts },
    privateHosts: collect(({ network }) => network?.fetch_private),
    container: {
      image: container.image,
      engine: findDockerAddress(environment),
      memoryMib: container.memory_mib,
      cpus: container.cpus,
      processes: container.processes,
    },
  };
}

function toAbsolute(path: string, { workspace, environment }: PathBase): string {
  return resolve(workspace, expandHome(path, environment));
}

/**
 * A repository could symlink its .env to any secret on the machine, so `reveal` ignores targets outside the workspace.
 */
function toRevealPatterns(given: string, base: PathBase): string[] {
  return toPatternsWithLinkTarget(given, base).filter((pattern, index) => index === 0 || !isAbsolute(pattern));
}

/**
 * Returns the path as given, which programs connect to, and its real path, which a command's request is matched
 * against.
 */
function listSocketPaths(given: string, base: PathBase): string[] {
  const path = toAbsolute(given, base);
  return isWithin(base.workspace, path) ? [path] : [path, toRealPath(path)];
}

function dropUndefined(values: object = {}): object {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
}

function requireOutside(workspace: string, path: string): string {
  if (!isWithin(workspace, path)) return path;
  throw new Refusal(`paths.writable has ${path}, which is in the workspace. Remove it: the write grant covers that.`);
}

/** A mount's id is its last path segment, with a number added if an earlier mount has the same. */
function nameMounts(paths: readonly string[]): PolicyMount[] {
  const names = paths.map((path) => basename(path).replace(/[^\p{L}\p{N}._-]/gu, "-"));
  return paths.map((path, index) => {
    const name = names[index] ?? "";
    return { id: names.indexOf(name) === index ? name : `${name}+${index + 1}`, path };
  });
}
