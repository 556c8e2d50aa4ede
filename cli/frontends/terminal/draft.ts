// Text that is being typed, and readline's keys for it.
import { plain } from "../../view/text.ts";
import type { Key } from "./keys.ts";

/** No grapheme is longer, and segmenting a whole long draft at each key would be slow. */
const NEARBY = 128;
const MAX_UNDOS = 200;

let segmenter: Intl.Segmenter | undefined;

export function graphemes(text: string): string[] {
  if (/^[\t -~]*$/.test(text)) return [...text];
  segmenter ??= new Intl.Segmenter();
  const all: string[] = [];
  // In pieces, because the segmenter's time grows with the square of its text's length.
  for (let at = 0; at < text.length; ) {
    const piece = Array.from(segmenter.segment(text.slice(at, at + 4 * NEARBY)), ({ segment }) => segment);
    if (at + 4 * NEARBY < text.length && piece.length > 2) piece.length -= 2;
    all.push(...piece);
    at += piece.join("").length;
  }
  return all;
}

export class Draft {
  text = "";
  cursor = 0;
  #killed = "";
  #undos: [string, number][] = [];
  #lastKey = "";

  get #lineStart(): number {
    return this.cursor > 0 ? this.text.lastIndexOf("\n", this.cursor - 1) + 1 : 0;
  }

  get #lineEnd(): number {
    const end = this.text.indexOf("\n", this.cursor);
    return end < 0 ? this.text.length : end;
  }

  set(text: string): void {
    this.#lastKey = "";
    this.replace(0, this.text.length, text);
  }

  replace(start: number, end: number, inserted: string): void {
    const text = plain(inserted.replace(/\r\n?/g, "\n"));
    // A run of letters is undone as one.
    if (this.#lastKey !== "text" || /\s/.test(text) || start < end)
      this.#undos = [...this.#undos.slice(-MAX_UNDOS), [this.text, this.cursor]];
    this.text = this.text.slice(0, start) + text + this.text.slice(end);
    this.cursor = start + text.length;
  }

  /** Returns whether the key meant something here. */
  press(key: Key): boolean {
    const used = this.#edit(key) || this.#move(key.name);
    this.#lastKey = key.name;
    return used;
  }

  #edit({ name, text }: Key): boolean {
    const { cursor } = this;
    if (name === "text" || name === "paste") this.replace(cursor, cursor, text);
    else if (name === "newline") this.replace(cursor, cursor, "\n");
    else if (name === "backspace") this.replace(this.#before(cursor), cursor, "");
    else if (name === "delete" || name === "ctrl+d") this.replace(cursor, this.#after(cursor), "");
    else if (name === "ctrl+w") this.#kill(this.#wordStart(/\S*\s*$/), cursor);
    else if (name === "alt+backspace") this.#kill(this.#wordStart(), cursor);
    else if (name === "alt+d") this.#kill(cursor, this.#wordEnd());
    else if (name === "ctrl+u") this.#kill(Math.min(this.#lineStart, this.#before(cursor)), cursor);
    else if (name === "ctrl+k") this.#kill(cursor, Math.max(this.#lineEnd, this.#after(cursor)));
    else if (name === "ctrl+y") this.replace(cursor, cursor, this.#killed);
    else if (name === "ctrl+t") this.#transpose();
    else if (name === "ctrl+_") [this.text, this.cursor] = this.#undos.pop() ?? [this.text, cursor];
    else return false;
    return true;
  }

  #move(name: string): boolean {
    const to = this.#target(name);
    this.cursor = to ?? this.cursor;
    return to !== undefined;
  }

  #target(name: string): number | undefined {
    if (name === "left" || name === "ctrl+b") return this.#before(this.cursor);
    if (name === "right" || name === "ctrl+f") return this.#after(this.cursor);
    if (["alt+b", "alt+left", "ctrl+left"].includes(name)) return this.#wordStart();
    if (["alt+f", "alt+right", "ctrl+right"].includes(name)) return this.#wordEnd();
    if (name === "home" || name === "ctrl+a") return this.#lineStart;
    if (name === "end" || name === "ctrl+e") return this.#lineEnd;
    if (name === "ctrl+home") return 0;
    if (name === "ctrl+end") return this.text.length;
    if (name === "up" && this.#lineStart > 0) return this.#sameColumn(this.#lineStart - 1);
    if (name === "down" && this.#lineEnd < this.text.length) return this.#sameColumn(this.#lineEnd + 1);
    return undefined;
  }

  #sameColumn(somewhere: number): number {
    const upTo = (start: number, end: number): string[] =>
      graphemes(this.text.slice(start, Math.min(end, start + 8 * NEARBY)));
    const column = upTo(this.#lineStart, this.cursor).length;
    this.cursor = somewhere;
    return this.#lineStart + upTo(this.#lineStart, this.#lineEnd).slice(0, column).join("").length;
  }

  #before(at: number): number {
    return at - (graphemes(this.text.slice(Math.max(at - NEARBY, 0), at)).at(-1)?.length ?? 0);
  }

  #after(at: number): number {
    return at + (graphemes(this.text.slice(at, at + NEARBY))[0]?.length ?? 0);
  }

  #wordStart(word = /[\p{L}\p{M}\p{N}]*[^\p{L}\p{M}\p{N}]*$/u): number {
    return (
      this.cursor - (word.exec(this.text.slice(Math.max(this.cursor - 2 * NEARBY, 0), this.cursor))?.[0].length ?? 0)
    );
  }

  #wordEnd(): number {
    return (
      this.cursor + (/^[^\p{L}\p{M}\p{N}]*[\p{L}\p{M}\p{N}]*/u.exec(this.text.slice(this.cursor))?.[0].length ?? 0)
    );
  }

  #kill(start: number, end: number): void {
    this.#killed = this.text.slice(start, end) || this.#killed;
    this.replace(start, end, "");
  }

  #transpose(): void {
    const end = this.cursor === this.#lineEnd ? this.cursor : this.#after(this.cursor);
    const middle = this.#before(end);
    const start = this.#before(middle);
    this.replace(start, end, this.text.slice(middle, end) + this.text.slice(start, middle));
  }
}
