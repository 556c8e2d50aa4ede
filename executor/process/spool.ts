import { closeSync, existsSync, openSync, readFileSync, writeSync } from "node:fs";
import { logIfBug } from "../base/bugs.ts";
import { INLINE_OUTPUT_CHARS, OUTPUT_HEAD_CHARS, OUTPUT_TAIL_CHARS } from "../base/limits.ts";
import { toPrintable } from "./output.ts";

const SPOOL_EVERY_MS = 20;

/**
 * Saves the head and the tail of a running command's output to disk, so that the user can see what it did if the
 * executor crashes. A Session runs one effect at a time, so its commands share one file; each background task has its
 * own. The file's first line is the id of the Action or task.
 */
export class OutputSpool {
  readonly #path: string;
  #text: string;
  #descriptor: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(path: string, action: string) {
    this.#path = path;
    this.#text = `${action}\n`;
  }

  add(chunk: Buffer): void {
    const room = Math.max(OUTPUT_HEAD_CHARS - this.#text.length, 0);
    const forHead = chunk.toString("latin1", 0, room);
    const forTail = chunk.toString("latin1", Math.max(room, chunk.length - INLINE_OUTPUT_CHARS));
    this.#text += forHead + forTail;
    if (this.#text.length > INLINE_OUTPUT_CHARS) {
      this.#text = `${this.#text.slice(0, OUTPUT_HEAD_CHARS)}\n[...]\n${this.#text.slice(-OUTPUT_TAIL_CHARS)}`;
    }
    // Writes are throttled, and most commands finish before the first one.
    this.#timer ??= setTimeout(() => this.#write(), SPOOL_EVERY_MS);
  }

  flush(): void {
    if (!this.#timer) return;
    clearTimeout(this.#timer);
    this.#write();
  }

  close(): void {
    clearTimeout(this.#timer);
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }

  #write(): void {
    this.#timer = undefined;
    try {
      this.#descriptor ??= openSync(this.#path, "w", 0o600);
      writeSync(this.#descriptor, this.#text, 0, "latin1");
    } catch (error) {
      // The spool is best-effort, so a failed write must not fail the command.
      logIfBug(error);
    }
  }
}

/** Returns the spooled output, or an empty string if the file is missing or belongs to another Action. */
export function readSpool(path: string, action: string): string {
  const text = existsSync(path) ? readFileSync(path, "utf8") : "";
  return text.startsWith(`${action}\n`) ? toPrintable(text.slice(action.length + 1)) : "";
}
