// Finds the secrets in a variable's value or a file of settings, by where they stand: in a URL, or after a name
// such as "password". The client reads the environment with this, and the executor reads files.
import { unescape as decodePercents } from "node:querystring";
import { isSecretName } from "./mcp-variables.ts";

/** A value in a position where a credential is expected. It may still be an ordinary value, such as `true`. */
interface Credential {
  value: string;
  /** The range to cut from the text to take it out. */
  start: number;
  end: number;
  /** The value's name is ambiguous, and often names something harmless, as `sortKey` or `auth` do. */
  hasAmbiguousName: boolean;
}

const MIN_SECRET_CHARS = 8;
const MAX_SECRET_CHARS = 8192;
const URL_LOGIN = /(?<=:\/\/)([^/\s:@"']*)(?::([^/\s"']*))?@/g;
/**
 * A name and its assignment sign. A bare colon is no such sign, because addresses and git's refspecs are full of them.
 */
const ASSIGNMENT =
  /(?<![\w.-])(?!key="[^"]*"\s+value=)([\w.-]{2,80})["']?[ \t\u00a0]*(?:=>|=|:(?=[ \t"'])|(?<=["']):|(?<=")[ \t](?="))[ \t]*/g;
const QUOTED = /(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)')/dy;
const AUTHORIZATION_SCHEME = /(?:Bearer|Basic|token)[ \t]+/iy;
const REST_OF_LINE = /(.*?)(?=[ \t]+#|[ \t,]*$)/dmy;
const WORD = /([^\s;&,"'<>]*)/dy;
const STARTS_LINE = /(^|\n)\uFEFF?[ \t]*(export[ \t]+)?$/;
/**
 * Each captures a name and then a value: Maven's elements and headers, NuGet's attributes, Groovy's and PHP's calls,
 * and a .netrc's words.
 */
const NAME_VALUE_PATTERNS = [
  /<([\w.-]{1,80})>\s*(?:<!\[CDATA\[)?([^<\n]*?)(?:\]\]>)?\s*<\//dg,
  /<name>([\w.-]{1,80})<\/name>\s*<value>(?:Bearer |Basic )?([^<\n]*)</dg,
  /\bkey="([\w.-]{1,80})"\s+value="([^"\n]*)"/dg,
  /\b(password)[ \t]+["']([^"'\n]*)["']/dg,
  /\bdefine\([ \t]*["'](\w{1,80})["'],[ \t]*["']([^"'\n]*)["']/dg,
  /\blogin\s+\S+\s+(password)\s+(\S+)/dg,
];
/** Each captures only a value: Bundler's logins, and the token in a conda channel's address. */
const VALUE_PATTERNS = [/^BUNDLE_\w+: "[^:"\n]+:([^"/\n]+)"/dgm, /\/t\/([\w-]{20,})/dg];
const UNAMBIGUOUS_NAME = /pass|secret|token|credential|(api|access|account|private).?key|authorization/i;
/** Such a name describes a secret without holding one, as TOKEN_HEADER does. */
const DESCRIBING_NAME =
  /(name|header|field|param|type|file|prefix|domain|host|issuer|audience|provider|backend|method)$/i;
/** Such a name holds a credential only now and then, so `isSecretName` leaves it out. */
const LOGIN_NAME = /(^|[._-])(pwd|login)$/i;
const NAME_OR_HOST = /^[A-Za-z_.-]+$|^[a-z\d-]+(\.[a-z\d-]+)*\.[a-z]{2,}$/;
/** This matches what is not a literal value: a variable, a call, or the start of a list. */
const REFERENCE = /^(\$[{(]|\$\w+$|%\w+%$|[{[]($|[\s"'{])|<.*>$|(process\.)?env\.|[A-Za-z_.]+[([].*[)\]]$)/;
/** A short word, a number or date, an address, or a path. */
const ORDINARY_VALUE = /^([A-Za-z]{1,11}|[\d.:-]{1,15}|[\w+.-]+:\/\/.*|(~|\.\.?)?(\/[\w.@+-]+)+\/?)$/;
const PLACEHOLDER =
  /change[-_ ]?me|placeholder|\bredacted\b|^your[-_ ]|x{6}|\*{4}|^[a-z_-]+[_-](development|dev|test|production)$/i;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----([^-]*(?:-(?!----)[^-]*)*)/g;
const KEY_LINE = /[A-Za-z\d+/=]{20,}/g;
const MIN_FULL_LINE_CHARS = 40;

/** Finds the secrets in a text that is mostly something else, such as a tool's settings or a connection string. */
export function findSecretValues(text: string): string[] {
  const credentials = findCredentials(text).filter(isLikelySecret);
  return [...new Set([...keepWorthMasking(credentials.map(({ value }) => value)), ...listPrivateKeyLines(text)])];
}

/** Finds the secrets in a text that is known to hold some, such as a .env file. There a random word needs no name. */
export function findSecretValuesInSensitiveText(text: string): string[] {
  const withoutCertificates = text.replace(/-----BEGIN CERTIFICATE-----[^-]*/g, "");
  const words = withoutCertificates.match(/[\w+-]{8,}/g)?.filter(looksRandom) ?? [];
  const values = [...withoutCertificates.matchAll(/^[^=:\n]{1,80}[=:][ \t]*["']?([^\s"']+)/gm)]
    .map(([, value = ""]) => value)
    .filter(looksRandom);
  const credentials = findCredentials(text)
    .filter(({ value, hasAmbiguousName }) => !(hasAmbiguousName && NAME_OR_HOST.test(value)))
    .map(({ value }) => value);
  return [...new Set([...keepWorthMasking([...credentials, ...values, ...words]), ...listPrivateKeyLines(text)])];
}

/**
 * Finds the secrets in a file that is not withheld. A file with a name such as `token` may be one secret and no more.
 */
export function findSecretValuesInFile(name: string, text: string): string[] {
  const secrets = findSecretValues(text);
  const isOneWord = /^[^\s{[<]\S*$/.test(text.trim());
  if (isOneWord && isSecretName(name)) secrets.push(...keepWorthMasking([text.trim()]));
  return secrets;
}

/** Whether a value is made of words and numbers with signs between them, as a label or a resource's name is. */
export function readsAsWords(value: string): boolean {
  const parts = value.replace(/[?!.:]$/, "").split(/[\s._-]+/);
  return !looksRandom(value) && parts.every((part) => /^(\p{L}+|v?\d+)$/u.test(part));
}

/** Whether a text holds a password or a token, however short or plain. */
export function holdsCredential(text: string): boolean {
  return findCredentials(text).some(isLikelySecret);
}

/** Returns the same settings with every credential cut out, so that a tool that needs none still works. */
export function withoutCredentials(text: string): string {
  const cuts = findCredentials(text).toSorted((a, b) => a.start - b.start);
  let kept = "";
  let position = 0;
  for (const { start, end } of cuts) {
    kept += text.slice(position, Math.max(start, position));
    position = Math.max(end, position);
  }
  return kept + text.slice(position);
}

/** Lists each line of each private key, because output may show any one line alone. */
export function listPrivateKeyLines(text: string): string[] {
  // Code that handles keys has the BEGIN line too, but only long names after it. A real key's last line may be short.
  const isFull = (line = ""): boolean => line.length >= MIN_FULL_LINE_CHARS && /[\d+]/.test(line);
  return [...text.matchAll(PRIVATE_KEY)].flatMap(([, body = ""]) => {
    const lines = body.replaceAll("\\n", "\n").match(KEY_LINE) ?? [];
    const isPartOfKey = (line: string, index: number): boolean =>
      isFull(line) || (index === lines.length - 1 && lines.some(isFull));
    return lines.filter(isPartOfKey).filter((line) => line.length <= MAX_SECRET_CHARS && !/x{6}/i.test(line));
  });
}

/** Leaves out the values that are so short or plain that masking them would corrupt ordinary text. */
export function keepWorthMasking(values: string[]): string[] {
  const isOrdinary = (value: string): boolean =>
    value.length < MIN_SECRET_CHARS ||
    value.length > MAX_SECRET_CHARS ||
    value.includes("\n") ||
    (ORDINARY_VALUE.test(value) && !isRandomBase64(value)) ||
    PLACEHOLDER.test(value);
  return [...new Set(values)].filter((value) => !isOrdinary(value));
}

/** One base64 secret in 64 starts with a slash, and so has the shape of a path. Its parts are not words, though. */
function isRandomBase64(value: string): boolean {
  if (!/^[A-Za-z\d+/]{20,}$/.test(value)) return false;
  const changesOfKind = value.match(/[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])/g)?.length ?? 0;
  const isMixedCase = /[A-Z]/.test(value) && /[a-z]/.test(value);
  return isMixedCase && changesOfKind >= value.length / 6;
}

/** In code, a password's name is often followed by another name, such as `settings.password`. */
function isLikelySecret({ value, hasAmbiguousName }: Credential): boolean {
  if (looksRandom(value)) return true;
  const isDottedName = /^[A-Za-z_]+(\.[A-Za-z_]+)+$/.test(value);
  return !hasAmbiguousName && !isDottedName;
}

function findCredentials(text: string): Credential[] {
  const all = [...findUrlLogins(text), ...findAssignedValues(text), ...findPatternValues(text)];
  return all.filter(({ value }) => value !== "" && !REFERENCE.test(value) && !/^(true|false|[01])$/i.test(value));
}

/** The user's name in a URL is a token if it looks random, or if it is long and has no password. */
function findUrlLogins(text: string): Credential[] {
  return [...text.matchAll(URL_LOGIN)].flatMap(({ 0: whole, 1: user = "", 2: password = "", index }) => {
    const isToken = looksRandom(user) || (user.length >= 16 && !password);
    const candidates = isToken ? [user, password] : [password];
    // GitHub takes this fixed password beside a token.
    const written = candidates.filter((value) => value !== "x-oauth-basic");
    // A program that has parsed the URL prints the decoded value.
    const values = [...new Set([...written, ...written.map((value) => decodePercents(value))])];
    return values.map((value) => ({ value, start: index, end: index + whole.length, hasAmbiguousName: false }));
  });
}

function findAssignedValues(text: string): Credential[] {
  const found: Credential[] = [];
  for (const { 0: whole, 1: name = "", index } of text.matchAll(ASSIGNMENT)) {
    if (!mayNameCredential(name)) continue;
    const position = index + whole.length;
    const startsLine = STARTS_LINE.test(text.slice(Math.max(index - 80, 0), index));
    const unquoted = startsLine ? REST_OF_LINE : WORD;
    const match = matchAt(QUOTED, text, position) ?? matchAt(unquoted, text, skipScheme(text, position));
    const [from = 0, end = 0] = match?.indices?.[1] ?? match?.indices?.[2] ?? [];
    const start = Math.min(skipScheme(text, from), end);
    found.push(...readCredential(text, start, end, name));
  }
  return found;
}

function findPatternValues(text: string): Credential[] {
  const found: Credential[] = [];
  const addGroup = (match: RegExpExecArray, group: number, name: string): void => {
    const [start = 0, end = 0] = match.indices?.[group] ?? [];
    if (mayNameCredential(name)) found.push(...readCredential(text, start, end, name));
  };
  for (const pattern of NAME_VALUE_PATTERNS) {
    for (const match of text.matchAll(pattern)) addGroup(match, 2, match[1] ?? "");
  }
  for (const pattern of VALUE_PATTERNS) {
    for (const match of text.matchAll(pattern)) addGroup(match, 1, "token");
  }
  return found;
}

function mayNameCredential(name: string): boolean {
  return isSecretName(name) || LOGIN_NAME.test(name);
}

function readCredential(text: string, start: number, end: number, name: string): Credential[] {
  const value = text.slice(start, end).trimEnd();
  const seldomNamesSecret = DESCRIBING_NAME.test(name) || LOGIN_NAME.test(name);
  if (seldomNamesSecret && !looksRandom(value)) return [];
  return [{ value, start, end, hasAmbiguousName: !UNAMBIGUOUS_NAME.test(name) }];
}

function skipScheme(text: string, position: number): number {
  return position + (matchAt(AUTHORIZATION_SCHEME, text, position)?.[0].length ?? 0);
}

function matchAt(pattern: RegExp, text: string, position: number): RegExpExecArray | null {
  pattern.lastIndex = position;
  return pattern.exec(text);
}

/** Words that people write keep digits apart from letters, and seldom change case. Random tokens do neither. */
function looksRandom(value: string): boolean {
  return (value.match(/[A-Za-z\d]{6,}/g) ?? []).some((run) => {
    const digitChanges = run.match(/\d(?=[A-Za-z])|[A-Za-z](?=\d)/g)?.length ?? 0;
    const caseChanges = run.match(/[a-z](?=[A-Z])/g)?.length ?? 0;
    return (
      digitChanges >= 3 ||
      (run.length >= 12 && digitChanges >= 1 && /\d.*\d.*\d/.test(run)) ||
      (run.length >= 16 && caseChanges * 5 >= run.length)
    );
  });
}
