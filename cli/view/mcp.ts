// Describes MCP servers and their catalogs of tools, prompts and resources. The model can use an item only after the
// user has "bound" (approved) it. Until then it is "quarantined".
import type { McpCatalog, McpCatalogEntry, McpDeclaration } from "../../proto/gen/qi/v1/mcp.ts";
import { escapeInvisibleCharacters } from "./text.ts";

/** Matches each `description` string in a serialised JSON Schema. */
const SCHEMA_DESCRIPTION = /"description":("(?:[^"\\]|\\.)*")/g;

interface Server {
  name: string;
  /** It is "project" or "user", by whose file declares the server. */
  scope: string;
  path: string;
  package?: string;
  declaration: McpDeclaration;
}

export function serverJson(server: Server, { entries, listedAtMs }: McpCatalog): object {
  const { name, scope, path, declaration } = server;
  return {
    name,
    scope,
    path,
    package: server.package ?? null,
    command: declaration.url ? null : declaration.command,
    url: declaration.url || null,
    listed: listedAtMs ? new Date(listedAtMs).toISOString() : null,
    items: entries.map(({ item, state, capability }) => ({
      ...item,
      state,
      effect: state === "quarantined" ? null : capability,
    })),
  };
}

export function countInState({ entries }: McpCatalog, state: McpCatalogEntry["state"]): number {
  return entries.filter((each) => each.state === state).length;
}

/** Shows all the text that the model would get about an item, because that is what the user approves by binding it. */
export function describeItem({ item }: McpCatalogEntry): string {
  const hint = item?.claimsReadOnly ? ", says that it only reads" : "";
  const heading = `${item?.name.replaceAll("\n", " ")} (${item?.kind}${hint})`;
  const texts = [item?.description ?? ""];
  for (const [, quoted = ""] of (item?.schema ?? "").matchAll(SCHEMA_DESCRIPTION))
    texts.push(`· ${JSON.parse(quoted)}`);
  const lines = texts.flatMap((text) => text.split("\n")).filter((line) => line.trim());
  const body = lines.map((line) => `  ${line.trim()}`);
  return escapeInvisibleCharacters([heading, ...body].join("\n"));
}
