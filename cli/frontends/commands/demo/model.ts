import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import * as z from "zod";
import { SCRIPT } from "./project.ts";

const Request = z.object({ messages: z.array(z.object({ role: z.string() })) });

/** Starts a Chat Completions server on loopback. It picks the script's next reply by counting the replies so far. */
export async function startModel(): Promise<{ url: string; close(): void }> {
  const server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    const messages = Request.safeParse(body).data?.messages ?? [];
    const step = messages.filter(({ role }) => role === "assistant").length;
    const { text, call } = SCRIPT[step] ?? { text: "My script has no more replies." };
    const calls = call && [
      { index: 0, id: `call_${step}`, function: { name: call.name, arguments: JSON.stringify(call.arguments) } },
    ];
    const chunk = {
      choices: [{ delta: { content: text, tool_calls: calls }, finish_reason: call ? "tool_calls" : "stop" }],
    };
    response.writeHead(200, { "content-type": "text/event-stream", connection: "close" });
    response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, close: () => server.close() };
}
