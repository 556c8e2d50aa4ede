import type { McpCatalog, McpCatalogEntry, McpDeclaration } from "../../proto/gen/qi/v1/mcp.ts";
import { revealHidden } from "./text.ts";

interface Server {
  name: string;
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

/** All that the model would be told of it, since that is what a person agrees to. */
export function describeItem({ item }: McpCatalogEntry): string {
  const hint = item?.claimsReadOnly ? ", says that it only reads" : "";
  const notes = [...(item?.schema ?? "").matchAll(/"description":("(?:[^"\\]|\\.)*")/g)].map(
    ([, text = ""]) => `· ${JSON.parse(text)}`,
  );
  const lines = [item?.description ?? "", ...notes].flatMap((text) => text.split("\n")).filter((line) => line.trim());
  return revealHidden(
    [`${item?.name.replaceAll("\n", " ")} (${item?.kind}${hint})`, ...lines.map((line) => `  ${line.trim()}`)].join(
      "\n",
    ),
  );
}
