// Stores an encrypted record for each MCP server: its declaration, secrets, tokens, last listing of items, and
// bindings. A binding is the user's approval of one item's exact definition.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { mapStrings, substituteVariables, WORKSPACE_VARIABLES } from "../../proto/domain/mcp-variables.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import { type McpCatalog, McpDeclaration, McpRecord } from "../../proto/gen/qi/v1/mcp.ts";
import { writeDurably } from "../../proto/sys/disk.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { statePath } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { seal, unseal } from "../../proto/sys/seal.ts";

export class ServerRecords {
  readonly #root: string;
  readonly #cache = new Map<string, McpRecord>();

  constructor(home: string) {
    this.#root = statePath(home, "mcp");
  }

  /** Returns an empty record for a server that was never started. */
  get(id: string): McpRecord {
    if (!this.#cache.has(id) && existsSync(this.#path(id))) {
      const bytes = unseal(this.#root, readFileSync(this.#path(id)));
      if (bytes) this.#cache.set(id, McpRecord.decode(bytes));
    }
    return this.#cache.get(id) ?? McpRecord.create();
  }

  update(id: string, change: Partial<McpRecord>): McpRecord {
    const record = { ...this.get(id), ...change };
    writeDurably(this.#path(id), seal(this.#root, McpRecord.encode(record).finish()));
    this.#cache.set(id, record);
    return record;
  }

  async forget(id: string): Promise<void> {
    await removeTree(this.#directory(id));
    this.#cache.delete(id);
  }

  /** Returns where the server's caches are kept. They are private, so that no command can plant code for it to run. */
  storeDirectory(id: string): string {
    return this.#directory(id);
  }

  #path(id: string): string {
    return join(this.#directory(id), "record.v1");
  }

  #directory(id: string): string {
    if (!/^[0-9a-f]{32}$/.test(id)) throw new Refusal(`${JSON.stringify(id)} is not a server's id.`);
    return join(this.#root, id);
  }
}

/** Lists each item with its state: `quarantined` (not approved), `bound`, or `changed` since it was approved. */
export function catalogOf({ items, bindings, listedAtMs }: McpRecord): McpCatalog {
  const bound = new Map(bindings.map((binding) => [keyOf(binding.item), binding]));
  const entries = items.map((item) => {
    const { item: boundItem, capability = "no_capability" } = bound.get(keyOf(item)) ?? {};
    if (!boundItem) return { item, capability, state: "quarantined" } as const;
    return { item, capability, state: boundItem.fingerprint === item.fingerprint ? "bound" : "changed" } as const;
  });
  return { entries, listedAtMs };
}

export function keyOf(item: { kind: string; name: string } | undefined): string {
  return `${item?.kind} ${item?.name}`;
}

/** Returns the declaration with its variables filled in. */
export function declarationOf(
  { declaration = McpDeclaration.create(), variables }: McpRecord,
  workspace = "",
): McpDeclaration {
  return mapStrings(declaration, (text) =>
    substituteVariables(text, (name, fallback) => {
      if (WORKSPACE_VARIABLES.includes(name)) return workspace;
      const value = (Object.hasOwn(variables, name) && variables[name]) || fallback;
      if (value === undefined) throw refusal("mcpNeedsVariable", { server: declaration.name, variable: name });
      return value;
    }),
  );
}
