// Guards the paths that commands may not change, such as .git/hooks, where they cannot be mounted read-only because
// they are missing or are symlinks. Changes to them are reverted when a command ends, or at the next start if the
// executor crashed first.

import { randomBytes } from "node:crypto";
import {
  chmodSync,
  closeSync,
  constants,
  existsSync,
  openSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { execa } from "execa";
import { log } from "../../proto/rpc/log.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { logFailure } from "../base/bugs.ts";
import { ToolFailure } from "../base/results.ts";
import { listAncestors, tryLstat } from "../files/path-info.ts";

export interface UnmountablePath {
  source: string;
  /** The symlink's original destination. It is absent if the path did not exist. */
  link?: string;
}

export interface RevertedPath {
  source: string;
  /** If the command left something at that path, its new name in the quarantine directory. */
  movedTo?: string;
}

const RECOVERY_FILE = "watched.v1";
const OWNER_SEARCH = 0o100;
const OWNER_WRITE = 0o200;

/** Runs a command, and then reverts the paths. Anything that the command left at them is moved to `quarantine`. */
export async function runAndRevert<T>(
  watched: UnmountablePath[],
  scratch: string,
  quarantine: string,
  command: () => Promise<T>,
): Promise<[T, RevertedPath[]]> {
  // .qi is not reverted after a crash, since the user may create their own before the executor next starts.
  const recoverable = watched.filter(({ source }) => basename(source) !== ".qi");
  if (recoverable.length > 0) writeRecoveryFile(scratch, JSON.stringify({ watched: recoverable, aside: quarantine }));
  const value = await command();
  const reverted = await revert(watched, quarantine);
  if (recoverable.length > 0) writeRecoveryFile(scratch, "");
  return [value, reverted];
}

/**
 * Saves the paths for `revertAfterCrash`. The file is overwritten in place and only its first line counts, because
 * creating and deleting a file for each command would cost almost a millisecond.
 */
function writeRecoveryFile(scratch: string, line: string): void {
  const descriptor = openSync(join(scratch, RECOVERY_FILE), constants.O_WRONLY | constants.O_CREAT);
  try {
    writeFileSync(descriptor, `${line}\n`);
  } finally {
    closeSync(descriptor);
  }
}

export async function revertAfterCrash(scratch: string): Promise<void> {
  try {
    const [line] = existsSync(join(scratch, RECOVERY_FILE))
      ? readFileSync(join(scratch, RECOVERY_FILE), "utf8").split("\n")
      : [];
    if (!line) return;
    const { watched, aside: quarantine } = JSON.parse(line);
    for (const { source } of await revert(watched, quarantine)) log("info", "put back a protected path", { source });
  } catch (error) {
    logFailure("Protected paths could not be put back", error);
  }
}

/** Unexpected files are moved and not deleted, since the user may have just created them. */
async function revert(watched: readonly UnmountablePath[], quarantine: string): Promise<RevertedPath[]> {
  const reverted: RevertedPath[] = [];
  // A command may have removed the search permission from a parent directory, to hide what it created.
  for (const directory of new Set(watched.flatMap(({ source }) => listAncestors(source)))) {
    addPermission(directory, OWNER_SEARCH);
  }
  for (const { source, link } of watched) {
    const stats = tryLstat(source);
    const isUnchanged = link ? stats?.isSymbolicLink() && readlinkSync(source) === link : !stats;
    if (isUnchanged) continue;
    const movedTo = stats && `${basename(source)}-${randomBytes(4).toString("hex")}`;
    addPermission(dirname(source), OWNER_WRITE);
    if (movedTo) await execa("mv", [source, join(quarantine, movedTo)]).catch(() => removeTree(source));
    if (tryLstat(source)) {
      throw new ToolFailure(
        "PROTECTED_PATH_CHANGED",
        `The command made ${source}, and Qi cannot remove it. Tell the user to.`,
      );
    }
    if (link) symlinkSync(link, source);
    reverted.push({ source, movedTo });
  }
  return reverted;
}

function addPermission(directory: string, permission: number): void {
  const stats = tryLstat(directory);
  if (stats?.isDirectory() && stats.uid === process.getuid?.() && !(stats.mode & permission)) {
    chmodSync(directory, stats.mode | permission);
  }
}
