// Finds the secrets in a variable's value or a file of settings, by where they stand: in a URL, or after a name
// such as "password". The client reads the environment with this, and the executor reads files.
import { isSecretName } from "./mcp-variables.ts";

/** A value that stands where a credential would. It may still be an ordinary one, such as `true`. */
interface Credential {
  value: string;
  /** What to cut from the text to take it out. */
  start: number;
  end: number;
  /** Its name is one that also stands before plain words, such as `sortKey` or `auth`. */
  doubtful: boolean;
}

const MIN_SECRET_CHARS = 8;
const MAX_SECRET_CHARS = 8192;
const URL_LOGIN = /(?<=:\/\/)([^/\s:@"']*)(?::([^/\s"']*))?@/g;
/** A bare colon does not end a name, since addresses and git's refspecs are full of them. */
const NAME =
  /(?<![\w.-])(?!key="[^"]*"\s+value=)([\w.-]{2,80})["']?[ \t\u00a0]*(?:=>|=|:(?=[ \t"'])|(?<=["']):|(?<=")[ \t](?="))[ \t]*/g;
const QUOTED = /(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)')/dy;
const AUTHORIZATION_SCHEME = /(?:Bearer|Basic|token)[ \t]+/iy;
const REST_OF_LINE = /(.*?)(?=[ \t]+#|[ \t,]*$)/dmy;
const WORD = /([^\s;&,"'<>]*)/dy;
const STARTS_LINE = /(^|\n)\uFEFF?[ \t]*(export[ \t]+)?$/;
/** Each has a name and then a value: Maven's elements and headers, NuGet's attributes, Groovy's and PHP's calls, and a .netrc's words. */
const PAIRS = [
  /<([\w.-]{1,80})>\s*(?:<!\[CDATA\[)?([^<\n]*?)(?:\]\]>)?\s*<\//dg,
  /<name>([\w.-]{1,80})<\/name>\s*<value>(?:Bearer |Basic )?([^<\n]*)</dg,
  /\bkey="([\w.-]{1,80})"\s+value="([^"\n]*)"/dg,
  /\b(password)[ \t]+["']([^"'\n]*)["']/dg,
  /\bdefine\([ \t]*["'](\w{1,80})["'],[ \t]*["']([^"'\n]*)["']/dg,
  /\blogin\s+\S+\s+(password)\s+(\S+)/dg,
];
/** Each has only a value: Bundler's logins, and the token in a conda channel's address. */
const UNNAMED = [/^BUNDLE_\w+: "[^:"\n]+:([^"/\n]+)"/dgm, /\/t\/([\w-]{20,})/dg];
const CERTAIN_NAME = /pass|secret|token|credential|(api|access|account|private).?key|authorization/i;
/** Such a name is for something about a secret, as TOKEN_HEADER is. */
const DESCRIBING_NAME =
  /(name|header|field|param|type|file|prefix|domain|host|issuer|audience|provider|backend|method)$/i;
/** These hold a credential only now and then, and name no secret variable. */
const LOGIN_NAME = /(^|[._-])(pwd|login)$/i;
const NAME_OR_HOST = /^[A-Za-z_.-]+$|^[a-z\d-]+(\.[a-z\d-]+)*\.[a-z]{2,}$/;
/** What stands for a value and is none: a variable, a call, or the start of a list. */
const REFERENCE = /^(\$[{(]|\$\w+$|%\w+%$|[{[]($|[\s"'{])|<.*>$|(process\.)?env\.|[A-Za-z_.]+[([].*[)\]]$)/;
const PLAIN = /^([A-Za-z]{1,11}|[\d.:-]{1,15}|[\w+.-]+:\/\/.*|(~|\.\.?)?(\/[\w.@+-]+)+\/?)$/;
const PLACEHOLDER =
  /change[-_ ]?me|placeholder|\bredacted\b|^your[-_ ]|x{6}|\*{4}|^[a-z_-]+[_-](development|dev|test|production)$/i;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----([^-]*(?:-(?!----)[^-]*)*)/g;
const KEY_LINE = /[A-Za-z\d+/=]{20,}/g;
const MIN_FULL_LINE_CHARS = 40;

/** The secrets in a text that is mostly something else, such as a tool's settings or a connection string. */
export function secretsIn(text: string): string[] {
  const credentials = credentialsIn(text).filter(isLikely);
  return worthMasking([...credentials.map(({ value }) => value), ...privateKeyLines(text)]);
}

/** The secrets in a text that is known to hold some, such as a .env file. There a random word needs no name. */
export function secretsInSensitive(text: string): string[] {
  const withoutCertificates = text.replace(/-----BEGIN CERTIFICATE-----[^-]*/g, "");
  const words = withoutCertificates.match(/[\w+-]{8,}/g)?.filter(looksRandom) ?? [];
  const values = [...withoutCertificates.matchAll(/^[^=:\n]{1,80}[=:][ \t]*["']?([^\s"']+)/gm)]
    .map(([, value = ""]) => value)
    .filter(looksRandom);
  const credentials = credentialsIn(text)
    .filter(({ value, doubtful }) => !(doubtful && NAME_OR_HOST.test(value)))
    .map(({ value }) => value);
  return worthMasking([...credentials, ...privateKeyLines(text), ...values, ...words]);
}

/** The secrets in a file that is not withheld. If its name says so, it may hold one word and nothing else. */
export function secretsInFile(name: string, text: string): string[] {
  const isBare = isSecretName(name) && /^[^\s{[<]\S*$/.test(text.trim());
  return [...secretsIn(text), ...(isBare ? worthMasking([text.trim()]) : [])];
}

/** Whether a text holds a password or a token, however short or plain. */
export function holdsCredential(text: string): boolean {
  return credentialsIn(text).some(isLikely);
}

/** The same settings with every credential cut out, so that a tool that needs none still works. */
export function withoutCredentials(text: string): string {
  const cuts = credentialsIn(text).toSorted((a, b) => a.start - b.start);
  let kept = "";
  let position = 0;
  for (const { start, end } of cuts) {
    kept += text.slice(position, Math.max(start, position));
    position = Math.max(end, position);
  }
  return kept + text.slice(position);
}

/** A key has many lines, and output may show any one of them. */
export function privateKeyLines(text: string): string[] {
  // Code that handles keys has the first line too, and then long names where a key has its body.
  const isFull = (line = ""): boolean => line.length >= MIN_FULL_LINE_CHARS && /[\d+]/.test(line);
  return [...text.matchAll(PRIVATE_KEY)].flatMap(([, body = ""]) => {
    const lines = body.replaceAll("\\n", "\n").match(KEY_LINE) ?? [];
    return lines.filter((line, index) => isFull(line) || (index === lines.length - 1 && lines.some(isFull)));
  });
}

/** Leaves out the values that are so short or plain that masking them would corrupt ordinary text. */
export function worthMasking(values: string[]): string[] {
  const isOrdinary = (value: string): boolean =>
    value.length < MIN_SECRET_CHARS ||
    value.length > MAX_SECRET_CHARS ||
    value.includes("\n") ||
    PLAIN.test(value) ||
    PLACEHOLDER.test(value);
  return [...new Set(values)].filter((value) => !isOrdinary(value));
}

/** In code, a password's name is often followed by another name, such as `settings.password`. */
function isLikely({ value, doubtful }: Credential): boolean {
  return looksRandom(value) || !(doubtful || /^[A-Za-z_]+(\.[A-Za-z_]+)+$/.test(value));
}

function credentialsIn(text: string): Credential[] {
  const all = [...urlLogins(text), ...namedValues(text), ...pairedValues(text)];
  return all.filter(({ value }) => value !== "" && !REFERENCE.test(value) && !/^(true|false|[01])$/i.test(value));
}

/** A user's name with no password is a token if it looks like one, and may be one beside a fixed password too. */
function urlLogins(text: string): Credential[] {
  return [...text.matchAll(URL_LOGIN)].flatMap(({ 0: whole, 1: user = "", 2: password = "", index }) => {
    const isToken = looksRandom(user) || (user.length >= 16 && !password);
    const values = [...(isToken ? [user] : []), password].filter((value) => value !== "x-oauth-basic");
    return values.map((value) => ({ value, start: index, end: index + whole.length, doubtful: false }));
  });
}

function namedValues(text: string): Credential[] {
  const found: Credential[] = [];
  for (const { 0: whole, 1: name = "", index } of text.matchAll(NAME)) {
    if (!mayNameCredential(name)) continue;
    const position = index + whole.length;
    const ownsLine = STARTS_LINE.test(text.slice(Math.max(index - 80, 0), index));
    const match =
      matchAt(QUOTED, text, position) ?? matchAt(ownsLine ? REST_OF_LINE : WORD, text, skipScheme(text, position));
    const [from = 0, end = 0] = match?.indices?.[1] ?? match?.indices?.[2] ?? [];
    const start = Math.min(skipScheme(text, from), end);
    found.push(...credentialAt(text, start, end, name));
  }
  return found;
}

function pairedValues(text: string): Credential[] {
  const inGroup = (match: RegExpExecArray, group: number, name: string): Credential[] => {
    const [start = 0, end = 0] = match.indices?.[group] ?? [];
    return mayNameCredential(name) ? credentialAt(text, start, end, name) : [];
  };
  return [
    ...PAIRS.flatMap((pattern) => [...text.matchAll(pattern)]).flatMap((match) => inGroup(match, 2, match[1] ?? "")),
    ...UNNAMED.flatMap((pattern) => [...text.matchAll(pattern)]).flatMap((match) => inGroup(match, 1, "token")),
  ];
}

function mayNameCredential(name: string): boolean {
  return isSecretName(name) || LOGIN_NAME.test(name);
}

function credentialAt(text: string, start: number, end: number, name: string): Credential[] {
  const value = text.slice(start, end).trimEnd();
  const isUnlikely = DESCRIBING_NAME.test(name) || LOGIN_NAME.test(name);
  return isUnlikely && !looksRandom(value) ? [] : [{ value, start, end, doubtful: !CERTAIN_NAME.test(name) }];
}

function skipScheme(text: string, position: number): number {
  return position + (matchAt(AUTHORIZATION_SCHEME, text, position)?.[0].length ?? 0);
}

function matchAt(pattern: RegExp, text: string, position: number): RegExpExecArray | null {
  pattern.lastIndex = position;
  return pattern.exec(text);
}

/** People's words keep their digits apart from their letters, and seldom change case. Generated ones do neither. */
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
