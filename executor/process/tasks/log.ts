import { TASK_LOG_BYTES } from "../../base/limits.ts";

/** Keeps the tail of a background task's output. A position is a byte offset into everything that it has printed. */
export class TaskLog {
  /** The position after the last byte. */
  end = 0;
  #buffer: Buffer = Buffer.of();
  #length = 0;

  add(chunk: Buffer): void {
    const latest = chunk.subarray(-TASK_LOG_BYTES);
    if (this.#length + latest.length > this.#buffer.length) {
      const kept = this.since(0).bytes;
      this.#buffer = Buffer.concat([kept], 2 * (kept.length + latest.length));
      this.#length = kept.length;
    }
    this.#length += latest.copy(this.#buffer, this.#length);
    this.end += chunk.length;
  }

  /** Returns the output after `position`. `dropped` is how many of those bytes have already been discarded. */
  since(position: number): { bytes: Buffer; dropped: number } {
    const count = Math.min(this.end - position, this.#length, TASK_LOG_BYTES);
    return { bytes: this.#buffer.subarray(this.#length - count, this.#length), dropped: this.end - position - count };
  }
}
