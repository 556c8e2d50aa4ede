import { MAX_READ_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";

const NEWLINE = 10;

/** Extracts a range of lines from a stream of bytes, and counts the total number of lines. */
export class LineRange {
  readonly #first: number;
  readonly #end: number;
  readonly #pieces: Buffer[] = [];
  #bytes = 0;
  #newlines = 0;
  #hasUnterminatedLine = false;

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
      this.#hasUnterminatedLine = newline < 0;
      if (newline >= 0) this.#newlines += 1;
      start = end;
    }
  }

  /**
   * Returns the lines that fit in one result. Unless that is the whole text, a note gives the range and the next
   * offset.
   */
  text(ifEmpty: string): string {
    const total = this.#newlines + Number(this.#hasUnterminatedLine);
    if (total === 0) return ifEmpty;
    if (this.#first > total) throw new ToolFailure("OFFSET_PAST_END", `There are only ${total} lines.`);
    const all = Buffer.concat(this.#pieces);
    const wholeLineBytes = all.length <= MAX_READ_BYTES ? all.length : all.lastIndexOf(NEWLINE, MAX_READ_BYTES - 1) + 1;
    const text = all.toString("utf8", 0, wholeLineBytes || MAX_READ_BYTES);
    const last = this.#first + text.replace(/\n$/, "").split("\n").length - 1;
    if (wholeLineBytes > 0 && this.#first === 1 && last === total) return text;
    const cut = wholeLineBytes > 0 ? "" : `, cut at ${MAX_READ_BYTES} bytes`;
    const more = last < total ? `; continue with offset=${last + 1}` : "";
    return `${text}\n[lines ${this.#first}-${last} of ${total}${cut}${more}]`;
  }
}
