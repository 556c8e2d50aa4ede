// What the two recorders have in common. WriteRecorder is notified before each change, by the write barrier or a file
// tool. ScanRecorder is the fallback without a barrier, and scans all files before and after each command.
import { logIfBug } from "../../base/bugs.ts";
import { MAX_MERGED_BYTES } from "../../base/limits.ts";
import { isGenerated } from "../../files/generated-directories.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { gitFileOf } from "../git-files.ts";
import { hashAll } from "../store/contents.ts";
import type { Recording } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";

export interface Recorder {
  /** From here on, changes go to this recording. */
  use(workspace: Workspace, recording: Recording): void;
  /** Records all that has changed so far, durably. `background` says that a task or a server may still be writing. */
  settle(background: boolean): void;
  close(): void;
}

/** The timestamp granularity of file systems. A file can change twice within one tick and keep the same timestamps. */
const CLOCK_TICK_MS = 20;
const COARSE_CLOCK_TICK_MS = 2000;
/**
 * New files are stored when the Run ends. A few small ones are stored right away, in case the user edits them first.
 */
const MAX_NEW_FILES = 200;
const MAX_NEW_FILE_BYTES: number = 256 * 1024;

/** True if the ctime is too recent to detect a further change. A ctime in whole 10 ms indicates a coarse clock. */
export function changedWithinClockTick({ ctimeMs, ctimeNs }: { ctimeMs: bigint; ctimeNs: bigint }): boolean {
  const tickMs = ctimeNs % 10_000_000n === 0n ? COARSE_CLOCK_TICK_MS : CLOCK_TICK_MS;
  return Date.now() - Number(ctimeMs) < tickMs;
}

/**
 * Stores the new content of the files in one batch of changes, if a diff or a merge may need it. For other files, only
 * the size and mtime are recorded.
 */
export class NewContentKeeper {
  readonly #workspace: Workspace;
  readonly #recording: Recording;
  #newFiles = 0;

  constructor(workspace: Workspace, recording: Recording) {
    this.#workspace = workspace;
    this.#recording = recording;
  }

  keep(path: string, before: Entry | undefined, after: Entry): Entry {
    if (kindOf(after) !== "file") return after;
    try {
      if (this.#isWanted(path, before, after)) return this.#recording.copy(path, after);
      const looksUnchanged = before?.hash && before.size === after.size && before.mtime === after.mtime;
      return looksUnchanged ? { ...after, hash: hashAll(this.#workspace.tree.open(path)) } : after;
    } catch (error) {
      // The change has happened and the old content is backed up, so it is still recorded, without the new content.
      logIfBug(error);
      return after;
    }
  }

  #isWanted(path: string, before: Entry | undefined, after: Entry): boolean {
    const role = gitFileOf(path)?.role;
    if (role) return role !== "object";
    if (isGenerated(path)) return false;
    if (before) return after.size <= MAX_MERGED_BYTES;
    this.#newFiles += 1;
    return after.size <= MAX_NEW_FILE_BYTES && this.#newFiles <= MAX_NEW_FILES;
  }
}
