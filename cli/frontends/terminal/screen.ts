// The terminal: finished lines go once into its own scrollback, and a frame below them is redrawn in place.
// Ink lays the frame out but does not write it, because Ink answers a small window by clearing the
// scrollback and printing all of it again.
import type { ReadStream, WriteStream } from "node:tty";

export interface Frame {
  lines: string[];
  /** Of each line, in cells. */
  widths: number[];
  /** Absent where there is nothing to type. */
  cursor?: { row: number; column: number };
}

export interface Size {
  columns: number;
  rows: number;
}

const CSI = "\x1b[";
const EMPTY: Frame = { lines: [], widths: [] };

export class Screen {
  readonly input: ReadStream;
  readonly output: WriteStream;
  #frame: Frame = EMPTY;
  #drawn = "";
  #held = false;

  constructor(input: ReadStream, output: WriteStream) {
    this.input = input;
    this.output = output;
    process.on("exit", () => this.release());
  }

  get size(): Size {
    return { columns: this.output.columns || 80, rows: this.output.rows || 24 };
  }

  get held(): boolean {
    return this.#held;
  }

  take(): void {
    this.#held = true;
    this.input.setRawMode(true).resume();
    this.output.write(`${CSI}?2004h`);
  }

  /** Leaves the terminal as it was found, with the finished lines and no frame. */
  release(): void {
    if (!this.#held) return;
    this.#held = false;
    this.output.write(`${this.#erasure()}${CSI}?2004l${CSI}0m${CSI}?25h`);
    this.#frame = EMPTY;
    this.#drawn = "";
    this.input.setRawMode(false).pause();
  }

  paint(finished: readonly string[], { lines, widths, cursor }: Frame): void {
    const { row, column } = cursor ?? { row: 0, column: 0 };
    const place = `${up(lines.length - 1 - row)}${CSI}${column + 1}G`;
    // With wrapping off, a frame for a window that has just shrunk still takes one row a line.
    const drawn = `${CSI}?7l${lines.join("\r\n")}${CSI}?7h${place}${cursor ? `${CSI}?25h` : ""}`;
    if (finished.length === 0 && drawn === this.#drawn) return;
    const above = finished.map((line) => `${line}\r\n`).join("");
    this.output.write(`${CSI}?2026h${CSI}?25l${this.#erasure()}${above}${drawn}${CSI}?2026l`);
    this.#frame = { lines, cursor, widths: widths.map((width) => Math.min(width, this.size.columns)) };
    this.#drawn = drawn;
  }

  signal(sequence: string): void {
    this.output.write(sequence);
  }

  /** Goes to the frame's top, over the rows that a narrower window has wrapped its lines into, and erases it. */
  #erasure(): string {
    const { widths, cursor: { row, column } = { row: 0, column: 0 } } = this.#frame;
    // What was typed before the client had the terminal has been echoed here, and is about to be read.
    if (widths.length === 0) return `\r${CSI}2K`;
    const { columns } = this.size;
    const above = widths.slice(0, row).reduce((sum, width) => sum + (Math.ceil(width / columns) || 1), 0);
    const within = Math.floor(Math.min(column, Math.max((widths[row] ?? 0) - 1, 0)) / columns);
    // Erasing from the very corner would make tmux save the screen to its history.
    return `${up(above + within)}${CSI}2K${CSI}2G${CSI}J\r`;
  }
}

function up(rows: number): string {
  return rows > 0 ? `${CSI}${rows}A` : "";
}
