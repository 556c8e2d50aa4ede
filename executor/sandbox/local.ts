// The local sandbox on Linux: bubblewrap, with the shell as the first process of a namespace of its
// own. When that shell dies, and it dies with the executor, the system kills everything inside.
import { readFileSync, readlinkSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, normalize } from "node:path";
import type { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import * as z from "zod";
import { Refusal } from "../../proto/runtime/errors.ts";
import { isWithin, socketDirectory } from "../../proto/runtime/paths.ts";
import { findProgram } from "../programs.ts";
import { ancestors, isShut, look, resolved } from "../workspace/places.ts";
import { cacheSettings } from "./caches.ts";
import { byDepth, type Mount, treeOf } from "./layout.ts";
import { mountsOf } from "./mounts.ts";
import { type Blueprint, CACHE, type Enclosure, WITHOUT_SANDBOX } from "./port.ts";
import { signalQuietly, spawnShell } from "./process.ts";
import { relayFor } from "./relay.ts";

/** Replaced by private ones: the host's hold its sockets, Qi's own among them. */
const PRIVATE = ["/tmp", "/run", "/dev", "/proc"];
/** What in the host's /run a command needs: the resolver's settings, and NixOS's programs. */
const SHARED = [
  "/run/systemd/resolve/stub-resolv.conf",
  "/run/systemd/resolve/resolv.conf",
  "/run/resolvconf",
  "/run/NetworkManager/resolv.conf",
  "/run/current-system",
];
/**
 * Abstract Unix sockets belong to the network, so sharing that shares them. From Linux 6.12, Landlock
 * (system calls 444 and 446) can keep the host's out, and Perl can ask for it with nothing compiled.
 */
const SCOPE_SOCKETS =
  '$a = pack("QQQ", 0, 0, 1); $f = syscall(444, $a, 24, 0); syscall(446, $f, 0) if $f >= 0; exec @ARGV';
const APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const Info = z.object({ "child-pid": z.int().min(2) });

export async function encloseLocally(blueprint: Blueprint): Promise<Enclosure> {
  const { network, workspace, environment, holds, joins } = blueprint;
  const bwrap = findProgram("bwrap", environment.PATH, workspace);
  if (!bwrap) {
    throw new Refusal(
      `Commands run in a sandbox, and bubblewrap (bwrap) is not on PATH. Install it, for example with: sudo apt-get install bubblewrap\n${WITHOUT_SANDBOX}`,
    );
  }
  const relay = await relayFor(blueprint);
  const perl = network && findProgram("perl", "/usr/bin:/run/current-system/sw/bin", workspace);
  const shell = spawnShell(blueprint, [
    ...(joins ? entering(joins, blueprint) : []),
    bwrap,
    ...["--unshare-all", ...(network || joins ? ["--share-net"] : []), "--cap-drop", "ALL", "--new-session"],
    ...["--die-with-parent", "--as-pid-1", "--info-fd", "3"],
    ...["--ro-bind", "/", "/", "--proc", "/proc", "--tmpfs", "/run"],
    // For a /dev, bubblewrap nests a second user namespace, from which the network cannot be entered.
    ...(holds ? ["--dev-bind", "/dev/null", "/dev/null"] : ["--dev", "/dev"]),
    ...bindings(blueprint, relay.mounts),
    ...(perl ? [perl, "-e", SCOPE_SOCKETS] : []),
    "/bin/sh",
  ]);
  const first = json(shell.child.stdio[3] as Readable).then(
    (info) => Info.safeParse(info).data?.["child-pid"],
    () => undefined,
  );
  const send = async (toGroup: boolean, signal: NodeJS.Signals): Promise<void> => {
    const pid = await first;
    // Once bubblewrap has exited, that id may be another process's.
    if (shell.ended()) return;
    if (pid) signalQuietly(toGroup ? -pid : pid, signal);
    else shell.child.kill("SIGKILL");
  };
  const caches = cacheSettings(blueprint, CACHE);
  return {
    ...shell,
    directory: workspace,
    environment: { ...environment, TMPDIR: "/tmp", ...caches.environment, ...relay.environment },
    setUp: caches.setUp,
    relay: relay.line,
    handle: first.then((pid) => `/proc/${pid}/ns`),
    interrupt: () => send(true, "SIGTERM"),
    destroy: () => send(false, "SIGKILL"),
    advice: `${whyNot(bwrap)}\n${WITHOUT_SANDBOX}`,
  };
}

/** A command that ends by becoming the rest of its line, in a holder's network. */
function entering(namespaces: string, { environment, workspace }: Blueprint): string[] {
  const nsenter = findProgram("nsenter", `${environment.PATH}:/usr/bin`, workspace);
  if (!nsenter) throw new Refusal("A task needs nsenter, which is not on PATH. Install util-linux.");
  // Root gets a sandbox even where there are no user namespaces.
  const apart = readlinkSync(`${namespaces}/user`) !== readlinkSync("/proc/self/ns/user");
  return [
    nsenter,
    ...(apart ? [`--user=${namespaces}/user`, "--preserve-credentials"] : []),
    `--net=${namespaces}/net`,
  ];
}

/** A later mount covers an earlier one. */
function bindings(blueprint: Blueprint, extra: Mount[]): string[] {
  const { home, layout, environment } = blueprint;
  const targets = [...layout.trees, ...layout.covers].map(({ target }) => target);
  // bubblewrap mounts nothing below a directory that it cannot list, so that is replaced too.
  const shut = [...new Set(targets.flatMap((target) => ancestors(target).find(isShut) ?? []))].filter(
    (path) => !PRIVATE.some((directory) => isWithin(directory, path)) && !treeOf(layout.trees, path),
  );
  const hidden = (path: string): boolean => [...PRIVATE, ...shut].some((directory) => isWithin(directory, path));
  // Version managers put programs in /run or /tmp, and CI systems put homes there.
  const kept = [...SHARED, ...(environment.PATH ?? "").split(delimiter), environment.HOME ?? ""]
    .filter(isAbsolute)
    .map((path) => join(normalize(path), "."))
    .filter((path) => hidden(dirname(path)) && !/^\/(dev|proc)\//.test(path) && !isWithin(path, socketDirectory(home)))
    .filter((path) => !layout.trees.some(({ target }) => isWithin(target, path)))
    .flatMap((target) => {
      const source = resolved(target);
      const safe = source && (source === target || !isWithin(source, home)) && !isWithin(home, source);
      return safe && !/^\/run\/user(\/\d+)?$/.test(source) ? { target, source, writable: false } : [];
    });
  const outermost = kept.filter(
    (inner) => !kept.some((outer) => outer.target !== inner.target && isWithin(outer.target, inner.target)),
  );
  const mounts = mountsOf(blueprint, [...outermost, ...extra], (target) => !hidden(target));
  // A mount point cannot be renamed, even under a later mount. So the pins go below all the rest,
  // where they do not stop a file from moving between directories.
  const pins = layout.pins.length > 0 ? byDepth([...mounts.filter(({ writable }) => writable), ...layout.pins]) : [];
  return [
    ...shut.flatMap((path) => ["--tmpfs", path]),
    ...[...pins, ...mounts].flatMap(({ source, target, writable }) => [
      writable ? "--bind" : "--ro-bind",
      source,
      target,
    ]),
    ...shut.flatMap((path) => ["--remount-ro", path]),
  ];
}

function whyNot(bwrap: string): string {
  if (look(APPARMOR_SWITCH) && readFileSync(APPARMOR_SWITCH, "utf8").trim() === "1") return apparmorAdvice(bwrap);
  return (
    "bubblewrap needs user namespaces. Containers often forbid them, as does WSL1, and Ubuntu 24.04 and later need " +
    "an AppArmor profile that gives bwrap the userns rule. With a Docker engine, try: --sandbox docker"
  );
}

function apparmorAdvice(bwrap: string): string {
  return [
    "bubblewrap needs user namespaces, and AppArmor restricts them here, as on Ubuntu 24.04 and later. To allow them for bwrap alone:",
    `  echo 'abi <abi/4.0>, profile bwrap ${bwrap} flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap`,
    "  sudo apparmor_parser --replace /etc/apparmor.d/bwrap",
  ].join("\n");
}
