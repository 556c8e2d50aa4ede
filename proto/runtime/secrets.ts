// Recognising and masking keys by their fingerprints, in processes that never hold one.
import type { Fingerprint } from "../gen/qi/v1/types.ts";
import { sha256 } from "./hash.ts";
import { mapTexts } from "./variables.ts";

const MASK = /\[qi-secret:\w{8}\]/;

export function maskOf(name: string): string {
  return `[qi-secret:${name.slice(0, 8)}]`;
}

export function holdsMask(text: string): boolean {
  return MASK.test(text);
}

export function maskText(text: string, secrets: readonly Fingerprint[]): { text: string; count: number } {
  let [masked, count] = [text, 0];
  // One key may start with another.
  for (const { length, prefix, salt, hash } of secrets.toSorted((a, b) => b.length - a.length)) {
    const pieces: string[] = [];
    let kept = 0;
    for (let at = masked.indexOf(prefix); at >= 0; at = masked.indexOf(prefix, Math.max(at + 1, kept))) {
      const candidate = masked.slice(at, at + length);
      if (candidate.length < length || /[^!-~]/.test(candidate) || sha256(salt + candidate) !== hash) continue;
      pieces.push(masked.slice(kept, at), maskOf(hash));
      kept = at + length;
      count += 1;
    }
    masked = pieces.join("") + masked.slice(kept);
  }
  return { text: masked, count };
}

/** Keys are ASCII, so bytes in any encoding that extends it are searched as latin1. */
export function holdsSecret(bytes: Buffer, secrets: readonly Fingerprint[]): boolean {
  return secrets.some(({ prefix }) => bytes.includes(prefix)) && maskText(bytes.toString("latin1"), secrets).count > 0;
}

/** Plain data, with every string in it masked. */
export function maskAll<T>(data: T, secrets: readonly Fingerprint[]): { data: T; count: number } {
  let count = 0;
  const mask = (text: string): string => {
    const masked = maskText(text, secrets);
    count += masked.count;
    return masked.text;
  };
  const suspect = (value: unknown): boolean =>
    typeof value === "string"
      ? secrets.some(({ prefix }) => value.includes(prefix))
      : typeof value === "object" && value !== null && Object.values(value).some(suspect);
  return { data: secrets.length > 0 && suspect(data) ? mapTexts(data, mask) : data, count };
}
