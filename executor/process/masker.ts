import { maskText } from "../../proto/domain/secrets.ts";
import type { Fingerprint } from "../../proto/gen/qi/v1/types.ts";

/**
 * Masks known secrets in a stream before it is truncated, stored or shown. A secret is known only by its fingerprint:
 * its length, its first few characters (`prefix`) and a hash.
 */
export class Masker {
  readonly #secrets: readonly Fingerprint[];
  readonly #longestSecretChars: number;
  readonly #prefixChars: number;
  /** Every leading substring of each secret's `prefix`, to recognise a secret that is split between chunks. */
  readonly #secretStarts: Set<string>;
  readonly #emit: (chunk: Buffer) => void;
  /** The tail of the output so far, which is held back because it may be the start of a secret. */
  #held = "";
  #count = 0;

  constructor(secrets: readonly Fingerprint[], emit: (chunk: Buffer) => void) {
    this.#secrets = secrets;
    this.#longestSecretChars = Math.max(0, ...secrets.map(({ length }) => length));
    this.#prefixChars = secrets[0]?.prefix.length ?? 0;
    this.#secretStarts = new Set(
      secrets.flatMap(({ prefix }) => [...prefix].map((_, end) => prefix.slice(0, end + 1))),
    );
    this.#emit = emit;
  }

  readonly add = (chunk: Buffer): void => {
    if (this.#longestSecretChars === 0) this.#emit(chunk);
    else this.#maskAndEmit(this.#held + chunk.toString("latin1"), this.#longestSecretChars - 1);
  };

  /** How many secrets have been masked so far. */
  get count(): number {
    return this.#count;
  }

  /** Flushes the held-back tail, and returns the total number of masked secrets. */
  finish(): number {
    this.#maskAndEmit(this.#held, 0);
    return this.#count;
  }

  /** Masks and emits the text, but holds back a possible start of a secret in its last `heldBackChars` characters. */
  #maskAndEmit(raw: string, heldBackChars: number): void {
    const { text, count } = maskText(raw, this.#secrets);
    const mayStartSecret = (index: number): boolean =>
      this.#secretStarts.has(text.slice(index, index + this.#prefixChars));
    let end = Math.max(text.length - heldBackChars, text.lastIndexOf("\n") + 1);
    while (end < text.length && !mayStartSecret(end)) end += 1;
    this.#count += count;
    this.#held = text.slice(end);
    if (end > 0) this.#emit(Buffer.from(text.slice(0, end), "latin1"));
  }
}
