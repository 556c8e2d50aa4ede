// An append-only JSON Lines file. An append survives a crash of the executor at once, and a power cut after `sync`.
import { closeSync, fdatasyncSync, fstatSync, openSync, readSync, writeFileSync } from "node:fs";
import { Refusal } from "../../../proto/sys/errors.ts";

const FORMAT = 1;

export class JsonLinesLog<Line> {
  readonly #descriptor: number;
  #unsynced = false;
  /** A crash or a full disk may have truncated the last line, so the next append must start with a newline. */
  #mayBeTruncated = true;

  constructor(path: string) {
    this.#descriptor = openSync(path, "a", 0o600);
    if (this.length === 0) writeFileSync(this.#descriptor, `{"format":${FORMAT}}`);
  }

  get length(): number {
    return fstatSync(this.#descriptor).size;
  }

  append(lines: readonly Line[]): void {
    if (lines.length === 0) return;
    const text = (this.#mayBeTruncated ? "\n" : "") + lines.map((line) => `${JSON.stringify(line)}\n`).join("");
    this.#unsynced = true;
    this.#mayBeTruncated = true;
    writeFileSync(this.#descriptor, text);
    this.#mayBeTruncated = false;
  }

  sync(): void {
    if (this.#unsynced) fdatasyncSync(this.#descriptor);
    this.#unsynced = false;
  }

  close(): void {
    closeSync(this.#descriptor);
  }
}

/** Reads the complete lines between two offsets, and returns the offset after them. Truncated lines are skipped. */
export function readLog<Line>(path: string, start = 0, end?: number): { lines: Line[]; end: number } {
  const bytes = readRange(path, start, end);
  const length = bytes.lastIndexOf("\n") + 1;
  const lines: Line[] = [];
  for (let offset = 0; offset < length; ) {
    const next = bytes.indexOf("\n", offset) + 1;
    const line = parseLine(bytes.toString("utf8", offset, next));
    if (line?.format > FORMAT) {
      throw new Refusal(`${path} has format ${line.format}, and this Qi reads up to ${FORMAT}. Upgrade Qi.`);
    }
    if (line && !line.format) lines.push(line);
    offset = next;
  }
  return { lines, end: start + length };
}

function readRange(path: string, start: number, end: number | undefined): Buffer {
  const descriptor = openSync(path, "r");
  try {
    const bytes = Buffer.allocUnsafe(Math.max((end ?? fstatSync(descriptor).size) - start, 0));
    return bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, start));
  } finally {
    closeSync(descriptor);
  }
}

function parseLine(text: string): ReturnType<typeof JSON.parse> {
  try {
    return JSON.parse(text);
  } catch {
    // A crash truncated the line.
    return undefined;
  }
}
