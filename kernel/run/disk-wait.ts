// A Run's wait for room on the disk of Qi's home. It is the one wait that is not in the log, which cannot be written.
import { statfsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { refusal } from "../../proto/domain/problems/index.ts";
import { isDiskFull } from "../../proto/rpc/errors.ts";
import { AwakeTimeout } from "../../proto/sys/awake-timer.ts";

const RETRY_MS = 500;
/** With less room than this, an Action would be refused for want of a backup for undo, or could lose its output. */
const MIN_FREE_BYTES: number = 1024 * 1024;

interface DiskWaitOwner {
  maxWaitMs(): number;
  /** The disk has been found full, for the first time or again. */
  onFull(): void;
  onRoom(): void;
  onTooLong(): void;
}

/** Throws an error that `isDiskFull` knows. */
export function requireRoom(directory: string): void {
  const { blocks, bavail, bsize } = statfsSync(directory);
  // Some network and FUSE file systems report no size at all.
  if (blocks > 0 && bavail * bsize < MIN_FREE_BYTES) throw refusal("diskIsFull");
}

export class DiskWait {
  readonly #owner: DiskWaitOwner;
  #limit: AwakeTimeout | undefined;
  /** An attempt that has not failed by the time this fires has found room, however long it goes on. */
  #endTimer: NodeJS.Timeout | undefined;

  constructor(owner: DiskWaitOwner) {
    this.#owner = owner;
  }

  get isWaiting(): boolean {
    return this.#limit !== undefined;
  }

  /** Repeats the attempt for as long as it fails for want of room. It must be safe to repeat after such a failure. */
  async retry<T>(attempt: () => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (!isDiskFull(error)) throw error;
      }
      this.#limit ??= new AwakeTimeout(this.#owner.onTooLong, this.#owner.maxWaitMs());
      clearTimeout(this.#endTimer);
      this.#endTimer = setTimeout(() => this.end(), 3 * RETRY_MS);
      this.#owner.onFull();
      await sleep(RETRY_MS, undefined, { signal });
    }
  }

  end(): void {
    if (!this.#limit) return;
    this.#limit.clear();
    this.#limit = undefined;
    this.#owner.onRoom();
  }
}
