// The mount namespace that holds a layer's overlays. Two live overlays must not share an upper directory, so there
// is one such namespace for a layer, and all of its sandboxes start inside it.

import { type ChildProcess, spawn } from "node:child_process";
import { once, setMaxListeners } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { json, text } from "node:stream/consumers";
import { execa } from "execa";
import * as z from "zod";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { findProgram } from "../../base/programs.ts";
import { tryLstat } from "../../files/path-info.ts";

export const BubblewrapInfo: z.ZodType<{ "child-pid": number }> = z.object({ "child-pid": z.int().min(2) });

/** With these off, overlayfs allows the lower directory to change between mounts. */
const OPTIONS = "userxattr,index=off,xino=off";
const AS_OWN_ROOT = ["--unshare-user", "--uid", "0", "--gid", "0"];

export class MountNamespace {
  /** The start of a command line that runs the rest inside this namespace. */
  readonly entryCommand: string[];
  /** The namespace comes with a user namespace of its own, in which the user is root. */
  readonly hasOwnUsers: boolean;
  /** This signal is aborted once the process that holds the namespace has exited. */
  readonly ended: AbortSignal;
  readonly #exited: Promise<unknown>;
  readonly #holder: ChildProcess;
  readonly #pid: number;
  readonly #mount: string;

  /** Throws an error that says why, if this machine allows no such namespace. */
  static async open({ environment, origin }: Scope): Promise<MountNamespace> {
    const find = (name: string): string => {
      const program = findProgram(name, `${environment.PATH}:/usr/bin:/bin`, origin);
      if (!program) throw new Error(`${name} is not on PATH`);
      return program;
    };
    const bwrap = find("bwrap");
    const nsenter = find("nsenter");
    const mount = find("mount");
    const start = async (users: string[]): Promise<MountNamespace> => {
      const { holder, pid } = await startHolder(bwrap, users);
      return new MountNamespace(holder, pid, users.length > 0, nsenter, mount);
    };
    if (process.getuid?.() !== 0) return start(AS_OWN_ROOT);
    // Real root can also copy up the files of other users, but in a container it may lack the right to mount.
    return start([]).catch((error: unknown) => {
      rethrowIfBug(error);
      return start(AS_OWN_ROOT);
    });
  }

  private constructor(holder: ChildProcess, pid: number, hasOwnUsers: boolean, nsenter: string, mount: string) {
    const users = hasOwnUsers ? [`--user=/proc/${pid}/ns/user`, "--preserve-credentials"] : [];
    this.entryCommand = [nsenter, ...users, `--mount=/proc/${pid}/ns/mnt`];
    this.hasOwnUsers = hasOwnUsers;
    const exit = new AbortController();
    setMaxListeners(0, exit.signal);
    this.ended = exit.signal;
    this.#exited = once(holder, "exit").then(() => exit.abort());
    this.#holder = holder;
    this.#pid = pid;
    this.#mount = mount;
  }

  /**
   * Each name is a folder of `directory` that has `lower`, `upper`, `work` and `merged`. The paths stay relative,
   * because a comma or a colon would end an option. Returns what `mount` complained of.
   */
  async mount(directory: string, names: readonly string[]): Promise<string> {
    const lines = names.map(
      (name) =>
        `overlay ${name}/merged overlay lowerdir=${name}/lower,upperdir=${name}/upper,workdir=${name}/work,${OPTIONS} 0 0\n`,
    );
    writeFileSync(join(directory, "fstab"), lines.join(""));
    return this.#run(directory, '"$1" --no-mtab --all --fstab fstab', []);
  }

  /** Makes live overlays forget what they have looked up, so that they show the user's later changes. */
  async refresh(directory: string, names: readonly string[]): Promise<void> {
    const script = 'mount=$1; shift; for name; do "$mount" -n -t overlay -o remount,rw overlay "$name/merged"; done';
    await this.#run(directory, script, names);
  }

  isMounted(directory: string, name: string): boolean {
    const folder = this.pathFromOutside(`${directory}/${name}`);
    return tryLstat(`${folder}/merged`)?.dev !== tryLstat(folder)?.dev;
  }

  /** Returns the path by which the executor reaches what is mounted here. */
  pathFromOutside(path: string): string {
    return `/proc/${this.#pid}/root${path}`;
  }

  async close(): Promise<void> {
    this.#holder.stdin?.end();
    await this.#exited;
  }

  async #run(directory: string, script: string, args: readonly string[]): Promise<string> {
    const [nsenter = "", ...flags] = this.entryCommand;
    const line = [...flags, "/bin/sh", "-c", `cd "$0" || exit; ${script}`, directory, this.#mount, ...args];
    const { stderr } = await execa(nsenter, line, { env: {}, extendEnv: false, stdin: "ignore", reject: false });
    return stderr;
  }
}

/**
 * bubblewrap makes the namespace, since it is the one program that AppArmor may allow to. The holder ends with its
 * input.
 */
async function startHolder(bwrap: string, users: string[]): Promise<{ holder: ChildProcess; pid: number }> {
  const flags = ["--dev-bind", "/", "/", "--die-with-parent", "--info-fd", "3"];
  const args = [...users, ...flags, "/bin/sh", "-c", "echo; read _"];
  const holder = spawn(bwrap, args, { cwd: "/", env: {}, stdio: ["pipe", "pipe", "pipe", "pipe"] });
  // If bubblewrap fails, its input breaks and it reports no process. Its stderr then says why.
  holder.stdin.on("error", () => {});
  const info = json(holder.stdio[3] as Readable).catch(() => undefined);
  const ready = once(holder.stdout, "readable").then(() => holder.stdout.read() !== null);
  const [isReady] = await Promise.all([ready, once(holder, "spawn")]);
  if (!isReady) throw new Error((await text(holder.stderr)).trim());
  holder.stderr.destroy();
  holder.stdout.destroy();
  return { holder, pid: BubblewrapInfo.parse(await info)["child-pid"] };
}
