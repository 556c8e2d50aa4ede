// What is kept of each server, sealed: its declaration, secrets, tokens, last listing and bindings.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { mapTexts, substitute, WORKSPACE_VARIABLES } from "../../proto/domain/mcp-variables.ts";
import { type McpCatalog, McpDeclaration, McpRecord } from "../../proto/gen/qi/v1/mcp.ts";
import { writeDurably } from "../../proto/sys/disk.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { statePath } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { seal, unseal } from "../../proto/sys/seal.ts";

export class Records {
  readonly #root: string;
  readonly #known = new Map<string, McpRecord>();

  constructor(home: string) {
    this.#root = statePath(home, "mcp");
  }

  /** An empty one, for a server that was never started. */
  get(id: string): McpRecord {
    if (!this.#known.has(id) && existsSync(this.#path(id))) {
      const bytes = unseal(this.#root, readFileSync(this.#path(id)));
      if (bytes) this.#known.set(id, McpRecord.decode(bytes));
    }
    return this.#known.get(id) ?? McpRecord.create();
  }

  update(id: string, change: Partial<McpRecord>): McpRecord {
    const record = { ...this.get(id), ...change };
    writeDurably(this.#path(id), seal(this.#root, McpRecord.encode(record).finish()));
    this.#known.set(id, record);
    return record;
  }

  async forget(id: string): Promise<void> {
    await removeTree(this.#directory(id));
    this.#known.delete(id);
  }

  /** Where its own cache and layer are, so that no command can plant code for it to run. */
  store(id: string): string {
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

export function catalogOf({ items, bindings, listedAtMs }: McpRecord): McpCatalog {
  const bound = new Map(bindings.map((binding) => [keyOf(binding.item), binding]));
  const entries = items.map((item) => {
    const { item: was, capability = "no_capability" } = bound.get(keyOf(item)) ?? {};
    return {
      item,
      capability,
      state: !was ? "quarantined" : was.fingerprint === item.fingerprint ? "bound" : "changed",
    } as const;
  });
  return { entries, listedAtMs };
}

export function keyOf(item: { kind: string; name: string } | undefined): string {
  return `${item?.kind} ${item?.name}`;
}

/** With its variables filled in. */
export function declarationOf(
  { declaration = McpDeclaration.create(), variables }: McpRecord,
  workspace = "",
): McpDeclaration {
  return mapTexts(declaration, (text) =>
    substitute(text, (name, fallback) => {
      if (WORKSPACE_VARIABLES.includes(name)) return workspace;
      const value = (Object.hasOwn(variables, name) && variables[name]) || fallback;
      if (value === undefined)
        throw new Refusal(
          `The MCP server ${declaration.name} needs ${name}. Export it where you type qi mcp add or qi mcp refresh.`,
        );
      return value;
    }),
  );
}
