// Sorts a failed call of a model into the kinds that the kernel's retry policy tells apart.
import { isRedirect } from "node-fetch";
import { stateProblem } from "../proto/domain/problems/index.ts";
import { ModelFault, type ModelFaultKind } from "../proto/gen/qi/v1/types.ts";
import { logError } from "../proto/rpc/errors.ts";
import { codeOf, isProgrammingError, messageOf } from "../proto/sys/errors.ts";
import type { Credential } from "./credentials.ts";
import { DATE_IN_BODY, findRetryAfterMs } from "./retry-after.ts";
import { ConnectTimeout } from "./transport.ts";
import { WireError } from "./wire-error.ts";

const MAX_MESSAGE_CHARS = 600;
/** Each server has its own words for a prompt that does not fit the context window. */
const OVERFLOW_PATTERNS = [
  /context_length_exceeded|exceed_context_size/,
  /exceeds? (the )?context (window|limit)|context window exceeds/,
  /(greater|longer) than the (model's )?context length/,
  /(prompt|input) (is )?too long|prompt exceeds max length/,
  /maximum (context|prompt|allowed input) length|range of input length|reduce the length/,
  /exceeded model token limit|exceed max message tokens|input token count.*exceeds the maximum/,
  /request payload size exceeds the limit|too many images/,
];
const OVERFLOW = new RegExp(OVERFLOW_PATTERNS.map(({ source }) => source).join("|"), "i");
/** This captures the window's size, where an overflow's message states it. */
const WINDOW_SIZE =
  /(?:"n_ctx":|maximum (?:context|prompt) length (?:is|of)|max context length|token limit:|tokens >|tokens allowed \(?|\[1,) ?(\d{3,9})\b/i;
const UNTRUSTED_CERTIFICATE = /self.signed certificate|unable to (verify the first|get local issuer) certificate/i;
const NO_QUOTA = /insufficient_quota|exceeded_current_quota|enforced_spend_limit/i;
/** Below 500, only 429 and these statuses are worth another try. */
const RETRYABLE_STATUSES = [408, 409];
const BUSY_STATUSES = [502, 503, 504, 529];
const RATE_LIMIT = /rate.?limit|usage.?limit|throttlingException/i;
/** This is the code for the usage limit of a ChatGPT subscription. */
const PLAN_LIMIT = /subscription_sharing_usage_limit_exceeded/;
/** Google says the first with status 400, and AWS the last two with status 403. */
const REFUSED_KEY =
  /API_KEY_INVALID|authentication_error|security token included in the request is (invalid|expired)|API Key is valid/;
/** A shorter value of a header is no secret, and could be part of any word. */
const MIN_SECRET_CHARS = 8;
const OVERLOADED = /overloaded/i;
/** The prompt alone is over the account's limit for a minute, so no wait would help. This captures the limit. */
const OVER_MINUTE_LIMIT = /Request too large for .* Limit (\d+), Requested/;
/** These are the system's, TLS's and the HTTP parser's codes for an address where no such server answers. */
const UNREACHABLE_CODE =
  /^(ECONNREFUSED|ENOTFOUND|EAI_\w+|E(HOST|NET)(UNREACH|DOWN)|EADDRNOTAVAIL|EPROTO|HPE_\w+|ERR_(SSL|TLS)_\w+)$/;

export function toModelFault(error: unknown, credential: Credential): ModelFault {
  const cause = findRootCause(error);
  if (isProgrammingError(cause)) return reportGatewayBug(cause, credential);
  const failure = error instanceof WireError ? error : new WireError(describeConnectionError(cause));
  const kind = isUnreachable(cause) ? "unreachable" : classify(failure);
  const { id, baseUrl } = credential.provider;
  const fault = ModelFault.create({
    kind,
    message: `${id} (${baseUrl}): ${toSafeSentence(failure.message, credential)}`,
    retryAfterMs: findRetryAfterMs(failure.headers, failure.details, Date.now()),
  });
  // Status 200 marks a reply that began and was then blocked or too large. With no status, the connection broke.
  fault.mayBeBilled = failure.status === 200 || (kind === "transient" && failure.status === undefined);
  if (kind === "busy") fault.isRateLimit = failure.status === 429 || RATE_LIMIT.test(failure.details);
  if (PLAN_LIMIT.test(failure.details)) fault.message += " See https://chatgpt.com/settings/usage.";
  if (kind === "overflow") fault.windowTokens = findWindowTokens(failure);
  if (kind === "rejected_key") {
    fault.message += ` ${credential.rejectionNote}`.trimEnd();
    fault.problem = credential.rejectionProblem;
  }
  if (kind === "fatal") addFatalAdvice(fault, failure);
  return fault;
}

/** A bug is not the provider's fault, and another try would pay for the same call again. */
function reportGatewayBug(error: unknown, credential: Credential): ModelFault {
  logError(error, { provider: credential.provider.id });
  const description = toSafeSentence(messageOf(error), credential);
  const message = `The call of the model met a bug in Qi, which has been logged: ${description}`;
  return ModelFault.create({ kind: "fatal", message });
}

function classify({ status, details, message, headers }: WireError): ModelFaultKind {
  const text = `${details} ${message}`;
  if (status === 401 || REFUSED_KEY.test(details)) return "rejected_key";
  if (status === 402 || NO_QUOTA.test(text)) return "fatal";
  if (status === undefined && UNTRUSTED_CERTIFICATE.test(message)) return "fatal";
  if (status === 413 || OVER_MINUTE_LIMIT.test(text) || (status !== 429 && OVERFLOW.test(text))) return "overflow";
  // A usage limit does end, so it is waited for even if `x-should-retry` tells an SDK not to try again.
  if (status === 429 || DATE_IN_BODY.test(text)) return "busy";
  const shouldRetry = headers?.get("x-should-retry");
  const isRetryable = status === undefined || status >= 500 || RETRYABLE_STATUSES.includes(status);
  if (shouldRetry ? shouldRetry !== "true" : !isRetryable) return "fatal";
  return BUSY_STATUSES.includes(status ?? 0) || OVERLOADED.test(text) || RATE_LIMIT.test(text) ? "busy" : "transient";
}

function isUnreachable(cause: unknown): boolean {
  return cause instanceof ConnectTimeout || UNREACHABLE_CODE.test(codeOf(cause) ?? "");
}

function addFatalAdvice(fault: ModelFault, { status = 0, details, message }: WireError): void {
  if (status === 402 || NO_QUOTA.test(details)) {
    fault.problem = stateProblem("outOfCredit").problem;
  } else if (status === 404 || isRedirect(status)) {
    fault.message += " Check the model's name, and the provider's base_url and wire.";
  } else if (UNTRUSTED_CERTIFICATE.test(message)) {
    fault.message += " If it has a private authority, name that in NODE_EXTRA_CA_CERTS.";
  }
}

/** Cuts a message short, and takes the secrets out of it, because some servers quote the key that they refuse. */
function toSafeSentence(message: string, { key, headers }: Credential): string {
  const headerWords = Object.values(headers).flatMap((value) => value.split(" "));
  let safe = key ? message.replaceAll(key, "[key]") : message;
  for (const word of headerWords) if (word.length >= MIN_SECRET_CHARS) safe = safe.replaceAll(word, "[header]");
  return safe.slice(0, MAX_MESSAGE_CHARS).replace(/\.?\s*$/, ".");
}

/** Returns 0 if the server did not say. */
function findWindowTokens({ details, message }: WireError): number {
  const text = `${details} ${message}`;
  return Number((OVER_MINUTE_LIMIT.exec(text) ?? WINDOW_SIZE.exec(text))?.[1] ?? 0);
}

/** An SDK's "Connection error" says nothing, and the error under it does. */
function findRootCause(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  const inner = error instanceof AggregateError ? error.errors[0] : error.cause;
  return inner ? findRootCause(inner) : error;
}

/** Node says only "aborted" of a response that breaks off. */
function describeConnectionError(error: unknown): string {
  const message = messageOf(error);
  return message === "aborted" ? "the connection broke off" : message;
}
