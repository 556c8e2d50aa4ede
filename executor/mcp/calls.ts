// Calls an item (a tool, prompt or resource) of an MCP server, and converts the reply or error to a Result. Only bound
// items can be called, which are those whose exact definition the user has approved.

import type { Client, ContentBlock, Tool } from "@modelcontextprotocol/client";
import { failureResult } from "../../proto/domain/results.ts";
import type { ServerRef } from "../../proto/gen/qi/v1/extensions.ts";
import type { McpItem } from "../../proto/gen/qi/v1/mcp.ts";
import type { Image, Result } from "../../proto/gen/qi/v1/types.ts";
import { problemOf } from "../../proto/rpc/errors.ts";
import { messageOf, rethrowIfBug } from "../../proto/sys/errors.ts";
import { logIfBug } from "../base/bugs.ts";
import { MCP_CALL_MS } from "../base/limits.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import { prepareImage } from "../media/images.ts";
import type { CommandContext } from "../process/context.ts";
import { OutputCapture } from "../process/output.ts";
import type { Connection } from "./connection.ts";
import { needsLogin } from "./handshake.ts";
import { listItems, sortItems } from "./items.ts";
import { loadSdk } from "./load-sdk.ts";
import { keyOf } from "./records.ts";
import type { McpServers } from "./servers.ts";

const MAX_IMAGES = 8;

export type Arguments = Record<string, unknown>;

interface ServerCallContext extends CommandContext {
  servers: McpServers;
}

export interface ServerReply {
  content: ContentBlock[];
  failed?: boolean;
}

export async function callServer(
  server: ServerRef,
  item: McpItem,
  args: Arguments,
  isEffect: boolean,
  context: ServerCallContext,
): Promise<Result> {
  const { servers, scope, sandbox, signal } = context;
  const notSent = (failure: unknown): Result => {
    if (signal.aborted) return failureResult("cancelled", "CANCELLED", "[cancelled before it was sent]");
    return failureResult("failed", "MCP_UNAVAILABLE", describeForModel(failure));
  };
  let connection: Connection;
  try {
    connection = await servers.connect(server, scope, sandbox, isEffect, signal);
  } catch (error) {
    rethrowIfBug(error);
    return notSent(error);
  }
  let isSent = false;
  try {
    if (await hasItemChanged(servers, server, item, connection.client, signal)) {
      const why = `${item.name} has changed since it was bound, so it is blocked. The user can look at it with: qi mcp bind ${server.name}`;
      throw new ToolFailure("MCP_CHANGED", why, { outcome: "denied" });
    }
    isSent = true;
    const timeout = servers.records.get(server.id).declaration?.timeoutMs || MCP_CALL_MS;
    const reply = await sendRequest(connection.client, item, args, { signal, timeout });
    return await resultOfReply(reply, server, context);
  } catch (error) {
    if (error instanceof ToolFailure) throw error;
    if (error instanceof loadSdk().ProtocolError) {
      return failureResult("failed", "MCP_ERROR", servers.maskSecrets(server.id, error.message));
    }
    const failure = await servers.closeAndExplain(server.id, connection, error);
    // Once an effect was sent, the result must be indeterminate even after a bug, so that the call is not retried.
    if (isSent && isEffect) logIfBug(error);
    else rethrowIfBug(error);
    if (!isSent || needsLogin(error)) return notSent(failure);
    // Closing the connection killed a stdio server, so its call has certainly stopped. An HTTP server may carry on.
    if (signal.aborted && !(isEffect && connection.http)) {
      return failureResult("cancelled", "CANCELLED", "[cancelled; it may have partly run]");
    }
    if (!isEffect) return failureResult("failed", "MCP_UNAVAILABLE", failure.message);
    return failureResult(
      "indeterminate",
      "MCP_CONNECTION_LOST",
      `The call was sent, and no answer came. It may have run in part, in full or not at all.\nDo not repeat it unless the user says so.\n${failure.message}`,
    );
  }
}

/** The model cannot log in, so it is given the command to pass on to the user. */
function describeForModel(failure: unknown): string {
  const problem = problemOf(failure);
  if (problem?.code !== "mcpNeedsLogin") return messageOf(failure);
  const { server } = problem.values;
  return `The MCP server ${server} needs the user to log in: qi mcp login ${server}`;
}

/**
 * Returns whether the item's definition differs from the bound one, and if so stores the server's new listing. This
 * runs before every call, since servers are not required to announce changes.
 */
export async function hasItemChanged(
  servers: McpServers,
  { id }: ServerRef,
  item: McpItem,
  client: Client,
  signal: AbortSignal,
): Promise<boolean> {
  const currentItems = await listItems(client, signal, [item.kind]);
  const sameName = currentItems.filter((each) => keyOf(each) === keyOf(item));
  if (sameName.length > 0 && sameName.every(({ fingerprint }) => fingerprint === item.fingerprint)) return false;
  const others = servers.records.get(id).items.filter(({ kind }) => kind !== item.kind);
  servers.records.update(id, {
    items: sortItems([...others, ...servers.maskSecrets(id, currentItems)]),
    listedAtMs: Date.now(),
  });
  return true;
}

export async function sendRequest(
  client: Client,
  { kind, name, schema }: McpItem,
  args: Arguments,
  options: { signal: AbortSignal; timeout: number },
): Promise<ServerReply> {
  if (kind === "tool") {
    // From MCP's revision 2026-07-28, the input schema says which arguments also go in HTTP headers. Given a
    // definition, the SDK never sends a call again. It gets no output schema, because validation would fail a call that
    // has already run.
    const toolDefinition = { name, inputSchema: parseInputSchema(schema) };
    const result = await client.callTool({ name, arguments: args }, { ...options, toolDefinition });
    const { content = [], structuredContent, isError } = result;
    const structured: ContentBlock[] =
      structuredContent !== undefined ? [{ type: "text", text: JSON.stringify(structuredContent) }] : [];
    return { content: content.length > 0 ? content : structured, failed: isError };
  }
  const strings = Object.fromEntries(Object.entries(args).map(([key, value]) => [key, String(value)]));
  if (kind === "prompt") {
    const { messages } = await client.getPrompt({ name, arguments: strings }, options);
    return { content: messages.map(({ content }) => content) };
  }
  const uri = kind === "template" ? new (loadSdk().UriTemplate)(name).expand(strings) : name;
  const { contents } = await client.readResource({ uri }, { ...options, cacheMode: "bypass" });
  return { content: contents.map((resource) => ({ type: "resource", resource })) };
}

/** A schema that was too long to keep whole is no longer JSON. */
function parseInputSchema(schema: string): Tool["inputSchema"] {
  try {
    return JSON.parse(schema);
  } catch {
    return { type: "object" };
  }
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

async function resultOfReply(
  { content, failed }: ServerReply,
  { id }: ServerRef,
  context: ServerCallContext,
): Promise<Result> {
  const { servers, artifacts } = context;
  const capture = new OutputCapture();
  const images: Image[] = [];
  for (const block of content) {
    const wanted = block.type === "image" && images.length < MAX_IMAGES;
    // An image that cannot be decoded, or is over the limit, is replaced by a placeholder in the text.
    const shown = wanted && (await prepareImage(Buffer.from(block.data, "base64"), artifacts).catch(logIfBug));
    if (shown) images.push(shown.image);
    const text = shown ? shown.text : servers.maskSecrets(id, textOf(block));
    capture.add(Buffer.from(`${text}\n`));
  }
  const { output, artifact, masked } = await capture.finish(context);
  const result = failed ? failureResult("failed", "MCP_ERROR", output) : completedResult(output);
  return { ...result, artifact, images, masked };
}
