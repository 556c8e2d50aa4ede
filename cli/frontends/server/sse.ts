import { once } from "node:events";
import { logIfBug } from "../../client/errors.ts";
import { json } from "../../view/text.ts";
import { RESPONSE_ALREADY_SENT } from "./hono.ts";
import type { Context } from "./http.ts";

const HEARTBEAT_MS = 10_000;
/** A client that reads nothing for this long is disconnected. */
const STALL_MS = 60_000;
const HEADERS = { "content-type": "text/event-stream", "cache-control": "no-store" };

/** Returns one "frame", which is the text of one server-sent event. */
export function formatSseEvent(data: unknown, id?: number | string): string {
  const idLine = id === undefined ? "" : `id: ${id}\n`;
  return `${idLine}data: ${json(data)}\n\n`;
}

/** Sends server-sent events with backpressure. The response ends when `readFrames` ends or throws. */
export function sendEvents(
  { env: { outgoing }, req }: Context,
  readFrames: (closed: AbortSignal) => AsyncIterable<string | Buffer>,
  heartbeat: () => string = (): string => ":\n\n",
): Response {
  // The client may have disconnected while its request was being validated.
  if (outgoing.destroyed || req.method === "HEAD") return new Response(null, { headers: HEADERS });
  const closed = new AbortController();
  const heartbeatTimer = setInterval(() => {
    if (!outgoing.writableNeedDrain) outgoing.write(heartbeat());
  }, HEARTBEAT_MS);
  outgoing.on("close", () => closed.abort());
  outgoing.writeHead(200, HEADERS).flushHeaders();
  const pump = async (): Promise<void> => {
    for await (const text of readFrames(closed.signal)) {
      if (outgoing.write(text)) continue;
      const stalled = setTimeout(() => outgoing.destroy(), STALL_MS);
      await once(outgoing, "drain", { signal: closed.signal }).finally(() => clearTimeout(stalled));
    }
  };
  const end = (): void => {
    clearInterval(heartbeatTimer);
    outgoing.end();
  };
  void pump().catch(logIfBug).finally(end);
  return RESPONSE_ALREADY_SENT;
}
