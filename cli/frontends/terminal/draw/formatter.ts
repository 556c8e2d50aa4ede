// Styles, measures and wraps text. It uses four standard ANSI colours that are readable on both light and dark
// backgrounds. Coloured text is never bold, because many terminals draw bold colours in a pale shade.
import { stripVTControlCharacters, styleText } from "node:util";
import cliTruncate from "cli-truncate";
import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import type { Appearance } from "../../../client/session-setup.ts";
import type { Tone } from "../../../view/text.ts";
import { sayIn, type Translate } from "../../../view/words/index.ts";
import { splitGraphemes } from "../graphemes.ts";
import type { Size } from "../screen.ts";

export interface Style extends Appearance, Size {
  colour: boolean;
  /** True if the output must contain no escape sequences at all. */
  plain: boolean;
}

const COLOURS = { good: "green", bad: "red", caution: "magenta", accent: "cyan" } as const;
const ATTRIBUTES = {
  quiet: "dim",
  strong: "bold",
  italic: "italic",
  struck: "strikethrough",
  underlined: "underline",
  inverse: "inverse",
} as const;
export const TAB = "    ";
/** A line of a prompt, or of an excerpt of a diff or of output, is cut at this length. */
export const MAX_LINE_CHARS = 4000;
const LONG_LINE_CHARS = 2000;
const MIN_COLUMNS = 12;

export type TextStyle = Tone | keyof typeof COLOURS | keyof typeof ATTRIBUTES;

/** A piece of text that has one style. */
export interface Span {
  text: string;
  style: TextStyle;
}

/** Returns how many terminal cells the text takes. */
export function widthOf(text: string): number {
  // `stringWidth` is slow, and most lines have only ASCII and the symbols that Qi draws itself.
  const unstyled = text.includes("\x1b") ? stripVTControlCharacters(text) : text;
  return /^[ -~─│╭╮╰╯❯·]*$/.test(unstyled) ? unstyled.length : stringWidth(text);
}

/** Replaces each tab in an unstyled line with the spaces that lead to the next tab stop. */
export function expandTabs(line: string): string {
  const parts = line.split("\t");
  const last = parts.pop();
  return parts.map((part) => part + TAB.slice(widthOf(part) % TAB.length)).join("") + last;
}

/** Callers must first remove control characters from text that is not Qi's own, for example with `plain`. */
export class Formatter {
  readonly style: Style;
  readonly say: Translate;
  /** The usable width. The last column is left empty, because terminals differ in how they wrap a full line. */
  readonly width: number;
  readonly #indent: number;

  constructor(style: Style, indent = 0) {
    this.style = style;
    this.say = sayIn(style.language);
    this.width = Math.max(style.columns, MIN_COLUMNS) - 1 - indent;
    this.#indent = indent;
  }

  paint(textStyle: TextStyle, text: string): string {
    const { colour, plain, theme } = this.style;
    const colourName = textStyle as keyof typeof COLOURS;
    const colourFormat = colour && (theme?.[colourName] ?? COLOURS[colourName]);
    const format = colourFormat || ATTRIBUTES[textStyle as keyof typeof ATTRIBUTES];
    if (!format || plain || !text) return text;
    return text.replace(/[^\n]+/g, (line) => styleText(format, line, { validateStream: false }));
  }

  /** Word-wraps prose. `prefix` starts the first line, and `continuationPrefix` each later one. */
  wrap(text: string, prefix = "", continuationPrefix?: string): string[] {
    return this.#wrapWith(wrapProseLine, text, prefix, continuationPrefix);
  }

  /** Like `wrap`, but it breaks at the last column and keeps the spaces there. */
  wrapCode(text: string, prefix: string, continuationPrefix?: string): string[] {
    return this.#wrapWith(wrapCodeLine, text, prefix, continuationPrefix);
  }

  /** Cuts the line to `room` cells. */
  clip(line: string, room: number = this.width): string {
    // A character takes at most two cells, so a short line needs no measuring.
    if (line.length * 2 <= room && !line.includes("\t")) return line;
    // `cliTruncate` is slow, so first drop what could not be visible, with a generous allowance for escape sequences.
    const text = line.slice(0, 16 * room + 64).replaceAll("\t", TAB);
    return widthOf(text) <= room ? text : cliTruncate(text, Math.max(room, 1));
  }

  /** Aligns the rows' columns and wraps the last one. In a window too narrow for that, each row wraps as prose. */
  table(rows: readonly (readonly string[])[], prefix = ""): string[] {
    const widths: number[] = [];
    for (const row of rows) {
      for (const [at, cell] of row.slice(0, -1).entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
    }
    const lastColumnStart = widths.reduce((sum, width) => sum + width + 2, widthOf(prefix));
    const isNarrow = lastColumnStart > this.width - MIN_COLUMNS;
    return rows.flatMap((row) => {
      if (isNarrow) return this.wrap(row.join("  "), prefix);
      const cells = row.slice(0, -1).map((cell, at) => cell + " ".repeat((widths[at] ?? 0) + 2 - widthOf(cell)));
      return this.wrap(row.at(-1) ?? "", prefix + cells.join(""));
    });
  }

  /** Returns a formatter for text that is indented by this many more cells. */
  inset(cells: number): Formatter {
    return new Formatter(this.style, this.#indent + cells);
  }

  #wrapWith(
    wrapLine: (line: string, room: number) => string[],
    text: string,
    prefix: string,
    continuationPrefix: string = " ".repeat(widthOf(prefix)),
  ): string[] {
    const room = Math.max(this.width - widthOf(prefix), 4);
    const fitLine = (line: string): string[] => {
      // A character takes at most two cells, so a short line needs no measuring.
      if (line.length * 2 <= room) return [line];
      if (line.length > LONG_LINE_CHARS) return breakLongLine(line, room);
      return widthOf(line) <= room ? [line] : wrapLine(line, room);
    };
    const rows = text.replaceAll("\t", TAB).split("\n").flatMap(fitLine);
    return rows.map((row, index) => ((index === 0 ? prefix : continuationPrefix) + row).trimEnd());
  }
}

function wrapProseLine(line: string, room: number): string[] {
  // Chinese has no spaces to break at.
  const wordWrap = !/\p{Script=Han}{8}/u.test(line);
  const indent = (/^ */.exec(line)?.[0] ?? "").slice(0, room / 2);
  const wrapped = wrapAnsi(line, room - indent.length, { hard: true, trim: true, wordWrap });
  return wrapped.split("\n").map((row) => indent + row);
}

function wrapCodeLine(line: string, room: number): string[] {
  return wrapAnsi(line, room, { hard: true, trim: false, wordWrap: false }).split("\n");
}

/**
 * Wraps an unstyled line without dropping characters, so joining the rows gives the line again. A row breaks after its
 * last space, unless the character that overflows is double-width (CJK).
 */
export function breakLine(line: string, width: number): string[] {
  if (line.length * TAB.length < width) return [line];
  const rows: string[] = [];
  let row = "";
  let usedCells = 0;
  for (const grapheme of splitGraphemes(line)) {
    const cells = cellsOf(grapheme);
    if (usedCells + cells > width && row) {
      const afterSpace = cells === 1 ? row.lastIndexOf(" ") + 1 : 0;
      const cut = afterSpace || row.length;
      rows.push(row.slice(0, cut));
      row = row.slice(cut);
      usedCells = splitGraphemes(row).reduce((sum, each) => sum + cellsOf(each), 0);
    }
    row += grapheme;
    usedCells += cells;
  }
  return [...rows, row];
}

const cellsByGrapheme = new Map<string, number>([["\t", TAB.length]]);

function cellsOf(grapheme: string): number {
  if (grapheme.length > 2) return widthOf(grapheme);
  const cells = cellsByGrapheme.get(grapheme) ?? widthOf(grapheme);
  cellsByGrapheme.set(grapheme, cells);
  return cells;
}

/** Wraps a very long line, on which wrap-ansi would take seconds. Styling is kept only if one style covers the line. */
function breakLongLine(line: string, width: number): string[] {
  const pieces = line.split("\x1b[");
  const unstyled = pieces.map((piece, index) => (index === 0 ? piece : piece.slice(piece.indexOf("m") + 1))).join("");
  // A single style is one opening and one closing escape sequence, with all of the text between them.
  const hasOneStyle = pieces.length === 3 && pieces[1]?.endsWith(unstyled);
  if (!hasOneStyle) return breakLine(unstyled, width);
  const [open, close] = line.split(unstyled);
  return breakLine(unstyled, width).map((row) => open + row + close);
}
