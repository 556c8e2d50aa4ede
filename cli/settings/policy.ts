// The lists that bound a Run. Unlike other settings they add up across layers, so no file can lift another's ban.

import { existsSync, realpathSync } from "node:fs";
import { basename, isAbsolute, join, relative, resolve } from "node:path";
import type { Policy, PolicyMount } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { type Environment, expandHome } from "../supervisor/home.ts";
import type { Layer, LayerValues } from "./layers.ts";

export const CONTAINER_DEFAULTS = { image: "qi-sandbox", memory_mib: 4096, cpus: 4, processes: 2048 } as const;

export function resolvePolicy(layers: readonly Layer[], workspace: string, environment: Environment): Policy {
  const all = (pick: (values: LayerValues) => string[] | undefined): string[] => [
    ...new Set(layers.flatMap(({ values }) => pick(values) ?? [])),
  ];
  const expand = (path: string): string => expandHome(path, environment);
  // Relative to the workspace where it can be, so that it also holds in a worktree.
  const pattern = (given: string): string => {
    const path = expand(given);
    if (!isAbsolute(path) && !/(^|\/)\.\.(\/|$)/.test(path)) return path;
    const full = real(resolve(workspace, path));
    return isWithin(workspace, full) ? `./${relative(workspace, full)}` : full;
  };
  const directory = (path: string): string => real(resolve(workspace, expand(path)));
  // A client finds a socket by the path that it was given as, and a command asks for one by its real path.
  const socketPaths = (path: string): string[] => {
    const given = resolve(workspace, expand(path));
    return isWithin(workspace, given) ? [given] : [given, real(given)];
  };
  // Rules are held against real paths, so one for a link is also one for what it leads to.
  const followed = (path: string): string[] => {
    const [, literal = "", rest = ""] = /^(.*?)((?:(?:^|\/)[^/]*[*?[{].*)?)$/s.exec(path) ?? [];
    const named = resolve(workspace, literal);
    const end = real(resolve(workspace, literal));
    return end === named ? [path] : [path, pattern(end) + rest];
  };
  const bans = (pick: (values: LayerValues) => string[] | undefined): string[] =>
    all(pick).map(pattern).flatMap(followed);
  // A repository could link its .env to any secret on the machine, so a grant follows a link only inside it.
  const grant = (path: string): string[] => followed(path).filter((each, index) => index === 0 || !isAbsolute(each));
  // An untrusted list cannot add to the user's own, and alone it only narrows.
  const listed = layers.some(({ values }) => values.network?.allow) ? all(({ network }) => network?.allow) : undefined;
  const hosts = listed ?? layers.find(({ untrustedHosts }) => untrustedHosts)?.untrustedHosts;
  const account = environment.GOOGLE_APPLICATION_CREDENTIALS;
  const container = Object.assign(
    {},
    CONTAINER_DEFAULTS,
    ...layers.map(({ values }) => defined(values.sandbox)).reverse(),
  );
  return {
    denyRead: bans(({ paths }) => paths?.deny_read),
    denyWrite: bans(({ paths }) => paths?.deny_write),
    sensitive: [...bans(({ paths }) => paths?.sensitive), ...(account ? followed(pattern(resolve(account))) : [])],
    reveal: all(({ paths }) => paths?.reveal)
      .map(pattern)
      .flatMap(grant),
    mounts: named(
      [...new Set(all(({ paths }) => paths?.mounts).map(directory))].filter((path) => !isWithin(workspace, path)),
    ),
    writable: all(({ paths }) => paths?.writable)
      .map(directory)
      .map((path) => outside(workspace, path)),
    sockets: [...new Set(all(({ paths }) => paths?.sockets).flatMap(socketPaths))],
    passedVariables: all((values) => values.environment?.pass),
    forwardPorts: container.forward_ports ?? true,
    denyCommands: all(({ commands }) => commands?.deny),
    allowCommands: all(({ commands }) => commands?.allow),
    hosts: hosts && { names: hosts },
    privateHosts: all(({ network }) => network?.fetch_private),
    container: {
      image: container.image,
      engine: environment.DOCKER_HOST || defaultEngine(expand("~")),
      memoryMib: container.memory_mib,
      cpus: container.cpus,
      processes: container.processes,
    },
  };
}

function defined(values: object = {}): object {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
}

function real(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : path;
}

function outside(workspace: string, path: string): string {
  if (!isWithin(workspace, path)) return path;
  throw new Refusal(`paths.writable has ${path}, which is in the workspace. Remove it: the write grant covers that.`);
}

function named(paths: readonly string[]): PolicyMount[] {
  const names = paths.map((path) => basename(path).replace(/[^\p{L}\p{N}._-]/gu, "-"));
  return paths.map((path, index) => {
    const name = names[index] ?? "";
    return { id: names.indexOf(name) === index ? name : `${name}+${index + 1}`, path };
  });
}

function defaultEngine(home: string): string {
  const desktop = join(home, ".docker/run/docker.sock");
  return `unix://${existsSync(desktop) ? desktop : "/var/run/docker.sock"}`;
}
