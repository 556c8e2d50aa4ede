// Wraps a draft (the text being typed) into rows, and finds the cursor's cell. The real terminal cursor is placed
// there, because an IME opens its window at the cursor.
import type { Draft } from "../draft.ts";
import { breakLine, TAB, widthOf } from "./formatter.ts";

export interface DraftLayout {
  rows: string[];
  cursor: { row: number; column: number };
  /** True if part of the draft is scrolled out of view. */
  isClipped: boolean;
}

/** Only about this much text on each side of the cursor is laid out, so a key press costs the same in any draft. */
const WINDOW_CHARS = 2048;

export function layOutDraft(
  { text, cursor }: Pick<Draft, "text" | "cursor">,
  width: number,
  height: number,
): DraftLayout {
  const start = Math.max(Math.floor(cursor / WINDOW_CHARS - 1) * WINDOW_CHARS, 0);
  const lines = text.slice(start, cursor + WINDOW_CHARS).split("\n");
  const linesToCursor = text.slice(start, cursor).split("\n");
  const cursorLine = linesToCursor.length - 1;
  const cursorOffset = linesToCursor.at(-1)?.length ?? 0;
  const firstLine = Math.max(cursorLine - height, 0);
  const endLine = Math.min(cursorLine + height + 1, lines.length);
  const rows: string[] = [];
  let cell = { row: 0, column: 0 };
  for (let index = firstLine; index < endLine; index += 1) {
    const lineRows = breakLine(lines[index] ?? "", width);
    if (index === cursorLine) {
      const { row, column } = findCell(lineRows, cursorOffset);
      cell = { row: rows.length + row, column };
    }
    rows.push(...lineRows);
  }
  const top = Math.max(Math.min(cell.row - Math.floor(height / 2), rows.length - height), 0);
  return {
    rows: rows.slice(top, top + height).map(toPrintable),
    cursor: { row: cell.row - top, column: cell.column },
    isClipped: rows.length > height,
  };
}

/** Returns the cell of the character at `offset` in a line that was broken into `rows`. */
function findCell(rows: string[], offset: number): DraftLayout["cursor"] {
  let row = 0;
  let offsetInRow = offset;
  for (const { length } of rows.slice(0, -1)) {
    if (offsetInRow < length) break;
    offsetInRow -= length;
    row += 1;
  }
  const textBefore = rows[row]?.slice(0, offsetInRow) ?? "";
  return { row, column: widthOf(toPrintable(textBefore)) };
}

function toPrintable(row: string): string {
  return row.toWellFormed().replaceAll("\t", TAB);
}
