// Recognising and masking secrets by their fingerprints, in processes that never hold one.
import type { Fingerprint } from "../gen/qi/v1/types.ts";
import { sha256 } from "../sys/hash.ts";
import { mapStrings } from "./mcp-variables.ts";

const MASK = /\[qi-secret:\w{8}\]/;
const PREFIX_CHARS = 4;

/** One occurrence of a secret in a text. */
export interface SecretMatch {
  secret: Fingerprint;
  index: number;
  value: string;
}

interface Matcher {
  prefixes: RegExp;
  /** The secrets by their first character. The longest come first, because one secret may start with another. */
  secrets: Map<string, Fingerprint[]>;
}

const matchers = new WeakMap<readonly Fingerprint[], Matcher>();

/** A fingerprint is enough to recognise a secret in a text, and not to recover one that is long and random. */
export function fingerprintOf(value: string, salt: string): Fingerprint {
  return { length: value.length, prefix: value.slice(0, PREFIX_CHARS), salt, hash: sha256(salt + value) };
}

export function maskOf(name: string): string {
  return `[qi-secret:${name.slice(0, 8)}]`;
}

export function holdsMask(text: string): boolean {
  return MASK.test(text);
}

/** Returns the occurrences in order, with no overlap. The list of secrets is a cache's key, so it must never change. */
export function findSecrets(text: string, secrets: readonly Fingerprint[]): SecretMatch[] {
  if (secrets.length === 0) return [];
  const matcher = getMatcher(secrets);
  const matches: SecretMatch[] = [];
  let end = 0;
  for (const { index } of text.matchAll(matcher.prefixes)) {
    if (index < end) continue;
    const secret = matcher.secrets.get(text.charAt(index))?.find((each) => occursAt(text, index, each));
    if (!secret) continue;
    end = index + secret.length;
    matches.push({ secret, index, value: text.slice(index, end) });
  }
  return matches;
}

function occursAt(text: string, index: number, { prefix, length, salt, hash }: Fingerprint): boolean {
  if (!text.startsWith(prefix, index) || index + length > text.length) return false;
  const candidate = text.slice(index, index + length);
  return !candidate.includes("\n") && sha256(salt + candidate) === hash;
}

function getMatcher(secrets: readonly Fingerprint[]): Matcher {
  const cached = matchers.get(secrets);
  if (cached) return cached;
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
  const matches = findSecrets(text, secrets);
  const pieces: string[] = [];
  let position = 0;
  for (const { secret, index } of matches) {
    pieces.push(text.slice(position, index), maskOf(secret.hash));
    position = index + secret.length;
  }
  return { text: pieces.join("") + text.slice(position), count: matches.length };
}

/** The bytes are read as UTF-8. A secret in ASCII is then also found in any encoding that extends ASCII. */
export function holdsSecret(bytes: Buffer, secrets: readonly Fingerprint[]): boolean {
  if (!secrets.some(({ prefix }) => bytes.includes(prefix))) return false;
  return findSecrets(bytes.toString(), secrets).length > 0;
}

/** Masks every string in plain data. Data in which no secret can be is returned without being copied. */
export function maskAll<T>(data: T, secrets: readonly Fingerprint[]): { data: T; count: number } {
  let count = 0;
  const mask = (text: string): string => {
    const masked = maskText(text, secrets);
    count += masked.count;
    return masked.text;
  };
  const hasPrefix = (value: unknown): boolean => {
    if (typeof value === "string") return secrets.some(({ prefix }) => value.includes(prefix));
    return typeof value === "object" && value !== null && Object.values(value).some(hasPrefix);
  };
  if (secrets.length === 0 || !hasPrefix(data)) return { data, count: 0 };
  const masked = mapStrings(data, mask);
  return { data: masked, count };
}
