// What a server offers: listing it, fingerprinting it, and searching what is bound.
import type { Client } from "@modelcontextprotocol/client";
import type { McpItem, McpItemKind } from "../../proto/gen/qi/v1/mcp.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { MAX_MCP_ITEMS, MCP_CALL_MS } from "../base/limits.ts";
import { sdk } from "./library.ts";

const KINDS: readonly McpItemKind[] = ["tool", "prompt", "resource", "template"];
const MAX_DESCRIPTION_CHARS = 4000;
const MAX_SCHEMA_CHARS = 32_000;
const MATCHES = 8;
const MATCHES_CHARS = 24_000;
const MAX_NAMED = 500;

interface Said {
  description?: string;
  title?: string;
}

export interface Found {
  server: string;
  item: McpItem;
}

/** In an order of its own, so that the server's makes no difference. */
export async function listItems(
  client: Client,
  signal: AbortSignal,
  kinds: readonly McpItemKind[] = KINDS,
): Promise<McpItem[]> {
  const items: McpItem[] = [];
  for (const kind of kinds) items.push(...(await listKind(client, kind, signal)));
  if (items.length > MAX_MCP_ITEMS) throw new Refusal(`It lists over ${MAX_MCP_ITEMS} tools, prompts and resources.`);
  return inOrder(items);
}

export function inOrder(items: readonly McpItem[]): McpItem[] {
  return items.toSorted((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || a.name.localeCompare(b.name, "en"));
}

async function listKind(client: Client, kind: McpItemKind, signal: AbortSignal): Promise<McpItem[]> {
  const [has, options] = [
    client.getServerCapabilities(),
    { signal, timeout: MCP_CALL_MS, cacheMode: "refresh" } as const,
  ];
  const item = (
    name: string,
    { description, title }: Said,
    schema: unknown,
    whole: unknown,
    claimsReadOnly = false,
  ): McpItem => ({
    ...{ kind, name, claimsReadOnly },
    description: (description ?? title ?? "").slice(0, MAX_DESCRIPTION_CHARS).toWellFormed(),
    schema: (JSON.stringify(schema) ?? "").slice(0, MAX_SCHEMA_CHARS).toWellFormed(),
    fingerprint: sha256(canonical([kind, name, description, title, whole])),
  });
  if (kind === "tool") {
    const { tools = [] } = has?.tools ? await client.listTools(undefined, options) : {};
    return tools.map((each) =>
      item(
        each.name,
        each,
        each.inputSchema,
        [each.inputSchema, each.outputSchema, each.annotations],
        each.annotations?.readOnlyHint,
      ),
    );
  }
  if (kind === "prompt") {
    const { prompts = [] } = has?.prompts ? await client.listPrompts(undefined, options) : {};
    return prompts.map((each) => item(each.name, each, each.arguments, each.arguments));
  }
  if (!has?.resources) return [];
  if (kind === "resource")
    return (await client.listResources(undefined, options)).resources.map((each) =>
      item(each.uri, each, undefined, each.name),
    );
  // Many servers that have resources do not know this request.
  const { resourceTemplates = [] } = await client.listResourceTemplates(undefined, options).catch((error: unknown) => {
    if (error instanceof sdk().ProtocolError) return { resourceTemplates: [] };
    throw error;
  });
  return resourceTemplates.map((each) => item(each.uriTemplate, each, undefined, each.name));
}

function canonical(value: unknown): string {
  return JSON.stringify(value, (_, inner: unknown) =>
    typeof inner === "object" && inner && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner,
  );
}

/** The best matches, with their arguments. With none, all that there is, by name. */
export function search(all: readonly Found[], query: string): string {
  const words = [...new Set(query.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [])].map((word) =>
    word.replace(/(?<=...)s$/, ""),
  );
  const texts = all.map(({ server, item }) => [`${server} ${item.name}`.toLowerCase(), item.description.toLowerCase()]);
  // A word counts for more the fewer items have it, and in a name.
  const weights = words.map((word) => 1 / (texts.filter((each) => each.join(" ").includes(word)).length || 1));
  const scores = texts.map(([name = "", about = ""]) =>
    words.reduce(
      (sum, word, at) => sum + (weights[at] ?? 0) * (name.includes(word) ? 3 : Number(about.includes(word))),
      0,
    ),
  );
  let size = 0;
  const best = all
    .flatMap((found, index) => (scores[index] ? { ...found, score: scores[index] } : []))
    .sort((a, b) => b.score - a.score)
    .slice(0, MATCHES)
    .map(({ server, item }) =>
      [
        `server: ${server}, name: ${item.name} (${item.kind})`,
        item.description,
        item.schema && `arguments: ${item.schema}`,
      ]
        .filter(Boolean)
        .join("\n"),
    )
    .filter((text, index) => {
      size += text.length;
      return index === 0 || size <= MATCHES_CHARS;
    });
  if (best.length > 0) return best.join("\n\n");
  const names = all.slice(0, MAX_NAMED).map(({ server, item }) => `${server}: ${item.name}`);
  return `${query && "Nothing matches. "}Search for one of these ${all.length} to see its arguments:\n${names.join("\n")}`;
}
