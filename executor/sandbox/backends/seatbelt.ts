// The local sandbox on macOS: a sandbox-exec profile around the same shell as on the host. There are
// no mounts there, so what is covered elsewhere is denied here, and a copy keeps its own path.
import { dirname } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { isWithin, socketDirectory } from "../../../proto/sys/paths.ts";
import { ancestors, moved } from "../../files/places.ts";
import { byDepth, treeOf } from "../layout.ts";
import { type Blueprint, type Enclosure, WITHOUT_SANDBOX } from "../port.ts";
import { proxyVariables } from "../relay.ts";
import { openOutlet } from "../stdio.ts";
import { toolchainVariables } from "../view/catalog-places.ts";
import { encloseInGroup } from "./host.ts";

/** What any program needs: names of users, logging, preferences and the checking of certificates. */
const SERVICES = [
  "com.apple.system.opendirectoryd.libinfo",
  "com.apple.system.opendirectoryd.membership",
  "com.apple.bsd.dirhelper",
  "com.apple.system.logger",
  "com.apple.logd",
  "com.apple.system.notification_center",
  "com.apple.cfprefsd.agent",
  "com.apple.cfprefsd.daemon",
  "com.apple.trustd.agent",
];
const RESOLVERS = ["com.apple.SystemConfiguration.DNSConfiguration", "com.apple.SystemConfiguration.configd"];

export async function encloseInSeatbelt(blueprint: Blueprint): Promise<Enclosure> {
  const { environment, workspace, tmp, cache, network, proxy } = blueprint;
  const outlet = openOutlet(blueprint);
  const wrapper = ["/usr/bin/sandbox-exec", "-p", seatbeltProfile(blueprint, outlet.device)];
  const enclosure = encloseInGroup(blueprint, wrapper, outlet);
  return {
    ...enclosure,
    environment: {
      ...enclosure.environment,
      ...toolchainVariables({ environment, origin: workspace }, !network && proxy === undefined),
      ...placeVariables(blueprint),
      TMPDIR: tmp,
      XDG_CACHE_HOME: cache,
      ...(typeof proxy === "number" && proxyVariables(blueprint.policy.hosts?.names ?? [], proxy)),
    },
    advice: `sandbox-exec does not run inside another sandbox. With a Docker engine, try: --sandbox docker\n${WITHOUT_SANDBOX}`,
  };
}

/** With no mounts, a tool is told by its variable where a place is. One that holds the user's packages stays put. */
export function placeVariables({ layout, viewMounts }: Blueprint): Record<string, string> {
  const mounts = viewMounts?.mounts ?? [];
  const variables = (layout.view?.places ?? []).flatMap(({ path, variable, kind }) => {
    const own = mounts.find(({ target }) => target === path);
    if (!variable || !own || kind === "readable" || kind === "settings") return [];
    const holdsUsers = mounts.some((inner) => !inner.private && isWithin(path, inner.target));
    return [[variable, holdsUsers ? path : own.source]];
  });
  return Object.fromEntries(variables);
}

/** Of the rules that match, the last decides. */
export function seatbeltProfile(
  { home, files, layout, viewMounts, tmp, cache, skills, network, proxy, policy }: Blueprint,
  terminal?: string,
): string {
  const text = (value: string): string => `"${value.replace(/["\\]/g, "\\$&")}"`;
  const under = (path: string): string => `(subpath ${text(path)})`;
  const lookUp = (names: string[]): string =>
    `(allow mach-lookup ${names.map((name) => `(global-name ${text(name)})`).join(" ")})`;
  const sourceOf = (target: string): string[] => {
    const tree = treeOf(layout.trees, target);
    return [target, ...(tree && tree.source !== tree.target ? [moved(target, tree.target, tree.source)] : [])];
  };
  const places = viewMounts?.mounts ?? [];
  const shown = [dirname(rgPath), ...places.filter((place) => !place.private).map(({ source }) => source)];
  const own = [tmp, cache, ...places.filter((place) => place.private && place.writable).map(({ source }) => source)];
  const secrets = layout.covers.filter(({ target, locked, flag }) => (locked || flag) && !isWithin(target, home));
  return [
    "(version 1)",
    "(deny default)",
    "(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm file-read-metadata)",
    // A program finds its working directory by listing those above it.
    `(allow file-read-data ${["/", ...ancestors(files)].map((path) => `(literal ${text(path)})`).join(" ")})`,
    `(allow file-read-data file-read-xattr ${["/dev", ...shown].map(under).join(" ")})`,
    "(allow signal process-info* (target same-sandbox))",
    lookUp(SERVICES),
    '(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))',
    ...(terminal ? [`(allow file-write-data file-ioctl (literal "/dev/tty") (literal ${text(terminal)}))`] : []),
    `(deny file-read-data ${under(home)} ${under(`/private${socketDirectory(home)}`)})`,
    ...[files, ...own, ...(skills ? [skills] : [])].map(
      (path) => `(allow file-read-data file-read-xattr ${under(path)})`,
    ),
    ...own.map((path) => `(allow file-write* ${under(path)})`),
    ...byDepth([...layout.trees, ...layout.frozen]).flatMap(({ source, writable }) => [
      `(allow file-read-data file-read-xattr ${under(source)})`,
      `(${writable ? "allow" : "deny"} file-write* ${under(source)})`,
    ]),
    ...layout.watched.map(({ source }) => `(deny file-write* ${under(source)})`),
    ...layout.pins.map(({ source }) => `(deny file-write-unlink (literal ${text(source)}))`),
    ...secrets
      .flatMap(({ target }) => sourceOf(target))
      .map((path) => `(deny file-read-data file-write* ${under(path)})`),
    "(allow system-socket (socket-domain AF_UNIX))",
    `(allow network-bind network-inbound network-outbound ${under(tmp)})`,
    ...layout.trees
      .filter(({ target }) => policy.sockets.includes(target))
      .map(({ source }) => `(allow network-outbound (literal ${text(source)}))`),
    ...(network
      ? [
          '(allow network-bind network-inbound (local ip "*:*"))',
          '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
          "(allow system-socket)",
          lookUp(RESOLVERS),
        ]
      : []),
    ...(typeof proxy === "number" ? [`(allow network-outbound (remote ip "localhost:${proxy}"))`] : []),
  ].join("\n");
}
