// What the four wires have in common. A maker's SDK builds and sends the request, and nothing more:
// it retries nothing, and its stream helper, which drops parts of other vendors' replies and hides a
// cut stream, is not used.
import type * as z from "zod";
import type { Generate, Message, Opening } from "../../proto/gen/qi/v1/gateway.ts";
import type { Image, ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import type { Credential } from "../credentials.ts";
import { WireError } from "../faults.ts";
import type { Response } from "../transport.ts";
import type { Draft } from "./draft.ts";

export type Call = Generate & Opening & { messages: readonly Message[]; credential: Credential };

export interface Wire {
  /** Resolves with a successful response, whose body is not yet read. */
  send(call: Call, signal: AbortSignal): Promise<Response>;
  reader(draft: Draft): Reader;
  /** Thinking goes back only to a call with the same origin as the one that it came from. */
  origin(call: Call): string;
}

export interface Reader {
  /** Takes one event's data, and says whether that was the last. */
  add(data: string): boolean;
  /** Returns what has to go back with the reply. Throws for a stream that was cut, so that none of its calls can run. */
  finish(): object | undefined;
}

const MAX_ID_CHARS = 40;
const bound = new WeakMap<Call, string>();

export function originOf({ credential: { provider }, model }: Call): string {
  return `${provider.id}/${model} ${provider.wire}`;
}

/** Claude's thinking is bound to all that came before it: the system text, the tools, and any image that is now left out. */
export function boundOrigin(call: Call): string {
  const known = bound.get(call);
  if (known) return known;
  const origin = `${originOf(call)} ${sha256(JSON.stringify([call.system, call.tools, call.credential.provider.blind])).slice(0, 12)}`;
  bound.set(call, origin);
  return origin;
}

/** Another provider's id for a call may be too long for this one. Mistral takes only nine letters and digits. */
export function fittingId(id: string, { model }: Call): string {
  const fits = /stral/i.test(model) ? /^[a-z0-9]{9}$/i.test(id) : id.length <= MAX_ID_CHARS;
  return fits ? id : sha256(id).slice(0, 9);
}

/** What the wire's reader returned for this message, if that came from the same origin. */
export function stateOf<State>({ reasoning }: Message, origin: string): State | undefined {
  return reasoning?.origin === origin && reasoning.state && !reasoning.stale ? JSON.parse(reasoning.state) : undefined;
}

export function parseEvent<Schema extends z.ZodType>(schema: Schema, data: string): z.infer<Schema> {
  try {
    return schema.parse(JSON.parse(data));
  } catch {
    throw new WireError(`sent a chunk that cannot be read: ${data}`);
  }
}

/** Providers refuse an empty list. */
export function toolList<Item>(tools: readonly ToolSpec[], itemOf: (tool: ToolSpec) => Item): Item[] | undefined {
  return tools.length > 0 ? tools.map(itemOf) : undefined;
}

export function dataUrl({ mediaType, base64 }: Image): string {
  return `data:${mediaType};base64,${base64}`;
}

export function cutShort(): WireError {
  return new WireError("the stream ended before the reply did");
}

/** Asking again would end the same way. */
export function withheld(why: string): WireError {
  return new WireError(`it stopped the reply: ${why}`, { status: 200 });
}

/** Providers refuse an assistant message with nothing in it. */
export const NO_REPLY = "(no reply)";

interface Body {
  /** All that its bytes depend on, other than the messages. */
  made: string;
  bytes: Buffer;
  written: { message: Message; end: number }[];
}

/** By a conversation's first message. */
const bodies = new WeakMap<object, Body>();

/**
 * A JSON body whose last field is a list, with each message's items added to that. It is the last
 * Step's, with the new messages written at its end, so a Step's cost hardly grows with the history.
 */
export function growingBody(head: object, call: Call, itemsOf: (message: Message, index: number) => object[]): Buffer {
  const [{ messages }, opening] = [call, JSON.stringify(head).slice(0, -2)];
  const [made, key] = [`${originOf(call)} ${call.credential.provider.blind} ${opening}`, messages[0] ?? call];
  const known = bodies.get(key);
  const body = known?.made === made ? known : { made, bytes: Buffer.from(opening), written: [] };
  bodies.set(key, body);
  const changed = body.written.findIndex(({ message }, index) => message !== messages[index]);
  if (changed >= 0) body.written.length = changed;
  const append = (text: string): number => {
    const at = body.written.at(-1)?.end ?? Buffer.byteLength(opening);
    const end = at + Buffer.byteLength(text);
    if (end > body.bytes.length) body.bytes = Buffer.concat([body.bytes], Math.ceil(1.25 * end));
    body.bytes.write(text, at);
    return end;
  };
  for (const message of messages.slice(body.written.length)) {
    const index = body.written.length;
    const comma = index === 0 && opening.endsWith("[") ? "" : ",";
    body.written.push({ message, end: append(comma + JSON.stringify(itemsOf(message, index)).slice(1, -1)) });
  }
  const end = append("]}");
  return body.bytes.subarray(0, end);
}

/** Joins neighbours that have one role, for the wires whose turns must alternate. */
export function inTurns<Role, Part>(messages: readonly (readonly [Role, Part[]])[]): [Role, Part[]][] {
  const turns: [Role, Part[]][] = [];
  for (const [role, parts] of messages) {
    const last = turns.at(-1);
    if (last?.[0] === role) last[1].push(...parts);
    else turns.push([role, [...parts]]);
  }
  return turns;
}
