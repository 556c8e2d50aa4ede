// Lists and fingerprints an MCP server's items (its tools, prompts and resources), and searches the bound items, which
// are those that the user has approved.
import type { Client } from "@modelcontextprotocol/client";
import type { McpItem, McpItemKind } from "../../proto/gen/qi/v1/mcp.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { MAX_MCP_ITEMS, MCP_CALL_MS } from "../base/limits.ts";
import { loadSdk } from "./load-sdk.ts";

const KINDS: readonly McpItemKind[] = ["tool", "prompt", "resource", "template"];
const MAX_DESCRIPTION_CHARS = 4000;
const MAX_SCHEMA_CHARS = 32_000;
const MAX_MATCHES = 8;
const MAX_MATCHES_CHARS = 24_000;
const MAX_LISTED_NAMES = 500;
/** A query word scores this many times more in an item's name than in its description. */
const NAME_WEIGHT = 3;

interface Described {
  description?: string;
  title?: string;
}

export interface BoundItem {
  server: string;
  item: McpItem;
}

/** The items are sorted, so that the server's own order makes no difference. */
export async function listItems(
  client: Client,
  signal: AbortSignal,
  kinds: readonly McpItemKind[] = KINDS,
): Promise<McpItem[]> {
  const items: McpItem[] = [];
  for (const kind of kinds) items.push(...(await listKind(client, kind, signal)));
  if (items.length > MAX_MCP_ITEMS) throw new Refusal(`It lists over ${MAX_MCP_ITEMS} tools, prompts and resources.`);
  return sortItems(items);
}

export function sortItems(items: readonly McpItem[]): McpItem[] {
  return items.toSorted((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || a.name.localeCompare(b.name, "en"));
}

async function listKind(client: Client, kind: McpItemKind, signal: AbortSignal): Promise<McpItem[]> {
  const capabilities = client.getServerCapabilities();
  const options = { signal, timeout: MCP_CALL_MS, cacheMode: "refresh" } as const;
  if (kind === "tool") {
    if (!capabilities?.tools) return [];
    const { tools = [] } = await client.listTools(undefined, options);
    return tools.map((tool) => {
      const definition = [tool.inputSchema, tool.outputSchema, tool.annotations];
      const item = makeItem(kind, tool.name, tool, tool.inputSchema, definition);
      return { ...item, claimsReadOnly: tool.annotations?.readOnlyHint ?? false };
    });
  }
  if (kind === "prompt") {
    if (!capabilities?.prompts) return [];
    const { prompts = [] } = await client.listPrompts(undefined, options);
    return prompts.map((prompt) => makeItem(kind, prompt.name, prompt, prompt.arguments, prompt.arguments));
  }
  if (!capabilities?.resources) return [];
  if (kind === "resource") {
    const { resources } = await client.listResources(undefined, options);
    return resources.map((resource) => makeItem(kind, resource.uri, resource, undefined, resource.name));
  }
  // Many servers that have resources do not implement this request.
  const { resourceTemplates = [] } = await client.listResourceTemplates(undefined, options).catch((error: unknown) => {
    if (error instanceof loadSdk().ProtocolError) return { resourceTemplates: [] };
    throw error;
  });
  return resourceTemplates.map((template) => makeItem(kind, template.uriTemplate, template, undefined, template.name));
}

/** `schema` is shown to the model. The fingerprint hashes the kind, name, description, title and `definition`. */
function makeItem(
  kind: McpItemKind,
  name: string,
  { description, title }: Described,
  schema: unknown,
  definition: unknown,
): McpItem {
  return {
    kind,
    name,
    claimsReadOnly: false,
    description: (description ?? title ?? "").slice(0, MAX_DESCRIPTION_CHARS).toWellFormed(),
    schema: (JSON.stringify(schema) ?? "").slice(0, MAX_SCHEMA_CHARS).toWellFormed(),
    fingerprint: sha256(canonicalJson([kind, name, description, title, definition])),
  };
}

/** Returns JSON with each object's keys sorted. */
function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, inner: unknown) => {
    if (typeof inner !== "object" || !inner || Array.isArray(inner)) return inner;
    return Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

/** Describes the best matches with their arguments. If nothing matches, it lists all items by name. */
export function searchItems(all: readonly BoundItem[], query: string): string {
  const best: string[] = [];
  let size = 0;
  for (const match of rankItems(all, query).slice(0, MAX_MATCHES)) {
    const text = describeItem(match);
    size += text.length;
    if (best.length > 0 && size > MAX_MATCHES_CHARS) break;
    best.push(text);
  }
  if (best.length > 0) return best.join("\n\n");
  const names = all.slice(0, MAX_LISTED_NAMES).map(({ server, item }) => `${server}: ${item.name}`);
  return `${query && "Nothing matches. "}Search for one of these ${all.length} to see its arguments:\n${names.join("\n")}`;
}

/** Returns the matching items, best first. Rare words score higher, and so do words in an item's name. */
function rankItems(all: readonly BoundItem[], query: string): BoundItem[] {
  const distinctWords = new Set(query.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []);
  const singulars = [...distinctWords].map((word) => word.replace(/(?<=...)s$/, ""));
  const scored = all.map((bound) => ({
    bound,
    name: `${bound.server} ${bound.item.name}`.toLowerCase(),
    description: bound.item.description.toLowerCase(),
    score: 0,
  }));
  for (const word of singulars) {
    const matches = scored.filter(({ name, description }) => name.includes(word) || description.includes(word));
    const weight = 1 / matches.length;
    for (const match of matches) match.score += match.name.includes(word) ? weight * NAME_WEIGHT : weight;
  }
  const matching = scored.filter(({ score }) => score > 0);
  return matching.sort((a, b) => b.score - a.score).map(({ bound }) => bound);
}

function describeItem({ server, item }: BoundItem): string {
  const lines = [`server: ${server}, name: ${item.name} (${item.kind})`, item.description];
  if (item.schema) lines.push(`arguments: ${item.schema}`);
  return lines.filter(Boolean).join("\n");
}
