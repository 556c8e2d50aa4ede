import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { onTestFinished } from "vitest";

/** Starts a loopback HTTP server for one test. `paths` lists what it was asked for. */
export async function startServer(
  answer: RequestListener = (_, response) => response.end("served"),
  server: Server = createServer(),
) {
  const paths: string[] = [];
  server.on("request", (request, response) => {
    paths.push(request.url ?? "");
    answer(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  const { port } = server.address() as { port: number };
  return { port, host: `127.0.0.1:${port}`, url: `http://127.0.0.1:${port}`, paths };
}
