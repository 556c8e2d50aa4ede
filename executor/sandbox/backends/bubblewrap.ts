// The local sandbox on Linux: bubblewrap, with the shell as the first process of a namespace of its
// own. When that shell dies, and it dies with the executor, the system kills everything inside.

import { readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { Refusal } from "../../../proto/sys/errors.ts";
import { overridable } from "../../../proto/sys/failpoints.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { findProgram } from "../../base/programs.ts";
import { look } from "../../files/places.ts";
import { BubblewrapInfo } from "../layer/namespace.ts";
import { byDepth, type Mount } from "../layout.ts";
import { linksOutside, mountsOf } from "../mounts.ts";
import { type Blueprint, CACHE, type Enclosure, PROGRAMS, WITHOUT_SANDBOX } from "../port.ts";
import { signalQuietly, spawnShell } from "../process.ts";
import { relayFor } from "../relay.ts";
import { toolchainVariables } from "../view/catalog-places.ts";

/**
 * Abstract Unix sockets belong to the network, so sharing that shares them. From Linux 6.12, Landlock
 * (system calls 444 and 446) can keep the host's out, and Perl can ask for it with nothing compiled.
 */
const SCOPE_SOCKETS =
  '$a = pack("QQQ", 0, 0, 1); $f = syscall(444, $a, 24, 0); syscall(446, $f, 0) if $f >= 0; exec @ARGV';
const APPARMOR_SWITCH: string = overridable(
  "AppArmor setting",
  "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
);

export async function encloseLocally(blueprint: Blueprint): Promise<Enclosure> {
  const { network, workspace, environment, holds, joins, proxy, layout, viewMounts } = blueprint;
  const bwrap = findProgram("bwrap", environment.PATH, workspace);
  if (!bwrap) {
    throw new Refusal(
      `Commands run in a sandbox, and bubblewrap (bwrap) is not on PATH. Install it, for example with: sudo apt-get install bubblewrap\n${WITHOUT_SANDBOX}`,
    );
  }
  const relay = await relayFor(blueprint);
  const path = `${environment.PATH ?? "/usr/bin:/bin"}:${PROGRAMS}`;
  writeProfiles(blueprint, path);
  const perl = network && findProgram("perl", "/usr/bin:/run/current-system/sw/bin", workspace);
  const shell = spawnShell(blueprint, [
    ...entering(blueprint),
    bwrap,
    ...(viewMounts?.namespace?.hasOwnUsers ? asTheUser() : []),
    ...["--unshare-all", ...(network || joins ? ["--share-net"] : []), "--cap-drop", "ALL", "--new-session"],
    ...["--die-with-parent", "--as-pid-1", "--info-fd", "3"],
    ...["--proc", "/proc", "--tmpfs", "/run", "--dir", "/var/tmp"],
    // For a /dev, bubblewrap nests a second user namespace, from which the network cannot be entered.
    ...(holds ? ["--dev-bind", "/dev/null", "/dev/null"] : ["--dev", "/dev"]),
    ...bindings(blueprint, relay.mounts),
    ...["--remount-ro", "/", "--chdir", "/"],
    ...(perl ? [perl, "-e", SCOPE_SOCKETS] : []),
    "/bin/sh",
  ]);
  const first = json(shell.extra).then(
    (info) => BubblewrapInfo.safeParse(info).data?.["child-pid"],
    () => undefined,
  );
  const send = async (toGroup: boolean, signal: NodeJS.Signals): Promise<void> => {
    const pid = await first;
    // Once bubblewrap has exited, that id may be another process's.
    if (shell.hasExited()) return;
    if (pid) signalQuietly(toGroup ? -pid : pid, signal);
    else shell.kill();
  };
  return {
    ...shell,
    directory: workspace,
    environment: {
      ...environment,
      ...toolchainVariables({ environment, origin: workspace }, !network && proxy === undefined),
      PATH: path,
      TMPDIR: "/tmp",
      XDG_CACHE_HOME: layout.view?.cacheHome ?? CACHE,
      ...relay.environment,
    },
    relay: relay.line,
    handle: first.then((pid) => `/proc/${pid}/ns`),
    interrupt: () => send(true, "SIGTERM"),
    destroy: () => send(false, "SIGKILL"),
    advice: `${whyNot(bwrap)}\n${WITHOUT_SANDBOX}`,
  };
}

/** /etc/profile resets a login shell's PATH, and the user's own profile, which would mend that, is not shown. */
function writeProfiles({ layout, viewMounts }: Blueprint, path: string): void {
  for (const { target, source } of viewMounts?.mounts ?? [])
    if (layout.view?.placeOf(target)?.kind === "blank")
      writeFileSync(join(source, ".profile"), `export PATH=${quote(path)}\n`);
}

/** A command that ends by becoming the rest of its line, inside the layer's mounts and a holder's network. */
function entering({ joins, viewMounts, environment, workspace }: Blueprint): string[] {
  const layer = viewMounts?.namespace?.enter;
  if (!joins) return layer ?? [];
  // The holder started inside the layer's namespaces too, so their root may enter its network.
  if (layer) return [...layer, `--net=${joins}/net`];
  const nsenter = findProgram("nsenter", `${environment.PATH}:/usr/bin`, workspace);
  if (!nsenter) throw new Refusal("A task needs nsenter, which is not on PATH. Install util-linux.");
  // Root gets a sandbox even where there are no user namespaces.
  const apart = readlinkSync(`${joins}/user`) !== readlinkSync("/proc/self/ns/user");
  return [nsenter, ...(apart ? [`--user=${joins}/user`, "--preserve-credentials"] : []), `--net=${joins}/net`];
}

/** In the layer's namespace the user is root, and commands must see their own ids. */
function asTheUser(): string[] {
  return ["--unshare-user", "--uid", `${process.getuid?.()}`, "--gid", `${process.getgid?.()}`];
}

/** The root starts empty. A later mount covers an earlier one. */
function bindings(blueprint: Blueprint, extra: Mount[]): string[] {
  const { layout } = blueprint;
  const mounts = mountsOf(blueprint, extra);
  // A mount point cannot be renamed, even under a later mount. So the pins go below all the rest,
  // where they do not stop a file from moving between directories.
  const pinned = layout.pins.length > 0 ? layout.trees.filter(({ writable }) => writable) : [];
  return [
    ...[...byDepth([...pinned, ...layout.pins]), ...mounts].flatMap(({ source, target, writable }) => [
      writable ? "--bind" : "--ro-bind",
      source,
      target,
    ]),
    ...linksOutside(layout, mounts).flatMap(({ path, target }) => ["--symlink", target, path]),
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
