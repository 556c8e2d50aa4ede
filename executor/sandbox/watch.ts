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
import { messageOf } from "../../proto/sys/errors.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { ToolFailure } from "../base/results.ts";
import { ancestors, look } from "../files/places.ts";

export interface Watched {
  source: string;
  /** Where it led, if it was a link. */
  link?: string;
}

/** What was put back, and the name in `aside` of what stood there. */
export interface Reverted {
  source: string;
  kept?: string;
}

const NOTE = "watched.v1";
const [ENTER, WRITE] = [0o100, 0o200];

/** `own` is the sandbox's directory, and `aside` where to move what a command left. */
export async function watching<T>(
  watched: Watched[],
  own: string,
  aside: string,
  command: () => Promise<T>,
): Promise<[T, Reverted[]]> {
  // After a crash much time may pass, in which a person could make a .qi of their own.
  const urgent = watched.filter(({ source }) => basename(source) !== ".qi");
  if (urgent.length > 0) note(own, JSON.stringify({ watched: urgent, aside }));
  const value = await command();
  const reverted = await revert(watched, aside);
  if (urgent.length > 0) note(own, "");
  return [value, reverted];
}

/** The note is the file's first line. Making and removing a file for each command would cost most of a millisecond. */
function note(own: string, line: string): void {
  const descriptor = openSync(join(own, NOTE), constants.O_WRONLY | constants.O_CREAT);
  try {
    writeFileSync(descriptor, `${line}\n`);
  } finally {
    closeSync(descriptor);
  }
}

export async function finishWatch(own: string): Promise<void> {
  try {
    const [line] = existsSync(join(own, NOTE)) ? readFileSync(join(own, NOTE), "utf8").split("\n") : [];
    if (!line) return;
    const { watched, aside } = JSON.parse(line);
    for (const { source } of await revert(watched, aside)) log("info", "put back a protected path", { source });
  } catch (error) {
    log("error", messageOf(error));
  }
}

/** It may be the user who has just made one of these, so it is moved and not deleted. */
async function revert(watched: readonly Watched[], aside: string): Promise<Reverted[]> {
  const reverted: Reverted[] = [];
  // A command may have locked the way to what it made.
  for (const directory of new Set(watched.flatMap(({ source }) => ancestors(source)))) unlock(directory, ENTER);
  for (const { source, link } of watched) {
    const stats = look(source);
    if (link ? stats?.isSymbolicLink() && readlinkSync(source) === link : !stats) continue;
    const kept = stats && `${basename(source)}-${randomBytes(4).toString("hex")}`;
    unlock(dirname(source), WRITE);
    if (kept) await execa("mv", [source, join(aside, kept)]).catch(() => removeTree(source));
    if (look(source))
      throw new ToolFailure(
        "PROTECTED_PATH_CHANGED",
        `The command made ${source}, and Qi cannot remove it. Tell the user to.`,
      );
    if (link) symlinkSync(link, source);
    reverted.push({ source, kept });
  }
  return reverted;
}

function unlock(directory: string, right: number): void {
  const stats = look(directory);
  if (stats?.isDirectory() && stats.uid === process.getuid?.() && !(stats.mode & right))
    chmodSync(directory, stats.mode | right);
}
