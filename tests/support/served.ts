// Starts `qi serve` or `qi web` as a user would.
import { createParser } from "eventsource-parser";
import { onTestFinished } from "vitest";
import { type Home, until, type Workspace } from "./home.ts";

export async function launch(home: Home, args: string[], cwd?: string) {
  const portFlags = args.includes("--port") ? [] : ["--port", "0"];
  const { child, output, done } = home.start([...args, "--json", ...portFlags], { cwd });
  await until(() => output.stdout.endsWith("\n") || child.exitCode !== null);
  if (!output.stdout) throw new Error(output.stderr);
  const { url, token } = JSON.parse(output.stdout);
  const headers = { authorization: `Bearer ${token}` };
  const stop = () => {
    child.kill();
    return done;
  };
  const call = (path: string, body?: unknown, init: RequestInit = {}) =>
    fetch(new URL(path, url), {
      method: body === undefined ? "GET" : "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
      ...init,
      headers: { ...headers, ...init.headers },
    });
  const json = async (path: string, body?: unknown) => (await call(path, body)).json();
  return { url: url as string, token: token as string, headers, child, call, json, stop };
}

export async function startServed(home: Home, workspace: Workspace, ...args: string[]) {
  const server = await launch(home, args, workspace.path);
  onTestFinished(() => void server.child.kill("SIGKILL"));
  return server;
}

/** Gathers a stream's events as they come. */
export function collectEvents(response: Response) {
  const events = [];
  const parser = createParser({ onEvent: ({ id, data }) => events.push({ ...JSON.parse(data), sseId: id }) });
  const read = async () => {
    for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) parser.feed(text);
  };
  const ended = read().catch(() => {});
  return { events, ended, seen: (type: string) => until(() => events.find((each) => each.type === type)) };
}
