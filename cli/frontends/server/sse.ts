import { once } from "node:events";
import { logIfBug } from "../../client/errors.ts";
import { json } from "../../view/text.ts";
import { RESPONSE_ALREADY_SENT } from "./hono.ts";
import type { Context } from "./http.ts";

const HEARTBEAT_MS = 10_000;
/** A reader that takes nothing for this long is dropped. */
const STALL_MS = 60_000;
const HEADERS = { "content-type": "text/event-stream", "cache-control": "no-store" };

export function formatSseEvent(data: unknown, id?: number | string): string {
  return `${id === undefined ? "" : `id: ${id}\n`}data: ${json(data)}\n\n`;
}

/** Sends server-sent events no faster than they are read. It ends when `frames` does, or fails. */
export function sendEvents(
  { env: { outgoing }, req }: Context,
  frames: (over: AbortSignal) => AsyncIterable<string | Buffer>,
  heartbeat: () => string = (): string => ":\n\n",
): Response {
  // The reader may have left while its request was being checked.
  if (outgoing.destroyed || req.method === "HEAD") return new Response(null, { headers: HEADERS });
  const over = new AbortController();
  const beating = setInterval(() => outgoing.writableNeedDrain || outgoing.write(heartbeat()), HEARTBEAT_MS);
  outgoing.on("close", () => over.abort());
  outgoing.writeHead(200, HEADERS).flushHeaders();
  const pump = async (): Promise<void> => {
    for await (const text of frames(over.signal)) {
      if (outgoing.write(text)) continue;
      const stalled = setTimeout(() => outgoing.destroy(), STALL_MS);
      await once(outgoing, "drain", { signal: over.signal }).finally(() => clearTimeout(stalled));
    }
  };
  const end = (): void => {
    clearInterval(beating);
    outgoing.end();
  };
  void pump().catch(logIfBug).finally(end);
  return RESPONSE_ALREADY_SENT;
}
