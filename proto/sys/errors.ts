import type { Problem } from "../gen/qi/v1/types.ts";

/** Node throws these as a TypeError or a RangeError, although a path, a URL or a server's answer is at fault. */
const INPUT_FAULT_CODES = [
  "ERR_INVALID_ARG_VALUE",
  "ERR_INVALID_URL",
  "ERR_INVALID_PROTOCOL",
  "ERR_INVALID_CHAR",
  "ERR_INVALID_HTTP_TOKEN",
  "ERR_INVALID_MIME_SYNTAX",
  "ERR_ENCODING_NOT_SUPPORTED",
  "ERR_FS_FILE_TOO_LARGE",
];
/** `fetch` reports a network failure, a bad header and a URL with a password as TypeErrors that have no code. */
const FETCH_FAULT = /^(fetch failed|terminated)$|^Headers\b|to a ByteString|includes credentials/;

/** `absent`: there is no such Session. `busy`: another Run has it. `over`: the Run or the question has ended. */
export type RefusalKind = "absent" | "busy" | "over" | "other";

/** The request cannot be met, and nothing ran. The message tells a person why. */
export class Refusal extends Error {
  readonly kind: RefusalKind;
  /** The reason as data, from which a front end makes its own words and advice. */
  readonly problem: Problem | undefined;

  constructor(message: string, kind: RefusalKind = "other", problem?: Problem) {
    super(message);
    this.kind = kind;
    this.problem = problem;
  }
}

/** A service failed in the middle of its work, in a way that it can name. Unlike after a Refusal, something may have run. */
export class ServiceFailure extends Error {
  readonly problem: Problem;

  constructor(message: string, problem: Problem) {
    super(message);
    this.problem = problem;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or SQLite error, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** Whether the error shows a mistake in Qi's own code, and not a fault of the input or the machine. */
export function isProgrammingError(error: unknown): boolean {
  const hasSuspectType = error instanceof TypeError || error instanceof RangeError || error instanceof ReferenceError;
  return hasSuspectType && !INPUT_FAULT_CODES.includes(codeOf(error) ?? "") && !FETCH_FAULT.test(error.message);
}

/** Lets a bug out of a `catch` block that expects a fault of the input or the machine. */
export function rethrowIfBug(error: unknown): void {
  if (isProgrammingError(error)) throw error;
}

/** Unwraps a value that must be there, such as a message field, which protobuf always lets a sender leave out. */
export function required<T>(value: T | undefined, name: string): T {
  if (value === undefined) throw new TypeError(`${name} is missing`);
  return value;
}

/** SQLite reports a quota or a limit on a file's size as a failed write. */
const OUT_OF_SPACE_CODES = ["ENOSPC", "EDQUOT", "SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"];

export function isNoSpaceError(error: unknown): boolean {
  return OUT_OF_SPACE_CODES.includes(codeOf(error) ?? "");
}
