// The local sandbox: bubblewrap, with the shell as the first process of a namespace of its own.
// When that shell dies, and it dies with the executor, the system kills everything inside.
import { spawn } from "node:child_process";
import { lstatSync } from "node:fs";
import { delimiter, isAbsolute, join, normalize } from "node:path";
import type { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import * as z from "zod";
import { Refusal } from "../../proto/runtime/errors.ts";
import { isWithin, socketDirectory } from "../../proto/runtime/paths.ts";
import { findProgram } from "../programs.ts";
import { type Blueprint, type Enclosure, signalQuietly } from "./port.ts";

/** Replaced by private ones: the host's hold its sockets, Qi's own among them. */
const PRIVATE = ["/tmp", "/run"];
const CACHE = "/run/qi/cache";
/** What in the host's /run a command needs: the resolver's settings, and NixOS's programs. */
const SHARED = [
  "/run/systemd/resolve/stub-resolv.conf",
  "/run/systemd/resolve/resolv.conf",
  "/run/resolvconf",
  "/run/NetworkManager/resolv.conf",
  "/run/current-system",
];
/** Changing these would let a command start a process outside the sandbox later. */
const READ_ONLY = [".git/config", ".git/hooks", ".qi"];
const Info = z.object({ "child-pid": z.int().min(2) });

export const WITHOUT_SANDBOX = "To run commands with no sandbox, and with all of your rights, add: --sandbox host";

export function encloseLocally(blueprint: Blueprint, stdout: number): Enclosure {
  if (process.platform !== "linux") throw new Refusal(`Qi has no sandbox for ${process.platform}. ${WITHOUT_SANDBOX}`);
  const bwrap = findProgram("bwrap", blueprint.environment.PATH, blueprint.workspace);
  if (!bwrap) {
    throw new Refusal(
      `Commands run in a sandbox, and bubblewrap (bwrap) is not on PATH. Install it, for example with: sudo apt-get install bubblewrap\n${WITHOUT_SANDBOX}`,
    );
  }
  const isolation = [
    "--unshare-all",
    ...(blueprint.network ? ["--share-net"] : []),
    "--cap-drop",
    "ALL",
    "--new-session",
  ];
  const shell = spawn(
    bwrap,
    [...isolation, "--die-with-parent", "--as-pid-1", "--info-fd", "3", ...mounts(blueprint), "/bin/sh"],
    {
      env: { PATH: blueprint.environment.PATH },
      stdio: ["pipe", stdout, "pipe", "pipe"],
    },
  );
  const first = json(shell.stdio[3] as Readable).then(
    (info) => Info.safeParse(info).data?.["child-pid"],
    () => undefined,
  );
  const send = async (toGroup: boolean, signal: NodeJS.Signals): Promise<void> => {
    const pid = await first;
    // Once bubblewrap has exited, that id may be another process's.
    if (shell.exitCode !== null || shell.signalCode !== null) return;
    if (pid) signalQuietly(toGroup ? -pid : pid, signal);
    else shell.kill("SIGKILL");
  };
  return {
    shell,
    directory: blueprint.workspace,
    environment: { TMPDIR: "/tmp", XDG_CACHE_HOME: CACHE, npm_config_cache: `${CACHE}/npm` },
    interrupt: () => send(true, "SIGTERM"),
    sweep: async () => [],
    destroy: () => send(false, "SIGKILL"),
  };
}

/** A later mount covers an earlier one. */
function mounts({ home, workspace, files, tmp, cache, writable, environment }: Blueprint): string[] {
  const hidden = (path: string): boolean => PRIVATE.some((directory) => isWithin(directory, path));
  // Version managers put programs in /run or /tmp.
  const programs = (environment.PATH ?? "")
    .split(delimiter)
    .filter(isAbsolute)
    .map((path) => join(normalize(path), "."))
    .filter((path) => hidden(path) && ![home, socketDirectory(home), "/run"].some((own) => isWithin(path, own)));
  const present = (name: string): boolean => {
    const stats = lstatSync(join(files, name), { throwIfNoEntry: false });
    return stats !== undefined && !stats.isSymbolicLink();
  };
  const repository = lstatSync(join(files, ".git"), { throwIfNoEntry: false })?.isDirectory();
  const guarded = (repository ? READ_ONLY : [".git", ".qi"]).filter(present);
  const inPlace = (flag: string, name: string): string[] => [flag, join(files, name), join(workspace, name)];
  return [
    ["--ro-bind", "/", "/"],
    ["--dev", "/dev"],
    ["--proc", "/proc"],
    ["--bind", tmp, "/tmp"],
    ["--tmpfs", "/run"],
    ...[...SHARED, ...programs].map((path) => ["--ro-bind-try", path, path]),
    ["--bind", cache, CACHE],
    hidden(home) ? [] : ["--tmpfs", home, "--remount-ro", home],
    inPlace(writable ? "--bind" : "--ro-bind", "."),
    // A mount point cannot be renamed, so no other .git can be put in its place.
    writable && repository ? inPlace("--bind", ".git") : [],
    ...guarded.map((name) => inPlace("--ro-bind", name)),
  ].flat();
}
