import { maskText } from "../../proto/domain/secrets.ts";
import type { Fingerprint } from "../../proto/gen/qi/v1/types.ts";

/** Masks known secrets in a stream before anything cuts, stores or shows it. */
export class Masker {
  readonly #secrets: readonly Fingerprint[];
  readonly #longest: number;
  readonly #prefixChars: number;
  /** The secrets' prefixes, and every start of one. */
  readonly #starts: Set<string>;
  readonly #pass: (chunk: Buffer) => void;
  /** The end of the output so far, which is held back because it may be the start of a key. */
  #held = "";
  #count = 0;

  constructor(secrets: readonly Fingerprint[], pass: (chunk: Buffer) => void) {
    this.#secrets = secrets;
    this.#longest = Math.max(0, ...secrets.map(({ length }) => length));
    this.#prefixChars = secrets[0]?.prefix.length ?? 0;
    this.#starts = new Set(secrets.flatMap(({ prefix }) => [...prefix].map((_, end) => prefix.slice(0, end + 1))));
    this.#pass = pass;
  }

  readonly add = (chunk: Buffer): void => {
    if (this.#longest === 0) this.#pass(chunk);
    else this.#release(this.#held + chunk.toString("latin1"), this.#longest - 1);
  };

  /** How many secrets have been masked so far. */
  get count(): number {
    return this.#count;
  }

  /** Passes on what was held back, and returns how many secrets were masked in all. */
  finish(): number {
    this.#release(this.#held, 0);
    return this.#count;
  }

  #release(raw: string, heldBackChars: number): void {
    const { text, count } = maskText(raw, this.#secrets);
    const mayStartKey = (index: number): boolean => this.#starts.has(text.slice(index, index + this.#prefixChars));
    let end = Math.max(text.length - heldBackChars, text.lastIndexOf("\n") + 1);
    while (end < text.length && !mayStartKey(end)) end += 1;
    this.#count += count;
    this.#held = text.slice(end);
    if (end > 0) this.#pass(Buffer.from(text.slice(0, end), "latin1"));
  }
}
