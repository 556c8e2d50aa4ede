// A draft's rows, and the cell that the terminal's own cursor belongs in. An input method puts its window there.
import type { Draft } from "../draft.ts";
import { breakLine, TAB, widthOf } from "./formatter.ts";

export interface DraftLayout {
  rows: string[];
  cursor: { row: number; column: number };
  /** Some of the draft is out of sight. */
  clipped: boolean;
}

/** Only about this much on each side of the cursor is laid out, so a key costs the same in a draft of any size. */
const WINDOW_CHARS = 2048;

export function layOutDraft(
  { text, cursor }: Pick<Draft, "text" | "cursor">,
  width: number,
  height: number,
): DraftLayout {
  const start = Math.max(Math.floor(cursor / WINDOW_CHARS - 1) * WINDOW_CHARS, 0);
  const lines = text.slice(start, cursor + WINDOW_CHARS).split("\n");
  const before = text.slice(start, cursor).split("\n");
  const at = before.length - 1;
  const offset = before.at(-1)?.length ?? 0;
  const rows: string[] = [];
  let place = { row: 0, column: 0 };
  for (let index = Math.max(at - height, 0); index < Math.min(at + height + 1, lines.length); index += 1) {
    const own = breakLine(lines[index] ?? "", width);
    if (index === at) {
      let row = 0;
      let left = offset;
      for (; row < own.length - 1 && left >= (own[row]?.length ?? 0); row += 1) left -= own[row]?.length ?? 0;
      place = { row: rows.length + row, column: widthOf(shown(own[row]?.slice(0, left) ?? "")) };
    }
    rows.push(...own);
  }
  const top = Math.max(Math.min(place.row - Math.floor(height / 2), rows.length - height), 0);
  return {
    rows: rows.slice(top, top + height).map(shown),
    cursor: { ...place, row: place.row - top },
    clipped: rows.length > height,
  };
}

function shown(row: string): string {
  return row.toWellFormed().replaceAll("\t", TAB);
}
