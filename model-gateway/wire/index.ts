import type { Readable } from "node:stream";
import { createParser } from "eventsource-parser";
import type { ConverseResponse, ProviderWire } from "../../proto/gen/qi/v1/gateway.ts";
import { WireError } from "../faults.ts";
import { costOf, listedWindow } from "../prices.ts";
import { Draft } from "./draft.ts";
import type { Call, Wire } from "./wire.ts";

/** Each SDK takes a tenth of a second or more to load, so only the one in use is. */
const WIRES: Record<ProviderWire, () => Promise<Wire>> = {
  no_wire: () => Promise.reject(new WireError("it has no wire", { status: 400 })),
  chat: async () => (await import("./chat.ts")).chat,
  responses: async () => (await import("./responses.ts")).responses,
  anthropic: async () => (await import("./anthropic.ts")).anthropic,
  gemini: async () => (await import("./gemini.ts")).gemini,
};
/** Of the whole stream, framing included. */
const MAX_STREAM_BYTES = 256 * 1024 * 1024;
/** How long a server has to end its response after the last event, for the connection to be used again. */
const DRAIN_MS = 1000;

const loaded = new Map<ProviderWire, Promise<Wire>>();

export function wireOf(name: ProviderWire): Promise<Wire> {
  const wire = loaded.get(name) ?? WIRES[name]();
  loaded.set(name, wire);
  return wire;
}

/** Previews, and then one reply. */
export async function* converse(call: Call, caller: AbortSignal): AsyncGenerator<ConverseResponse> {
  const { idleTimeoutMs, provider } = call.credential;
  const wire = await wireOf(provider.wire);
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const idle = setTimeout(() => stop.abort(new WireError(`silent for ${idleTimeoutMs} ms`)), idleTimeoutMs);
  caller.addEventListener("abort", abort);
  try {
    caller.throwIfAborted();
    const response = await wire.send(call, stop.signal);
    const body = response.body as Readable;
    const draft = new Draft();
    const reader = wire.reader(draft);
    let [events, size, done] = [0, 0, false];
    const parser = createParser({
      onEvent({ data }): void {
        events += 1;
        if (data.trim()) done ||= reader.add(data);
      },
    });
    const decoder = new TextDecoder();
    for await (const bytes of body.on("error", () => {}).iterator({ destroyOnReturn: false })) {
      idle.refresh();
      size += bytes.length;
      if (size > MAX_STREAM_BYTES) throw new WireError(`the reply is over ${MAX_STREAM_BYTES} bytes`, { status: 200 });
      parser.feed(decoder.decode(bytes, { stream: true }));
      draft.checkSize();
      if (done) break;
      for (const value of draft.takePreviews()) yield { update: { $case: "preview", value } };
    }
    body.resume();
    setTimeout(() => body.readableEnded || abort(), DRAIN_MS);
    const type = response.headers.get("content-type") ?? "";
    if (events === 0 && /json|html/.test(type))
      throw new WireError(`answered with ${type}, not a stream`, { status: 404 });
    const reply = draft.reply(wire.origin(call), reader.finish());
    reply.costUsd ??= await costOf(provider, call.model, draft.usage, draft.cacheWritten);
    reply.windowTokens = await listedWindow(provider, call.model);
    yield { update: { $case: "reply", value: reply } };
  } catch (error) {
    abort();
    throw stop.signal.reason instanceof WireError ? stop.signal.reason : error;
  } finally {
    clearTimeout(idle);
    caller.removeEventListener("abort", abort);
  }
}
