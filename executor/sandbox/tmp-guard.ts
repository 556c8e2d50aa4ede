// Keeps commands from filling the disk through their /tmp, which lies in Qi's home beside the logs. A quota or a sized
// mount would need privileges, so this polls the free space, which is cheap, and measures a /tmp only when space is
// low.
import { statfsSync } from "node:fs";
import { execa } from "execa";
import { logIfBug } from "../base/bugs.ts";
import { LOW_DISK_BYTES, MIN_GUARDED_TMP_BYTES } from "../base/limits.ts";

/** The next poll comes before a writer at this speed, 4 GB/s, could make space low. */
const FASTEST_BYTES_PER_MS = 4_000_000;
const MIN_POLL_MS = 20;
const MAX_POLL_MS = 250;
/** While space is low, a /tmp is measured again whenever this share of the free space has gone. */
const REMEASURE_SHARE = 1 / 8;
const REMOVE_FILES_SCRIPT = `
find "$0" -type d ! -perm -700 -exec chmod u+rwx {} ";"
find "$0" -type f -size +0 -delete
`;

/** What was found when a /tmp was judged too large. */
export interface FullTmp {
  usedBytes: number;
  freeBytes: number;
}

interface GuardedCommand {
  /** Kills the command at once, since a grace period would let it write gigabytes more. */
  kill?(): Promise<unknown>;
  found?: FullTmp;
}

/** The guards of the directories in use. A Session's commands and tasks share one. */
const guards = new Map<string, TmpGuard>();

/** Runs a command. If `tmp` grows too large meanwhile, it calls `kill`, removes its files, and returns the sizes. */
export async function runWithTmpGuard<T>(
  tmp: string,
  kill: () => Promise<unknown>,
  run: () => Promise<T>,
): Promise<[T, FullTmp | undefined]> {
  const guard = guards.get(tmp) ?? new TmpGuard(tmp);
  guards.set(tmp, guard);
  const command: GuardedCommand = { kill };
  guard.commands.add(command);
  try {
    const value = await run();
    // The command may have taken the space since the last poll.
    command.kill = undefined;
    await guard.check();
    return [value, command.found];
  } finally {
    guard.commands.delete(command);
    if (guard.commands.size === 0) {
      guard.close();
      guards.delete(tmp);
    }
  }
}

/** Tells the model why its command was stopped. */
export function describeFullTmp({ usedBytes, freeBytes }: FullTmp): string {
  const toMib = (bytes: number): number => Math.round(bytes / 2 ** 20);
  const sizes = `/tmp held ${toMib(usedBytes)} MiB, and only ${toMib(freeBytes)} MiB of its disk was free`;
  return `${sizes}, so Qi stopped all that used /tmp and removed its files. Write less there`;
}

class TmpGuard {
  readonly commands = new Set<GuardedCommand>();
  readonly #tmp: string;
  #timer: NodeJS.Timeout;
  #lastCheck: Promise<void> = Promise.resolve();
  /** The directory is next measured when less than this is free. */
  #measuresBelowBytes = LOW_DISK_BYTES;
  #freeBytes = 0;

  constructor(tmp: string) {
    this.#tmp = tmp;
    this.#timer = setTimeout(() => this.#poll(), MIN_POLL_MS);
  }

  /** Concurrent calls run one after another. This never rejects. */
  check(): Promise<void> {
    this.#lastCheck = this.#lastCheck.then(() => this.#stopIfTooLarge()).catch(logIfBug);
    return this.#lastCheck;
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  async #poll(): Promise<void> {
    await this.check();
    if (this.commands.size === 0) return;
    const safeMs = (this.#freeBytes - LOW_DISK_BYTES) / FASTEST_BYTES_PER_MS;
    this.#timer = setTimeout(() => this.#poll(), Math.min(Math.max(safeMs, MIN_POLL_MS), MAX_POLL_MS));
  }

  /** A /tmp is too large if space is low and it holds more than is left, so a disk that others filled stops nothing. */
  async #stopIfTooLarge(): Promise<void> {
    this.#freeBytes = readFreeBytes(this.#tmp);
    const isDue = this.#freeBytes < this.#measuresBelowBytes;
    const nextBytes = Math.min(this.#freeBytes * (1 - REMEASURE_SHARE), LOW_DISK_BYTES);
    this.#measuresBelowBytes = isDue ? nextBytes : Math.max(this.#measuresBelowBytes, nextBytes);
    if (!isDue) return;
    const usedBytes = await measureDirectory(this.#tmp);
    const freeBytes = readFreeBytes(this.#tmp);
    if (usedBytes <= Math.max(freeBytes, MIN_GUARDED_TMP_BYTES)) return;
    for (const command of this.commands) command.found = { usedBytes, freeBytes };
    await Promise.all([...this.commands].map(({ kill }) => kill?.()));
    await removeFiles(this.#tmp);
  }
}

function readFreeBytes(path: string): number {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/** `du` fails if a file vanishes under it, and still prints the sum. */
async function measureDirectory(path: string): Promise<number> {
  const { stdout } = await execa("du", ["-skx", path], { reject: false, stderr: "ignore" });
  return (Number.parseInt(stdout ?? "", 10) || 0) * 1024;
}

/** Directories and empty files stay, because they may be the mount points of a sandbox that is still in use. */
async function removeFiles(directory: string): Promise<void> {
  await execa("sh", ["-c", REMOVE_FILES_SCRIPT, directory], { reject: false, stdio: "ignore" });
}
