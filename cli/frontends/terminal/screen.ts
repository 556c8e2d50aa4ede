// Writes to the terminal. Finished lines are written once to the scrollback, and the "frame" below them is redrawn in
// place. Ink lays the frame out but does not write it, because when a frame outgrows the window Ink clears and reprints
// the whole scrollback.
import type { ReadStream, WriteStream } from "node:tty";

export interface FramePart {
  lines: string[];
  /** Undefined when there is no text input, in which case the cursor is hidden. */
  cursor?: { row: number; column: number };
}

export interface Frame extends FramePart {
  /** The width of each line, in cells. */
  widths: number[];
}

export interface Size {
  columns: number;
  rows: number;
}

const CSI = "\x1b[";
const BRACKETED_PASTE_ON = `${CSI}?2004h`;
const BRACKETED_PASTE_OFF = `${CSI}?2004l`;
const WRAPPING_ON = `${CSI}?7h`;
const WRAPPING_OFF = `${CSI}?7l`;
const SHOW_CURSOR = `${CSI}?25h`;
const HIDE_CURSOR = `${CSI}?25l`;
/** Synchronized output: the terminal draws everything between these two at once, which prevents flicker. */
const BEGIN_UPDATE = `${CSI}?2026h`;
const END_UPDATE = `${CSI}?2026l`;
const RESET_STYLE = `${CSI}0m`;
const ERASE_LINE = `${CSI}2K`;
const ERASE_DOWN = `${CSI}J`;

const EMPTY: Frame = { lines: [], widths: [] };
const TOP_LEFT = { row: 0, column: 0 };

export class Screen {
  readonly input: ReadStream;
  readonly output: WriteStream;
  /** The frame that is on the screen, and the text that was written to draw it. */
  #frame: Frame = EMPTY;
  #frameText = "";
  #isAcquired = false;

  constructor(input: ReadStream, output: WriteStream) {
    this.input = input;
    this.output = output;
    process.on("exit", () => this.release());
  }

  get size(): Size {
    return { columns: this.output.columns || 80, rows: this.output.rows || 24 };
  }

  get isAcquired(): boolean {
    return this.#isAcquired;
  }

  /** Puts the terminal in raw mode and enables bracketed paste. */
  acquire(): void {
    this.#isAcquired = true;
    this.input.setRawMode(true).resume();
    this.output.write(BRACKETED_PASTE_ON);
  }

  /** Restores the terminal's modes and erases the frame. The finished lines stay. */
  release(): void {
    if (!this.#isAcquired) return;
    this.#isAcquired = false;
    this.output.write(this.#buildEraseSequence() + BRACKETED_PASTE_OFF + RESET_STYLE + SHOW_CURSOR);
    this.#frame = EMPTY;
    this.#frameText = "";
    this.input.setRawMode(false).pause();
  }

  /** Replaces the frame on the screen with the finished lines and, below them, the new frame. */
  paint(finished: readonly string[], { lines, widths, cursor }: Frame): void {
    const { row, column } = cursor ?? TOP_LEFT;
    const placeCursor = moveUp(lines.length - 1 - row) + moveToColumn(column) + (cursor ? SHOW_CURSOR : "");
    // With auto-wrap off, each line takes exactly one row even if the window has just shrunk.
    const frameText = WRAPPING_OFF + lines.join("\r\n") + WRAPPING_ON + placeCursor;
    if (finished.length === 0 && frameText === this.#frameText) return;
    const finishedText = finished.map((line) => `${line}\r\n`).join("");
    this.output.write(BEGIN_UPDATE + HIDE_CURSOR + this.#buildEraseSequence() + finishedText + frameText + END_UPDATE);
    this.#frame = { lines, cursor, widths: widths.map((width) => Math.min(width, this.size.columns)) };
    this.#frameText = frameText;
  }

  /** Writes a sequence that draws nothing, such as the bell. */
  writeControl(sequence: string): void {
    this.output.write(sequence);
  }

  /**
   * Builds the sequence that moves to the frame's top and erases it, allowing for lines that a resize has rewrapped.
   */
  #buildEraseSequence(): string {
    const { widths, cursor = TOP_LEFT } = this.#frame;
    // Before the first frame, erase any echoed type-ahead on this line. It is about to be read as input.
    if (widths.length === 0) return `\r${ERASE_LINE}`;
    const { columns } = this.size;
    const countRows = (width: number): number => Math.ceil(width / columns) || 1;
    const rowsOfEarlierLines = widths.slice(0, cursor.row).reduce((sum, width) => sum + countRows(width), 0);
    const lastCell = Math.max((widths[cursor.row] ?? 0) - 1, 0);
    const rowsWithinLine = Math.floor(Math.min(cursor.column, lastCell) / columns);
    // Erase down from the second column, because erasing from the top-left cell makes tmux save the screen to history.
    return `${moveUp(rowsOfEarlierLines + rowsWithinLine)}${ERASE_LINE}${moveToColumn(1)}${ERASE_DOWN}\r`;
  }
}

function moveUp(rows: number): string {
  return rows > 0 ? `${CSI}${rows}A` : "";
}

/** `column` counts from 0. */
function moveToColumn(column: number): string {
  return `${CSI}${column + 1}G`;
}
