import { TASK_LOG_BYTES } from "../../base/limits.ts";

/** Keeps the latest part of a task's output. A position counts bytes from the task's start. */
export class TaskLog {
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

  /** `dropped` counts what came after the position, and is no longer kept. */
  since(position: number): { bytes: Buffer; dropped: number } {
    const count = Math.min(this.end - position, this.#length, TASK_LOG_BYTES);
    return { bytes: this.#buffer.subarray(this.#length - count, this.#length), dropped: this.end - position - count };
  }
}
