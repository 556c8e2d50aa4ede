// One call to something that is bound, and what its end means.
import type { Client, ContentBlock } from "@modelcontextprotocol/client";
import { failureResult } from "../../proto/domain/results.ts";
import type { ServerRef } from "../../proto/gen/qi/v1/extensions.ts";
import type { McpItem } from "../../proto/gen/qi/v1/mcp.ts";
import type { Image, Result } from "../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import { MCP_CALL_MS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { prepareImage } from "../media/images.ts";
import { Capture } from "../process/output.ts";
import { type Context, completed } from "../tools/tool.ts";
import type { Connection } from "./connection.ts";
import { inOrder, listItems } from "./items.ts";
import { sdk } from "./library.ts";
import { keyOf } from "./records.ts";
import { needsLogin, type Servers } from "./servers.ts";

const MAX_IMAGES = 8;

export type Arguments = Record<string, unknown>;

export interface Answer {
  content: ContentBlock[];
  failed?: boolean;
}

export async function callServer(
  server: ServerRef,
  item: McpItem,
  args: Arguments,
  effect: boolean,
  context: Context,
): Promise<Result> {
  const { servers, scope, sandbox, signal } = context;
  const unsent = (why: string): Result =>
    signal.aborted
      ? failureResult("cancelled", "CANCELLED", "[cancelled before it was sent]")
      : failureResult("failed", "MCP_UNAVAILABLE", why);
  let connection: Connection;
  try {
    connection = await servers.connect(server, scope, sandbox, effect, signal);
  } catch (error) {
    return unsent(messageOf(error));
  }
  let sent = false;
  try {
    await checkUnchanged(servers, server, item, connection.client, signal);
    sent = true;
    const timeout = servers.records.get(server.id).declaration?.timeoutMs || MCP_CALL_MS;
    return await resultOf(await request(connection.client, item, args, { signal, timeout }), server, context);
  } catch (error) {
    if (error instanceof ToolFailure) throw error;
    if (error instanceof sdk().ProtocolError)
      return failureResult("failed", "MCP_ERROR", servers.masked(server.id, error.message));
    const why = await servers.explain(server.id, connection, error);
    if (!sent || needsLogin(error)) return unsent(why);
    // A stdio server is known to have stopped, as a cancelled command is.
    if (signal.aborted && !(effect && connection.http))
      return failureResult("cancelled", "CANCELLED", "[cancelled; it may have partly run]");
    if (!effect) return failureResult("failed", "MCP_UNAVAILABLE", why);
    return failureResult(
      "indeterminate",
      "MCP_CONNECTION_LOST",
      `The call was sent, and no answer came. It may have run in part, in full or not at all.\nDo not repeat it unless the user says so.\n${why}`,
    );
  }
}

/** Asked before every call, since a server need not say when it changes. */
export async function checkUnchanged(
  servers: Servers,
  { id, name }: ServerRef,
  item: McpItem,
  client: Client,
  signal: AbortSignal,
): Promise<void> {
  const now = await listItems(client, signal, [item.kind]);
  const namesakes = now.filter((each) => keyOf(each) === keyOf(item));
  if (namesakes.length > 0 && namesakes.every(({ fingerprint }) => fingerprint === item.fingerprint)) return;
  const others = servers.records.get(id).items.filter(({ kind }) => kind !== item.kind);
  servers.records.update(id, { items: inOrder([...others, ...servers.masked(id, now)]), listedAtMs: Date.now() });
  const why = `${item.name} has changed since it was bound, so it is blocked. The user can look at it with: qi mcp bind ${name}`;
  throw new ToolFailure("MCP_CHANGED", why, { outcome: "denied" });
}

export async function request(
  client: Client,
  { kind, name }: McpItem,
  args: Arguments,
  options: { signal: AbortSignal; timeout: number },
): Promise<Answer> {
  if (kind === "tool") {
    // Without the library's own check of the result, which would fail a call that has run.
    const {
      content = [],
      structuredContent,
      isError,
    } = await client.request({ method: "tools/call", params: { name, arguments: args } }, options);
    const structured: ContentBlock[] = structuredContent
      ? [{ type: "text", text: JSON.stringify(structuredContent) }]
      : [];
    return { content: content.length > 0 ? content : structured, failed: isError };
  }
  const words = Object.fromEntries(Object.entries(args).map(([key, value]) => [key, String(value)]));
  if (kind === "prompt")
    return {
      content: (await client.getPrompt({ name, arguments: words }, options)).messages.map(({ content }) => content),
    };
  const uri = kind === "template" ? new (sdk().UriTemplate)(name).expand(words) : name;
  const { contents } = await client.readResource({ uri }, { ...options, cacheMode: "bypass" });
  return { content: contents.map((resource) => ({ type: "resource", resource })) };
}

export function textOf(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return `[resource ${block.uri}] ${block.description ?? block.name}`;
  if (block.type !== "resource") return `[${block.mimeType} left out]`;
  const { resource } = block;
  if ("text" in resource) return resource.text;
  return resource.mimeType?.startsWith("text/")
    ? Buffer.from(resource.blob, "base64").toString()
    : `[${resource.uri}: ${resource.mimeType ?? "binary data"} left out]`;
}

async function resultOf({ content, failed }: Answer, { id }: ServerRef, context: Context): Promise<Result> {
  const { servers, artifacts } = context;
  const [capture, images]: [Capture, Image[]] = [new Capture(), []];
  for (const block of content) {
    const wanted = block.type === "image" && images.length < MAX_IMAGES;
    const shown = wanted && (await prepareImage(Buffer.from(block.data, "base64"), artifacts).catch(() => undefined));
    if (shown) images.push(shown.image);
    const text = shown ? shown.text : servers.masked(id, textOf(block));
    capture.add(Buffer.from(`${text}\n`));
  }
  const { output, artifact, masked } = await capture.finish(context);
  return { ...(failed ? failureResult("failed", "MCP_ERROR", output) : completed(output)), artifact, images, masked };
}
