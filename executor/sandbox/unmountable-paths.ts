// Protected paths that no mount can protect, because they are absent or are links. They are checked
// when a command ends, or at the next start if the executor did not live to see that.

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
  /** Where the path led, if it was a link. */
  link?: string;
}

export interface RevertedPath {
  source: string;
  /** The name in the `aside` directory of what the command had put at that path. */
  movedTo?: string;
}

const NOTE = "watched.v1";
const ENTER = 0o100;
const WRITE = 0o200;

/** Runs a command, and then puts the paths back as they were. `aside` is where to move what the command left. */
export async function runAndRevert<T>(
  watched: UnmountablePath[],
  scratch: string,
  aside: string,
  command: () => Promise<T>,
): Promise<[T, RevertedPath[]]> {
  // After a crash much time may pass, in which a person could make a .qi of their own.
  const urgent = watched.filter(({ source }) => basename(source) !== ".qi");
  if (urgent.length > 0) writeNote(scratch, JSON.stringify({ watched: urgent, aside }));
  const value = await command();
  const reverted = await revert(watched, aside);
  if (urgent.length > 0) writeNote(scratch, "");
  return [value, reverted];
}

/**
 * Notes the paths on disk, in case the executor dies. The note is the file's first line, because making and removing a
 * file for each command would cost most of a millisecond.
 */
function writeNote(scratch: string, line: string): void {
  const descriptor = openSync(join(scratch, NOTE), constants.O_WRONLY | constants.O_CREAT);
  try {
    writeFileSync(descriptor, `${line}\n`);
  } finally {
    closeSync(descriptor);
  }
}

export async function revertAfterCrash(scratch: string): Promise<void> {
  try {
    const [line] = existsSync(join(scratch, NOTE)) ? readFileSync(join(scratch, NOTE), "utf8").split("\n") : [];
    if (!line) return;
    const { watched, aside } = JSON.parse(line);
    for (const { source } of await revert(watched, aside)) log("info", "put back a protected path", { source });
  } catch (error) {
    logFailure("Protected paths could not be put back", error);
  }
}

/** It may be the user who has just made one of these paths, so what is there is moved and not deleted. */
async function revert(watched: readonly UnmountablePath[], aside: string): Promise<RevertedPath[]> {
  const reverted: RevertedPath[] = [];
  // A command may have locked the way to what it made.
  for (const directory of new Set(watched.flatMap(({ source }) => listAncestors(source)))) unlock(directory, ENTER);
  for (const { source, link } of watched) {
    const stats = tryLstat(source);
    const isUnchanged = link ? stats?.isSymbolicLink() && readlinkSync(source) === link : !stats;
    if (isUnchanged) continue;
    const movedTo = stats && `${basename(source)}-${randomBytes(4).toString("hex")}`;
    unlock(dirname(source), WRITE);
    if (movedTo) await execa("mv", [source, join(aside, movedTo)]).catch(() => removeTree(source));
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

function unlock(directory: string, right: number): void {
  const stats = tryLstat(directory);
  if (stats?.isDirectory() && stats.uid === process.getuid?.() && !(stats.mode & right)) {
    chmodSync(directory, stats.mode | right);
  }
}
