// Styles, widths and wrapping. The colours are four of the terminal's own, which read on light and on dark
// as long as they are not bold, which many terminals make pale.
import { styleText } from "node:util";
import cliTruncate from "cli-truncate";
import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import type { Appearance } from "../../../client/session-setup.ts";
import type { Tone } from "../../../view/text.ts";
import { type Say, sayIn } from "../../../view/words/index.ts";
import { graphemes } from "../draft.ts";
import type { Size } from "../screen.ts";

export interface Style extends Appearance, Size {
  colour: boolean;
  /** No escape sequence at all. */
  plain: boolean;
}

const COLOURS = { good: "green", bad: "red", caution: "magenta", accent: "cyan" } as const;
const ATTRIBUTES = {
  quiet: "dim",
  strong: "bold",
  italic: "italic",
  struck: "strikethrough",
  underlined: "underline",
} as const;
export const TAB = "    ";
const LONG_LINE_CHARS = 2000;
const MIN_COLUMNS = 12;

export type TextStyle = Tone | keyof typeof COLOURS | keyof typeof ATTRIBUTES;

export const widthOf: (text: string) => number = (text) => (/^[ -~]*$/.test(text) ? text.length : stringWidth(text));

/** It takes text that has been made plain. */
export class Formatter {
  readonly style: Style;
  readonly say: Say;
  /** The last column stays empty, since terminals differ on what follows a full line. */
  readonly width: number;

  constructor(style: Style, indent = 0) {
    this.style = style;
    this.say = sayIn(style.language);
    this.width = Math.max(style.columns, MIN_COLUMNS) - 1 - indent;
  }

  paint(mark: TextStyle, text: string): string {
    const { colour, plain, theme } = this.style;
    const own = mark as keyof typeof COLOURS;
    const format = (colour && (theme?.[own] ?? COLOURS[own])) || ATTRIBUTES[mark as keyof typeof ATTRIBUTES];
    if (!format || plain || !text) return text;
    return text.replace(/[^\n]+/g, (line) => styleText(format, line, { validateStream: false }));
  }

  /** Lines that fit after `lead`, each later one under the first. */
  wrap(text: string, lead = "", rest: string = " ".repeat(widthOf(lead)), code = false): string[] {
    const room = Math.max(this.width - widthOf(lead), 4);
    const fit = (line: string): string[] => {
      if (line.length * 2 <= room) return [line];
      if (line.length > LONG_LINE_CHARS) return breakLongLine(line, room);
      if (widthOf(line) <= room) return [line];
      // Chinese has no spaces to break at.
      const wordWrap = !code && !/\p{Script=Han}{8}/u.test(line);
      const indent = code ? "" : (/^ */.exec(line)?.[0] ?? "").slice(0, room / 2);
      return wrapAnsi(line, room - indent.length, { hard: true, trim: !code, wordWrap })
        .split("\n")
        .map((each) => indent + each);
    };
    return text
      .replaceAll("\t", TAB)
      .split("\n")
      .flatMap(fit)
      .map((line, index) => ((index === 0 ? lead : rest) + line).trimEnd());
  }

  clip(line: string, room: number = this.width): string {
    if (line.length * 2 <= room) return line.replaceAll("\t", " ");
    // No more than this can be visible, and cutting is slow.
    const text = line.slice(0, 16 * room + 64).replaceAll("\t", TAB);
    return widthOf(text) <= room ? text : cliTruncate(text, Math.max(room, 1));
  }

  /** Columns that line up. The last one wraps. */
  table(rows: readonly (readonly string[])[], lead = ""): string[] {
    const widths: number[] = [];
    for (const row of rows)
      for (const [at, cell] of row.slice(0, -1).entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
    const narrow = widths.reduce((sum, width) => sum + width + 2, widthOf(lead)) > this.width - MIN_COLUMNS;
    return rows.flatMap((row) => {
      if (narrow) return this.wrap(row.join("  "), lead);
      const cells = row.slice(0, -1).map((cell, at) => cell + " ".repeat((widths[at] ?? 0) + 2 - widthOf(cell)));
      return this.wrap(row.at(-1) ?? "", lead + cells.join(""));
    });
  }

  /** The same, for what is set in by some cells. */
  inset(cells: number): Formatter {
    return new Formatter(this.style, Math.max(this.style.columns, MIN_COLUMNS) - 1 - this.width + cells || 0);
  }
}

/** Rows that join to the line again. One breaks after its last space, unless the next word is wide. */
export function breakLine(line: string, width: number): string[] {
  if (line.length * TAB.length < width) return [line];
  const rows: string[] = [];
  let row = "";
  let used = 0;
  for (const grapheme of graphemes(line)) {
    const cells = cellsOf(grapheme);
    if (used + cells > width && row) {
      const cut = (cells === 1 && row.lastIndexOf(" ") + 1) || row.length;
      rows.push(row.slice(0, cut));
      row = row.slice(cut);
      used = graphemes(row).reduce((sum, each) => sum + cellsOf(each), 0);
    }
    row = row + grapheme;
    used = used + cells;
  }
  return [...rows, row];
}

const measured = new Map<string, number>([["\t", TAB.length]]);

function cellsOf(grapheme: string): number {
  if (grapheme.length > 2) return widthOf(grapheme);
  const cells = measured.get(grapheme) ?? widthOf(grapheme);
  measured.set(grapheme, cells);
  return cells;
}

/** wrap-ansi takes seconds over a long line. Here one keeps its style only if that is the same throughout. */
function breakLongLine(line: string, width: number): string[] {
  const pieces = line.split("\x1b[");
  const bare = pieces.map((piece, index) => (index === 0 ? piece : piece.slice(piece.indexOf("m") + 1))).join("");
  const whole = pieces.length === 3 && pieces[1]?.endsWith(bare);
  const [open, close] = whole ? line.split(bare) : ["", ""];
  return breakLine(bare, width).map((row) => open + row + close);
}
