// What the two recorders have in common. The write barrier and the file tools tell one of them of each change before it
// happens. Where there is no barrier, the other scans all files before and after each command.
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

/** A file whose last change is this recent may change again without its times moving. */
const CLOCK_TICK_MS = 20;
const COARSE_CLOCK_TICK_MS = 2000;
/** New files are read again when the Run ends, so only a few are kept at once, in case the user edits them. */
const MAX_NEW_FILES = 200;
const MAX_NEW_FILE_BYTES: number = 256 * 1024;

export function hasJustChanged({ ctimeMs, ctimeNs }: { ctimeMs: bigint; ctimeNs: bigint }): boolean {
  const tickMs = ctimeNs % 10_000_000n === 0n ? COARSE_CLOCK_TICK_MS : CLOCK_TICK_MS;
  return Date.now() - Number(ctimeMs) < tickMs;
}

/**
 * Keeps the content that one batch of changes left, where a diff or a merge may need it. Other files are known by size
 * and time.
 */
export class ResultKeeper {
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
      // The change has happened and its original is kept, so it is recorded without its result.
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
