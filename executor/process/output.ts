import { closeSync, existsSync, openSync, readFileSync, writeSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import { maskText } from "../../proto/domain/secrets.ts";
import type { Fingerprint, Result } from "../../proto/gen/qi/v1/types.ts";
import { ARTIFACT_SCHEME } from "../base/artifacts.ts";
import { ARTIFACT_HEAD_BYTES, ARTIFACT_TAIL_BYTES, OUTPUT_HEAD_CHARS, OUTPUT_TAIL_CHARS } from "../base/limits.ts";
import type { Context } from "../tools/tool.ts";

const INLINE_CHARS: number = OUTPUT_HEAD_CHARS + OUTPUT_TAIL_CHARS;
const CAPACITY_BYTES: number = ARTIFACT_HEAD_BYTES + 2 * ARTIFACT_TAIL_BYTES;
/** Fewer equal lines than this are left as they are. */
const MIN_FOLDED_LINES = 4;
const SPOOL_EVERY_MS = 20;

/** Masks known secrets in a stream before anything cuts, stores or shows it. */
export class Masker {
  readonly #secrets: readonly Fingerprint[];
  readonly #longest: number;
  readonly #prefixChars: number;
  /** The secrets' prefixes, and every start of one. */
  readonly #starts: Set<string>;
  readonly #pass: (chunk: Buffer) => void;
  /** The end of the output so far, where that may be the start of a key. */
  #held = "";
  #count = 0;

  constructor(secrets: readonly Fingerprint[], pass: (chunk: Buffer) => void) {
    this.#secrets = secrets;
    this.#longest = Math.max(0, ...secrets.map(({ length }) => length));
    this.#prefixChars = secrets[0]?.prefix.length ?? 0;
    this.#starts = new Set(secrets.flatMap(({ prefix }) => [...prefix].map((_, end) => prefix.slice(0, end + 1))));
    this.#pass = pass;
  }

  readonly add = (chunk: Buffer): void => {
    if (this.#longest === 0) this.#pass(chunk);
    else this.#release(this.#held + chunk.toString("latin1"), this.#longest - 1);
  };

  /** How many times it has masked. */
  get count(): number {
    return this.#count;
  }

  finish(): number {
    this.#release(this.#held, 0);
    return this.#count;
  }

  #release(raw: string, doubtful: number): void {
    const { text, count } = maskText(raw, this.#secrets);
    const opensKey = (at: number): boolean => this.#starts.has(text.slice(at, at + this.#prefixChars));
    let end = Math.max(text.length - doubtful, text.lastIndexOf("\n") + 1);
    while (end < text.length && !opensKey(end)) end += 1;
    this.#count += count;
    this.#held = text.slice(end);
    if (end > 0) this.#pass(Buffer.from(text.slice(0, end), "latin1"));
  }
}

type Captured = Pick<Result, "output" | "artifact" | "masked">;

/** Keeps the start and the end of a command's output, in bounded memory however much comes. */
export class Capture {
  #buffer: Buffer = Buffer.allocUnsafe(4096);
  #length = 0;
  #total = 0;

  add(chunk: Buffer): void {
    this.#total += chunk.length;
    for (let offset = 0; offset < chunk.length; ) {
      if (this.#length === this.#buffer.length) this.#makeRoom();
      const copied = chunk.copy(this.#buffer, this.#length, offset);
      this.#length += copied;
      offset += copied;
    }
  }

  /** What the model sees, and the artifact with the rest if that is not all. */
  async finish({ artifacts, secrets }: Pick<Context, "artifacts" | "secrets">): Promise<Captured> {
    const kept = this.#kept();
    const { text: whole, count: masked } = await secrets.mask(kept.toString());
    const text = printable(whole);
    if (this.#total <= INLINE_CHARS) return { output: text, artifact: "", masked };
    const artifact = ARTIFACT_SCHEME + artifacts.putMasked(masked > 0 ? Buffer.from(whole) : kept);
    const output = `${headAndTail(fold(text))}\n[${this.#total} bytes in all; read or grep ${artifact}]`;
    return { output, artifact, masked };
  }

  #makeRoom(): void {
    if (this.#length < CAPACITY_BYTES) {
      this.#buffer = Buffer.concat([this.#buffer], Math.min(this.#length * 4, CAPACITY_BYTES));
    } else {
      this.#buffer.copyWithin(ARTIFACT_HEAD_BYTES, this.#length - ARTIFACT_TAIL_BYTES);
      this.#length = ARTIFACT_HEAD_BYTES + ARTIFACT_TAIL_BYTES;
    }
  }

  #kept(): Buffer {
    const dropped = this.#total - ARTIFACT_HEAD_BYTES - ARTIFACT_TAIL_BYTES;
    if (dropped <= 0) return this.#buffer.subarray(0, this.#length);
    return Buffer.concat([
      this.#buffer.subarray(0, ARTIFACT_HEAD_BYTES),
      Buffer.from(`\n[${dropped} bytes omitted, and not kept]\n`),
      this.#buffer.subarray(this.#length - ARTIFACT_TAIL_BYTES, this.#length),
    ]);
  }
}

/**
 * The start and the latest of a running command's output, on disk, for the person who has to say
 * what it did if the executor dies. A Session runs one effect at a time, so one file does for all but tasks.
 */
export class Spool {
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
    const text =
      this.#text +
      chunk.toString("latin1", 0, room) +
      chunk.toString("latin1", Math.max(room, chunk.length - INLINE_CHARS));
    this.#text =
      text.length > INLINE_CHARS
        ? `${text.slice(0, OUTPUT_HEAD_CHARS)}\n[...]\n${text.slice(-OUTPUT_TAIL_CHARS)}`
        : text;
    // Most commands are over before the first write.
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
    } catch {
      // The command matters more than this copy of its output.
    }
  }
}

export function readSpool(path: string, action: string): string {
  const text = existsSync(path) ? readFileSync(path, "utf8") : "";
  return text.startsWith(`${action}\n`) ? printable(text.slice(action.length + 1)) : "";
}

/** As a terminal would leave it: no colours, and a progress bar in its last state. */
export function printable(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\0+/g, (run) => (run.length > 1 ? `[${run.length} NUL bytes]` : "␀"))
    .split("\n")
    .map((line) => (line.includes("\r") ? (line.split("\r").findLast(Boolean) ?? "") : line))
    .join("\n")
    .trimEnd();
}

function fold(text: string): string {
  const lines = text.split("\n");
  const folded: string[] = [];
  for (let start = 0, end = 0; start < lines.length; start = end) {
    while (lines[end] === lines[start]) end += 1;
    if (end - start < MIN_FOLDED_LINES) folded.push(...lines.slice(start, end));
    else folded.push(lines[start] ?? "", `[the line above repeats ${end - start - 1} more times]`);
  }
  return folded.join("\n");
}

function headAndTail(text: string): string {
  if (text.length <= INLINE_CHARS) return text;
  // Cuts fall between lines, unless that would give up more than half of what is allowed.
  const lineEnd = text.lastIndexOf("\n", OUTPUT_HEAD_CHARS);
  const headEnd = lineEnd > OUTPUT_HEAD_CHARS / 2 ? lineEnd : OUTPUT_HEAD_CHARS;
  const earliest = text.length - OUTPUT_TAIL_CHARS;
  const lineStart = text.indexOf("\n", earliest) + 1;
  const tailStart = lineStart > 0 && lineStart - earliest < OUTPUT_TAIL_CHARS / 2 ? lineStart : earliest;
  const omitted = Buffer.byteLength(text.slice(headEnd, tailStart));
  return `${text.slice(0, headEnd)}\n[${omitted} bytes omitted]\n${text.slice(tailStart)}`.toWellFormed();
}
