// The local sandbox on Linux: bubblewrap, with the shell as the first process of a namespace of its
// own. When that shell dies, and it dies with the executor, the system kills everything inside.

import { readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { overridable } from "../../../proto/sys/failpoints.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { findProgram, trySignal } from "../../base/programs.ts";
import { tryLstat } from "../../files/path-info.ts";
import { toolchainVariables } from "../../files/toolchains/paths.ts";
import { BubblewrapInfo } from "../layer/namespace.ts";
import { type Mount, sortByDepth } from "../layout.ts";
import { prepareRelay } from "../network/proxy-relay.ts";
import { SANDBOX_CACHE, SANDBOX_PROGRAMS, type SandboxShell, type SandboxSpec } from "./backend.ts";
import { spawnShell } from "./child-shell.ts";
import { buildMounts, placeLinks } from "./mounts.ts";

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
/** bubblewrap writes the id of the sandbox's first process to descriptor 3. */
const PROCESS_FLAGS = ["--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1", "--info-fd", "3"];
const BASE_FILE_SYSTEM_FLAGS = ["--proc", "/proc", "--tmpfs", "/run", "--dir", "/var/tmp"];
/** These come after all mounts, which need a writable root for their mount points. */
const FINAL_FLAGS = ["--remount-ro", "/", "--chdir", "/"];

export async function startInBubblewrap(spec: SandboxSpec): Promise<SandboxShell> {
  const { network, workspace, environment, holdsNetwork, joinsNetwork, proxy, layout, viewMounts } = spec;
  const bwrap = findProgram("bwrap", environment.PATH, workspace);
  if (!bwrap) throw refusal("bubblewrapMissing");
  const relay = await prepareRelay(spec);
  const path = `${environment.PATH ?? "/usr/bin:/bin"}:${SANDBOX_PROGRAMS}`;
  writeProfiles(spec, path);
  const perl = network && findProgram("perl", "/usr/bin:/run/current-system/sw/bin", workspace);
  const shell = spawnShell(spec, [
    ...namespaceEntryCommand(spec),
    bwrap,
    ...(viewMounts?.namespace?.hasOwnUsers ? userIdFlags() : []),
    "--unshare-all",
    ...(network || joinsNetwork ? ["--share-net"] : []),
    ...PROCESS_FLAGS,
    ...BASE_FILE_SYSTEM_FLAGS,
    // For a /dev, bubblewrap nests a second user namespace, from which the network cannot be entered.
    ...(holdsNetwork ? ["--dev-bind", "/dev/null", "/dev/null"] : ["--dev", "/dev"]),
    ...mountFlags(spec, relay.mounts),
    ...FINAL_FLAGS,
    ...(perl ? [perl, "-e", SCOPE_SOCKETS] : []),
    "/bin/sh",
  ]);
  // bubblewrap reports nothing if it fails to start.
  const firstPid = json(shell.extra).then(
    (info) => BubblewrapInfo.safeParse(info).data?.["child-pid"],
    () => undefined,
  );
  const send = async (toGroup: boolean, signal: NodeJS.Signals): Promise<void> => {
    const pid = await firstPid;
    // Once bubblewrap has exited, that id may be another process's.
    if (shell.hasExited()) return;
    if (pid) trySignal(toGroup ? -pid : pid, signal);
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
      XDG_CACHE_HOME: layout.view?.cacheHome ?? SANDBOX_CACHE,
      ...relay.environment,
    },
    relay: relay.line,
    networkHandle: firstPid.then((pid) => `/proc/${pid}/ns`),
    interrupt: () => send(true, "SIGTERM"),
    destroy: () => send(false, "SIGKILL"),
    explainFailedStart: (cause) =>
      refusal(isRestrictedByAppArmor() ? "namespacesRestricted" : "namespacesForbidden", { cause, bwrap }),
  };
}

/** /etc/profile resets a login shell's PATH, and the user's own profile, which would mend that, is not shown. */
function writeProfiles({ layout, viewMounts }: SandboxSpec, path: string): void {
  for (const { target, source } of viewMounts?.mounts ?? []) {
    if (layout.view?.entryAt(target)?.kind === "blank") {
      writeFileSync(join(source, ".profile"), `export PATH=${quote(path)}\n`);
    }
  }
}

/** Returns the start of a command line that runs the rest inside the layer's mounts and the holder's network. */
function namespaceEntryCommand({ joinsNetwork, viewMounts, environment, workspace }: SandboxSpec): string[] {
  const layer = viewMounts?.namespace?.entryCommand;
  if (!joinsNetwork) return layer ?? [];
  // The holder started inside the layer's namespaces too, so their root may enter its network.
  if (layer) return [...layer, `--net=${joinsNetwork}/net`];
  const nsenter = findProgram("nsenter", `${environment.PATH}:/usr/bin`, workspace);
  if (!nsenter) throw new Refusal("A task needs nsenter, which is not on PATH. Install util-linux.");
  // Root gets a sandbox even where there are no user namespaces.
  const hasOtherUsers = readlinkSync(`${joinsNetwork}/user`) !== readlinkSync("/proc/self/ns/user");
  const users = hasOtherUsers ? [`--user=${joinsNetwork}/user`, "--preserve-credentials"] : [];
  return [nsenter, ...users, `--net=${joinsNetwork}/net`];
}

/** In the layer's namespace the user is root, and commands must see their own ids. */
function userIdFlags(): string[] {
  return ["--unshare-user", "--uid", `${process.getuid?.()}`, "--gid", `${process.getgid?.()}`];
}

/** The root starts empty. A later mount covers an earlier one. */
function mountFlags(spec: SandboxSpec, extra: Mount[]): string[] {
  const { layout } = spec;
  const mounts = buildMounts(spec, extra);
  // A mount point cannot be renamed, even under a later mount. So the pins go below all the rest,
  // where they do not stop a file from moving between directories.
  const pinned = layout.pins.length > 0 ? layout.trees.filter(({ writable }) => writable) : [];
  const allMounts = [...sortByDepth([...pinned, ...layout.pins]), ...mounts];
  const binds = allMounts.flatMap(({ source, target, writable }) => [
    writable ? "--bind" : "--ro-bind",
    source,
    target,
  ]);
  const links = placeLinks(layout, mounts).flatMap(({ path, target }) => ["--symlink", target, path]);
  return [...binds, ...links];
}

function isRestrictedByAppArmor(): boolean {
  return tryLstat(APPARMOR_SWITCH) !== undefined && readFileSync(APPARMOR_SWITCH, "utf8").trim() === "1";
}
