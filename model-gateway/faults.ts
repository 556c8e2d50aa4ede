// Sorts what went wrong into the kinds that the kernel's retry policy tells apart.
import { isRedirect } from "node-fetch";
import { stateProblem } from "../proto/domain/problems/index.ts";
import type { ModelFault, ModelFaultKind } from "../proto/gen/qi/v1/types.ts";
import { messageOf } from "../proto/sys/errors.ts";
import type { Credential } from "./credentials.ts";

const MAX_MESSAGE_CHARS = 600;
const MAX_BODY_CHARS = 16_000;
/** Each server has its own words for it. */
const OVERFLOWS = [
  /context_length_exceeded|exceed_context_size/,
  /exceeds? (the )?context (window|limit)|context window exceeds/,
  /(greater|longer) than the (model's )?context length/,
  /(prompt|input) (is )?too long|prompt exceeds max length/,
  /maximum (context|prompt|allowed input) length|range of input length|reduce the length/,
  /exceeded model token limit|exceed max message tokens|input token count.*exceeds the maximum/,
];
const OVERFLOW = new RegExp(OVERFLOWS.map(({ source }) => source).join("|"), "i");
const WINDOW =
  /(?:"n_ctx":|maximum (?:context|prompt) length (?:is|of)|max context length|token limit:|tokens >|tokens allowed \(?|\[1,) ?(\d{3,9})\b/i;
const UNTRUSTED = /self.signed certificate|unable to (verify the first|get local issuer) certificate/i;
const NO_QUOTA = /insufficient_quota|exceeded_current_quota|enforced_spend_limit/i;

interface HeaderList {
  get(name: string): string | null;
}

/** A failed call, as a wire saw it. Without a status, the connection or the stream broke. */
export class WireError extends Error {
  readonly status: number | undefined;
  /** The provider's own codes for it. */
  readonly codes: string;
  readonly headers: HeaderList | undefined;

  constructor(message: string, details: { status?: number; codes?: string; headers?: HeaderList } = {}) {
    super(message);
    this.status = details.status;
    this.codes = details.codes ?? "";
    this.headers = details.headers;
  }
}

/** `body` is the response's text, or the JSON in it. */
export function httpFailure(status: number, body: unknown, headers?: HeaderList): WireError {
  const codes = typeof body === "string" ? body : JSON.stringify(body);
  const [, quoted] =
    /"message":\s*("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*")/i.exec(codes.slice(0, MAX_BODY_CHARS)) ?? [];
  const message = quoted && !/\p{Cc}/u.test(quoted) ? JSON.parse(quoted) : codes.replace(/^\d{3} /, "");
  return new WireError(`HTTP ${status} ${message}`, { status, codes: codes.slice(0, MAX_BODY_CHARS), headers });
}

/** For what the OpenAI and Anthropic SDKs throw, whose HTTP errors have one shape. */
export function sdkFailure(error: Error & { status?: number; error?: unknown; headers?: HeaderList }): never {
  throw error.status ? httpFailure(error.status, error.error ?? error.message, error.headers) : error;
}

export function faultOf(error: unknown, { provider, key, rejectionNote, rejectionProblem }: Credential): ModelFault {
  const wire = error instanceof WireError ? error : new WireError(rootCause(error));
  const kind = kindOf(wire);
  const isOutOfCredit = kind === "fatal" && (wire.status === 402 || NO_QUOTA.test(wire.codes));
  const creditProblem = isOutOfCredit ? stateProblem("outOfCredit").problem : undefined;
  const advice = {
    rejected_key: ` ${rejectionNote}`.trimEnd(),
    overflow: "",
    fatal: isOutOfCredit
      ? ""
      : wire.status === 404 || isRedirect(wire.status ?? 0)
        ? " Check the model's name, and the provider's base_url and wire."
        : UNTRUSTED.test(wire.message)
          ? " If it has a private authority, name that in NODE_EXTRA_CA_CERTS."
          : "",
    transient: "",
    no_handle: "",
  }[kind];
  // Some servers quote the key that they refuse.
  const said = (key ? wire.message.replaceAll(key, "[key]") : wire.message)
    .slice(0, MAX_MESSAGE_CHARS)
    .replace(/\.?\s*$/, ".");
  return {
    kind,
    message: `${provider.id} (${provider.baseUrl}): ${said}${advice}`,
    problem: kind === "rejected_key" ? rejectionProblem : creditProblem,
    retryAfterMs: retryAfterMs(wire),
    windowTokens: kind === "overflow" ? Number(WINDOW.exec(`${wire.codes} ${wire.message}`)?.[1] ?? 0) : 0,
  };
}

function kindOf({ status, codes, message, headers }: WireError): ModelFaultKind {
  const said = `${codes} ${message}`;
  if (status === 401 || /API_KEY_INVALID|authentication_error/.test(codes)) return "rejected_key";
  if (status === 402 || NO_QUOTA.test(said)) return "fatal";
  if (status === undefined && UNTRUSTED.test(message)) return "fatal";
  if (status === 413 || (status !== 429 && OVERFLOW.test(said))) return "overflow";
  const told = headers?.get("x-should-retry");
  if (told) return told === "true" ? "transient" : "fatal";
  return status === undefined || status >= 500 || [408, 409, 429].includes(status) ? "transient" : "fatal";
}

/** Gemini puts its wait in the body, and inside a stream OpenAI has it only in its message. */
function retryAfterMs({ headers, codes }: WireError): number {
  const after = headers?.get("retry-after") ?? /(?:"retryDelay":\s*"|try again in )([\d.]+)s\b/.exec(codes)?.[1] ?? "";
  const ms = Number(headers?.get("retry-after-ms")) || Number(after) * 1000 || Date.parse(after) - Date.now() || 0;
  return Math.min(Math.max(Math.ceil(ms), 0), 2 ** 31);
}

/** "fetch failed" says nothing; the error under it does. Node's word for a response that breaks off is "aborted". */
function rootCause(error: unknown): string {
  const inner = error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause;
  return inner ? rootCause(inner) : messageOf(error).replace(/^aborted$/, "the connection broke off");
}
