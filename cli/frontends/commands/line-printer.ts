import { styleText } from "node:util";
import type { Environment } from "../../supervisor/home.ts";
import { formatDuration, type Line, oneLine, SPINNER } from "../../view/text.ts";

const STYLES = {
  normal: undefined,
  quiet: "dim",
  strong: "bold",
  good: "green",
  bad: "red",
  caution: "yellow",
} as const;
const FRAME_MS = 100;
const CLEAR_LINE = "\r\x1b[K";
const PREVIEW_CHARS = 50;
const PLAIN_PROGRESS_EVERY_MS = 2000;

/**
 * Prints lines. On a terminal it also redraws a "live line" below them, which never ends up in the scrollback. It has a
 * spinner, the current activity, the elapsed time and the last characters of streaming output (the preview).
 */
export class LinePrinter {
  readonly #stream: NodeJS.WriteStream;
  readonly #canRedraw: boolean;
  readonly #colour: boolean;
  #activity = "";
  #preview = "";
  #activityStartMs = 0;
  #lastProgressMs = 0;
  #ticker: NodeJS.Timeout | undefined;

  constructor(stream: NodeJS.WriteStream, environment: Environment) {
    this.#stream = stream;
    this.#canRedraw = Boolean(stream.isTTY) && environment.TERM !== "dumb";
    this.#colour = this.#canRedraw && !environment.NO_COLOR;
  }

  print(lines: readonly Line[]): void {
    if (lines.length === 0) return;
    const text = lines.map((line) => `${this.#paint(line)}\n`).join("");
    this.#stream.write(this.#canRedraw ? CLEAR_LINE + text : text);
  }

  showActivity(activity: string): void {
    if (!this.#canRedraw) return;
    this.#activity = activity;
    this.#preview = "";
    this.#activityStartMs = Date.now();
    this.#ticker ??= setInterval(() => this.#draw(), FRAME_MS).unref();
  }

  showPreview(text: string): void {
    this.#preview = (this.#preview + text).slice(-PREVIEW_CHARS).toWellFormed();
  }

  /**
   * On a terminal the text replaces the end of the live line. Elsewhere it is printed as a line, at most every two
   * seconds.
   */
  showProgress(text: string): void {
    this.#preview = `${text}\n`;
    if (this.#canRedraw || Date.now() - this.#lastProgressMs < PLAIN_PROGRESS_EVERY_MS) return;
    this.#lastProgressMs = Date.now();
    this.print([{ tone: "quiet", text }]);
  }

  clearLiveLine(): void {
    if (this.#ticker) this.#stream.write(CLEAR_LINE);
    clearInterval(this.#ticker);
    this.#ticker = undefined;
  }

  #draw(): void {
    const elapsedMs = Date.now() - this.#activityStartMs;
    const frame = SPINNER[Math.floor(Date.now() / FRAME_MS) % SPINNER.length];
    const text = oneLine(`${frame} ${this.#activity} ${formatDuration(elapsedMs)} ${this.#preview}`);
    // With wrapping off, a line wider than the window is cut instead of scrolling.
    this.#stream.write(`${CLEAR_LINE}\x1b[?7l${this.#paint({ tone: "quiet", text })}\x1b[?7h`);
  }

  #paint({ tone, text }: Line): string {
    const style = STYLES[tone];
    return style && this.#colour ? styleText(style, text, { validateStream: false }) : text;
  }
}
