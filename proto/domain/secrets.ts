// Recognising and masking secrets by their fingerprints, in processes that never hold one.
import type { Fingerprint } from "../gen/qi/v1/types.ts";
import { sha256 } from "../sys/hash.ts";
import { mapTexts } from "./mcp-variables.ts";

const MASK = /\[qi-secret:\w{8}\]/;
const PREFIX_CHARS = 4;

/** One place in a text where a secret stands. */
export interface Sighting {
  secret: Fingerprint;
  index: number;
  value: string;
}

interface Matcher {
  prefixes: RegExp;
  /** By first character, the longest first, since one secret may start with another. */
  secrets: Map<string, Fingerprint[]>;
}

const matchers = new WeakMap<readonly Fingerprint[], Matcher>();

export function fingerprintOf(value: string, salt: string): Fingerprint {
  return { length: value.length, prefix: value.slice(0, PREFIX_CHARS), salt, hash: sha256(salt + value) };
}

export function maskOf(name: string): string {
  return `[qi-secret:${name.slice(0, 8)}]`;
}

export function holdsMask(text: string): boolean {
  return MASK.test(text);
}

/** In order, and not overlapping. The list of secrets must not change afterwards. */
export function findSecrets(text: string, secrets: readonly Fingerprint[]): Sighting[] {
  if (secrets.length === 0) return [];
  const matcher = matcherOf(secrets);
  const sightings: Sighting[] = [];
  let end = 0;
  for (const { index } of text.matchAll(matcher.prefixes)) {
    if (index < end) continue;
    const secret = matcher.secrets.get(text.charAt(index))?.find((each) => standsAt(text, index, each));
    if (!secret) continue;
    end = index + secret.length;
    sightings.push({ secret, index, value: text.slice(index, end) });
  }
  return sightings;
}

function standsAt(text: string, index: number, { prefix, length, salt, hash }: Fingerprint): boolean {
  if (!text.startsWith(prefix, index) || index + length > text.length) return false;
  const candidate = text.slice(index, index + length);
  return !candidate.includes("\n") && sha256(salt + candidate) === hash;
}

function matcherOf(secrets: readonly Fingerprint[]): Matcher {
  const known = matchers.get(secrets);
  if (known) return known;
  const escaped = new Set(secrets.map(({ prefix }) => prefix.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")));
  const matcher: Matcher = { prefixes: new RegExp(`(?=${[...escaped].join("|")})`, "g"), secrets: new Map() };
  for (const secret of secrets.toSorted((a, b) => b.length - a.length)) {
    const first = secret.prefix.charAt(0);
    matcher.secrets.set(first, [...(matcher.secrets.get(first) ?? []), secret]);
  }
  matchers.set(secrets, matcher);
  return matcher;
}

export function maskText(text: string, secrets: readonly Fingerprint[]): { text: string; count: number } {
  const sightings = findSecrets(text, secrets);
  const pieces: string[] = [];
  let kept = 0;
  for (const { secret, index } of sightings) {
    pieces.push(text.slice(kept, index), maskOf(secret.hash));
    kept = index + secret.length;
  }
  return { text: pieces.join("") + text.slice(kept), count: sightings.length };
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
