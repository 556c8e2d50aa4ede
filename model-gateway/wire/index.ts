// Makes one call of a model, on whichever wire its provider speaks.
import type { Readable } from "node:stream";
import { createParser } from "eventsource-parser";
import type { ConverseResponse, ProviderWire } from "../../proto/gen/qi/v1/gateway.ts";
import { AwakeTimeout } from "../../proto/sys/awake-timer.ts";
import { calculateCost } from "../prices.ts";
import { findServerWindow } from "../server-models.ts";
import { WireError } from "../wire-error.ts";
import { sendUntilAccepted } from "./optional-fields.ts";
import { ReplyBuilder } from "./reply-builder.ts";
import { bindsThinkingToHistory } from "./request-parts.ts";
import type { ModelCall, Wire } from "./wire.ts";

/** Each SDK takes a tenth of a second or more to load, so a wire is loaded only when it is used. */
const WIRE_LOADERS: Record<ProviderWire, () => Promise<Wire>> = {
  no_wire: () => Promise.reject(new WireError("it has no wire", { status: 400 })),
  chat: async () => (await import("./chat.ts")).chat,
  responses: async () => (await import("./responses.ts")).responses,
  anthropic: async () => (await import("./anthropic.ts")).anthropic,
  gemini: async () => (await import("./gemini.ts")).gemini,
};
/** This limits the whole stream, with its framing. */
const MAX_STREAM_BYTES = 256 * 1024 * 1024;
/** How long a server has to end its response after the last event, for the connection to be used again. */
const DRAIN_MS = 1000;

/** Matches an event that only keeps the connection open. Like a comment in the stream, it shows no progress. */
const KEEP_ALIVE = /^\s*$|^\{\s*"type":\s*"(ping|keep_?alive)"/;

const loadedWires = new Map<ProviderWire, Promise<Wire>>();

export function loadWire(name: ProviderWire): Promise<Wire> {
  const wire = loadedWires.get(name) ?? WIRE_LOADERS[name]();
  loadedWires.set(name, wire);
  return wire;
}

/** Yields previews, and then one reply. */
export async function* streamReply(call: ModelCall, callerSignal: AbortSignal): AsyncGenerator<ConverseResponse> {
  const { idleTimeoutMs, provider } = call.credential;
  const wire = await loadWire(provider.wire);
  const request = new AbortController();
  const abort = (): void => request.abort();
  const giveUp = (): void => request.abort(new WireError(`silent for ${idleTimeoutMs} ms`));
  const idleTimer = new AwakeTimeout(giveUp, idleTimeoutMs);
  callerSignal.addEventListener("abort", abort);
  try {
    callerSignal.throwIfAborted();
    const response = await sendUntilAccepted(call.credential, () => wire.send(call, request.signal));
    const body = response.body as Readable;
    // The loop below gets any error while it reads. This listener is for one that comes after the last event.
    body.on("error", () => {});

    const builder = new ReplyBuilder();
    const reader = wire.createReader(builder);
    let hasEvents = false;
    let hasEnded = false;
    let hasKeepAlive = false;
    const parser = createParser({
      onComment(): void {
        hasKeepAlive = true;
      },
      onEvent({ data }): void {
        hasEvents = true;
        if (KEEP_ALIVE.test(data)) hasKeepAlive = true;
        else idleTimer.restart();
        if (!hasEnded && data.trim()) hasEnded = reader.readEvent(data);
      },
    });
    const decoder = new TextDecoder();
    let size = 0;
    for await (const bytes of body.iterator({ destroyOnReturn: false })) {
      size += bytes.length;
      if (size > MAX_STREAM_BYTES) throw new WireError(`the reply is over ${MAX_STREAM_BYTES} bytes`, { status: 200 });
      const text = decoder.decode(bytes, { stream: true });
      hasKeepAlive = false;
      parser.feed(text);
      // A part of an event is progress too.
      if (!hasKeepAlive && text.trim()) idleTimer.restart();
      builder.checkSize();
      if (hasEnded) break;
      for (const value of builder.takePreviews()) yield { update: { $case: "preview", value } };
    }
    drain(body, abort);
    if (!hasEvents) refuseDocument(response.headers.get("content-type") ?? "");

    const reply = builder.build(wire.describeOrigin(call), reader.finish());
    if (reply.reasoning?.state) reply.reasoning.needsSameHistory = bindsThinkingToHistory(call);
    reply.costUsd ??= calculateCost(call.facts.price, builder.usage, builder.cacheWriteTokens);
    reply.windowTokens = await findServerWindow(call.credential, call.model, true);
    yield { update: { $case: "reply", value: reply } };
  } catch (error) {
    abort();
    // After the idle timer has aborted the request, the error that this caused says less than the timer's own.
    throw request.signal.reason instanceof WireError ? request.signal.reason : error;
  } finally {
    idleTimer.clear();
    callerSignal.removeEventListener("abort", abort);
  }
}

/** Discards the rest of a response, and aborts it if it does not end soon. */
function drain(body: Readable, abort: () => void): void {
  body.resume();
  setTimeout(() => {
    if (!body.readableEnded) abort();
  }, DRAIN_MS);
}

/** A page or a JSON document in place of a stream means a wrong address, so it is reported as a 404 would be. */
function refuseDocument(contentType: string): void {
  if (/json|html/.test(contentType)) throw new WireError(`answered with ${contentType}, not a stream`, { status: 404 });
}
