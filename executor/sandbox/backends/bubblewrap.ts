// The local sandbox on Linux: bubblewrap, with the shell as PID 1 of a new PID namespace. The shell dies with the
// executor, and Linux then kills every process in the namespace.

import { readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { findProgram, trySignal } from "../../base/programs.ts";
import { toolchainVariables } from "../../files/toolchains/paths.ts";
import { BubblewrapInfo } from "../layer/namespace.ts";
import { type Mount, sortByDepth } from "../layout.ts";
import { prepareRelay } from "../network/proxy-relay.ts";
import { SANDBOX_CACHE, SANDBOX_PROGRAMS, type SandboxShell, type SandboxSpec } from "./backend.ts";
import { explainBubblewrapFailure } from "./bubblewrap-failure.ts";
import { spawnShell } from "./child-shell.ts";
import { buildMounts, placeLinks } from "./mounts.ts";
import { CONTAINER_PROC, isProcCovered, listProcFlags, markToDieFirst } from "./proc-mount.ts";
import { refuseForeignWorkspace } from "./workspace-owner.ts";

/**
 * A Perl script that blocks access to the host's abstract Unix sockets, and then execs its arguments. Those sockets
 * belong to the network namespace, so sharing the host's network exposes them. Landlock can block them from Linux 6.12
 * (444 is landlock_create_ruleset, and 446 is landlock_restrict_self), and Perl can make the syscalls without compiled
 * code.
 */
const BLOCK_ABSTRACT_SOCKETS_SCRIPT =
  '$a = pack("QQQ", 0, 0, 1); $f = syscall(444, $a, 24, 0); syscall(446, $f, 0) if $f >= 0; exec @ARGV';
/** bubblewrap writes the id of the sandbox's first process to descriptor 3. */
const PROCESS_FLAGS = ["--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1", "--info-fd", "3"];
const BASE_FILE_SYSTEM_FLAGS = ["--tmpfs", "/run", "--dir", "/var/tmp"];
/** These come after all mounts, which need a writable root for their mount points. */
const FINAL_FLAGS = ["--remount-ro", "/", "--chdir", "/"];

export async function startInBubblewrap(spec: SandboxSpec): Promise<SandboxShell> {
  const { network, workspace, environment, holdsNetwork, joinsNetwork, proxy, layout, viewMounts } = spec;
  const bwrap = findProgram("bwrap", environment.PATH, workspace);
  if (!bwrap) throw refusal("bubblewrapMissing");
  refuseForeignWorkspace(workspace, spec.attachment !== undefined);
  const relay = await prepareRelay(spec);
  const usesContainerProc = await isProcCovered(bwrap);
  const path = `${environment.PATH ?? "/usr/bin:/bin"}:${SANDBOX_PROGRAMS}`;
  writeProfiles(spec, path);
  const perl = network && findProgram("perl", "/usr/bin:/run/current-system/sw/bin", workspace);
  const shell = spawnShell(spec, [
    ...namespaceEntryCommand(spec),
    bwrap,
    ...(viewMounts?.namespace?.hasUserNamespace ? userIdFlags() : []),
    "--unshare-all",
    ...(network || joinsNetwork ? ["--share-net"] : []),
    ...PROCESS_FLAGS,
    ...BASE_FILE_SYSTEM_FLAGS,
    ...listProcFlags(usesContainerProc),
    // With --dev, bubblewrap nests a second user namespace, which would keep others from joining a holder's network.
    ...(holdsNetwork ? ["--dev-bind", "/dev/null", "/dev/null"] : ["--dev", "/dev"]),
    ...mountFlags(spec, relay.mounts),
    ...FINAL_FLAGS,
    ...(perl ? [perl, "-e", BLOCK_ABSTRACT_SOCKETS_SCRIPT] : []),
    "/bin/sh",
  ]);
  // bubblewrap reports nothing if it fails to start.
  const firstPid = json(shell.infoPipe).then(
    (info) => BubblewrapInfo.safeParse(info).data?.["child-pid"],
    () => undefined,
  );
  if (usesContainerProc) void firstPid.then((pid) => pid && markToDieFirst(pid));
  const sendSignal = async (recipient: "group" | "process", signal: NodeJS.Signals): Promise<void> => {
    const pid = await firstPid;
    // Once bubblewrap has exited, the pid may have been reused.
    if (shell.hasExited()) return;
    if (pid) trySignal(recipient === "group" ? -pid : pid, signal);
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
    // The resident shell lists a command's leftover processes from `qi_proc`.
    setUp: usesContainerProc ? `qi_proc=${CONTAINER_PROC}` : "",
    networkHandle: firstPid.then((pid) => `/proc/${pid}/ns`),
    interrupt: () => sendSignal("group", "SIGTERM"),
    destroy: () => sendSignal("process", "SIGKILL"),
    explainFailedStart: (cause) => explainBubblewrapFailure(cause, bwrap),
  };
}

/**
 * Writes a .profile that restores PATH into each empty stand-in for a home directory. /etc/profile resets a login
 * shell's PATH, and the user's own profile is hidden.
 */
function writeProfiles({ layout, viewMounts }: SandboxSpec, path: string): void {
  for (const { target, source } of viewMounts?.mounts ?? []) {
    if (layout.view?.entryAt(target)?.kind === "blank") {
      writeFileSync(join(source, ".profile"), `export PATH=${quote(path)}\n`);
    }
  }
}

/**
 * Returns the nsenter prefix, if any, that starts bubblewrap in the mount namespace of the layer (the overlays on
 * toolchain caches) and in the network namespace of the holder.
 */
function namespaceEntryCommand({ joinsNetwork, viewMounts, environment, workspace }: SandboxSpec): string[] {
  const layer = viewMounts?.namespace?.entryCommand;
  if (!joinsNetwork) return layer ?? [];
  // The holder also started in the layer's user namespace, so root in that namespace may enter its network.
  if (layer) return [...layer, `--net=${joinsNetwork}/net`];
  const nsenter = findProgram("nsenter", `${environment.PATH}:/usr/bin`, workspace);
  if (!nsenter) throw new Refusal("A task needs nsenter, which is not on PATH. Install util-linux.");
  // The holder may have no user namespace of its own, since root can run bubblewrap without one.
  const hasUserNamespace = readlinkSync(`${joinsNetwork}/user`) !== readlinkSync("/proc/self/ns/user");
  const userNamespaceFlags = hasUserNamespace ? [`--user=${joinsNetwork}/user`, "--preserve-credentials"] : [];
  return [nsenter, ...userNamespaceFlags, `--net=${joinsNetwork}/net`];
}

/** Maps the user's real uid and gid back, since the layer's user namespace maps the user to root. */
function userIdFlags(): string[] {
  return ["--unshare-user", "--uid", `${process.getuid?.()}`, "--gid", `${process.getgid?.()}`];
}

/** The root starts empty. A later mount covers an earlier one. */
function mountFlags(spec: SandboxSpec, extra: Mount[]): string[] {
  const { layout } = spec;
  const mounts = buildMounts(spec, extra);
  // Pins are mounts that keep a directory from being renamed, which works even under a later mount. They are mounted
  // first and then covered, so that moving a file between directories does not cross a mount (EXDEV).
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
