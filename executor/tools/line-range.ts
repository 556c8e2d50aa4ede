import { MAX_READ_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";

const NEWLINE = 10;

/** Picks a range of lines out of a stream of bytes, and counts them all. */
export class LineRange {
  readonly #first: number;
  readonly #end: number;
  readonly #pieces: Buffer[] = [];
  #bytes = 0;
  #newlines = 0;
  #openLine = false;

  constructor(first: number, count: number) {
    this.#first = first;
    this.#end = first + count;
  }

  add(chunk: Buffer): void {
    for (let start = 0; start < chunk.length; ) {
      const newline = chunk.indexOf(NEWLINE, start);
      const end = newline < 0 ? chunk.length : newline + 1;
      const line = this.#newlines + 1;
      if (line >= this.#first && line < this.#end && this.#bytes <= MAX_READ_BYTES) {
        this.#pieces.push(chunk.subarray(start, end));
        this.#bytes += end - start;
      }
      this.#openLine = newline < 0;
      if (newline >= 0) this.#newlines += 1;
      start = end;
    }
  }

  /** Returns the lines that fit in one result, with a note on how to go on unless that is the whole text. */
  text(ifEmpty: string): string {
    const total = this.#newlines + Number(this.#openLine);
    if (total === 0) return ifEmpty;
    if (this.#first > total) throw new ToolFailure("OFFSET_PAST_END", `There are only ${total} lines.`);
    const all = Buffer.concat(this.#pieces);
    const wholeLines = all.length <= MAX_READ_BYTES ? all.length : all.lastIndexOf(NEWLINE, MAX_READ_BYTES - 1) + 1;
    const text = all.toString("utf8", 0, wholeLines || MAX_READ_BYTES);
    const last = this.#first + text.replace(/\n$/, "").split("\n").length - 1;
    if (wholeLines > 0 && this.#first === 1 && last === total) return text;
    const cut = wholeLines > 0 ? "" : `, cut at ${MAX_READ_BYTES} bytes`;
    const more = last < total ? `; continue with offset=${last + 1}` : "";
    return `${text}\n[lines ${this.#first}-${last} of ${total}${cut}${more}]`;
  }
}
