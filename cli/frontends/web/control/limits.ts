// What the page of `qi web --control` may grant. Only the command's own flags count, and no config file.
import { resolve } from "node:path";
import { createPathTest, findHostEntry } from "../../../../proto/domain/path-patterns.ts";
import type { LeaseCapability, Policy, Wants } from "../../../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../../../proto/sys/paths.ts";
import { quote } from "../../../../proto/sys/shell.ts";
import { CAPABILITIES } from "../../../settings/choices.ts";
import { buildFlagLayer, type LaunchContext } from "../../../settings/flags.ts";
import { replaceValues } from "../../../settings/layers.ts";
import { resolvePolicy } from "../../../settings/policy.ts";

export interface Limits extends Pick<Policy, "reveal" | "hosts" | "sockets"> {
  workspace: string;
  capabilities: LeaseCapability[];
  readable: string[];
  writable: string[];
  mayLeaveSandbox: boolean;
}

/** The patterns of `--reveal` are relative to `workspace`. */
export function readLimits(launch: LaunchContext, workspace: string): Limits {
  const flags = buildFlagLayer(launch);
  const { capabilities, paths, sandbox } = flags.values;
  const resolveLayer = (lists: typeof paths): Policy =>
    resolvePolicy([replaceValues(flags, { paths: lists })], workspace, launch.environment);
  // The flags serve every project, so a directory may well be inside this workspace. `resolvePolicy` refuses such a
  // writable directory, but only drops such a mount (a directory to read), so both lists are resolved as mounts.
  const resolveDirectories = (mounts: string[] | undefined): string[] =>
    resolveLayer({ mounts }).mounts.map(({ path }) => path);
  const { reveal, hosts, sockets } = resolveLayer({ reveal: paths?.reveal, sockets: paths?.sockets });
  return {
    workspace,
    capabilities: CAPABILITIES.filter((name) => capabilities?.[name]),
    readable: resolveDirectories(paths?.mounts),
    writable: resolveDirectories(paths?.writable),
    reveal,
    hosts,
    sockets,
    mayLeaveSandbox: sandbox?.kind === "host",
  };
}

/** An approval of a command also wants `write` and `verify`. It can run without them, so they may be left out. */
export function dropUnpermittedExtras(wants: Wants, limits: Limits): Wants {
  if (!wants.allow.includes("execute")) return wants;
  const isExtra = (name: LeaseCapability): boolean =>
    name === "verify" || (name === "write" && wants.writable.length === 0);
  return { ...wants, allow: wants.allow.filter((name) => !isExtra(name) || limits.capabilities.includes(name)) };
}

/** Returns the flags that `qi web` would need to grant all of this. */
export function listLackingFlags(wants: Wants, limits: Limits): string[] {
  const needed = new Set(wants.allow);
  if (wants.commands.length > 0 || wants.unsandboxed) needed.add("execute");
  if (wants.domains.length > 0) needed.add("network");
  const capabilities = [...needed].filter((name) => !limits.capabilities.includes(name));
  const isRevealed = createPathTest(limits.reveal, limits.workspace, "allow");
  const files = wants.reveal.map((pattern) => resolve(limits.workspace, pattern.replace(/\\(.)/gs, "$1")));
  const findOutside = (paths: string[], directories: string[]): string[] =>
    paths.filter((path) => !directories.some((directory) => isWithin(directory, path)));
  const name = (flag: string, values: string[]): string[] => values.map((value) => `${flag} ${quote(value)}`);
  return [
    ...(capabilities.length > 0 ? [`--allow ${capabilities.join(",")}`] : []),
    ...name(
      "--allow-domain",
      wants.domains.filter((host) => !isPermittedHost(host, limits)),
    ),
    ...name("--add-dir", findOutside(wants.mounts, limits.readable)),
    ...name("--writable-dir", findOutside(wants.writable, limits.writable)),
    ...name(
      "--allow-socket",
      wants.sockets.filter((path) => !limits.sockets.includes(path)),
    ),
    ...name(
      "--reveal",
      files.filter((path) => !isRevealed(path)),
    ),
    ...(wants.unsandboxed && !limits.mayLeaveSandbox ? ["--sandbox host"] : []),
  ];
}

function isPermittedHost(host: string, { hosts }: Limits): boolean {
  if (!hosts || hosts.names.includes(host)) return true;
  const url = URL.parse(`https://${host}`);
  return url !== null && findHostEntry(hosts.names, url) !== undefined;
}

/** Network with no host would reach every host, so it gets the hosts of `--allow-domain` if there are any. */
export function limitHosts(wants: Wants, { hosts }: Limits): Wants {
  const wantsEveryHost = wants.allow.includes("network") && wants.domains.length === 0;
  return wantsEveryHost && hosts ? { ...wants, domains: hosts.names } : wants;
}
