// Encodes a request as JSON, reusing the previous Step's bytes, so that a Step's cost hardly grows with the history.
import type { Message } from "../../proto/gen/qi/v1/gateway.ts";
import { describeModelOrigin } from "./request-parts.ts";
import type { ModelCall } from "./wire.ts";

interface CachedBody {
  /** All that the bytes depend on, other than the messages. */
  cacheKey: string;
  /** The body is at its start, and the rest is room for later messages. */
  buffer: Buffer;
  /** The size of the JSON before the first message. */
  prefixBytes: number;
  /** Each message in the buffer, with the offset at which it ends. */
  written: { message: Message; end: number }[];
}

const CLOSING = "]}";
const GROWTH_FACTOR = 1.25;

/** A conversation is known by its first message. */
const bodies = new WeakMap<object, CachedBody>();

/**
 * The last field of `fields` must be a list, to which each message adds one item or more. The result is valid only
 * until the next call for the same conversation.
 */
export function encodeBody(
  fields: object,
  call: ModelCall,
  formatMessage: (message: Message, index: number) => object[],
): Buffer {
  const prefix = JSON.stringify(fields).slice(0, -CLOSING.length);
  const body = findReusableBody(call, prefix);
  for (const message of call.messages.slice(body.written.length)) {
    const index = body.written.length;
    const isFirstItem = index === 0 && prefix.endsWith("[");
    const items = JSON.stringify(formatMessage(message, index)).slice(1, -1);
    const end = writeAfterMessages(body, isFirstItem ? items : `,${items}`);
    body.written.push({ message, end });
  }
  const end = writeAfterMessages(body, CLOSING);
  return body.buffer.subarray(0, end);
}

/** Returns the conversation's body, cut back to the messages that are still the same, or else a new one. */
function findReusableBody(call: ModelCall, prefix: string): CachedBody {
  const conversation = call.messages[0] ?? call;
  const cacheKey = `${describeModelOrigin(call)} ${call.credential.provider.blind} ${prefix}`;
  const cached = bodies.get(conversation);
  if (cached?.cacheKey === cacheKey) {
    const firstChanged = cached.written.findIndex(({ message }, index) => message !== call.messages[index]);
    if (firstChanged >= 0) cached.written.length = firstChanged;
    return cached;
  }
  const buffer = Buffer.from(prefix);
  const body: CachedBody = { cacheKey, buffer, prefixBytes: buffer.length, written: [] };
  bodies.set(conversation, body);
  return body;
}

/** Returns the offset at which the text ends. */
function writeAfterMessages(body: CachedBody, text: string): number {
  const start = body.written.at(-1)?.end ?? body.prefixBytes;
  const end = start + Buffer.byteLength(text);
  if (end > body.buffer.length) body.buffer = Buffer.concat([body.buffer], Math.ceil(GROWTH_FACTOR * end));
  body.buffer.write(text, start);
  return end;
}
