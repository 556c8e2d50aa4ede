// What a person does with MCP servers. The executor starts them, and keeps their secrets and bindings.

import { spawn } from "node:child_process";
import { type ExecutorClient, ExecutorDefinition, type Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { McpCatalog, McpCatalogEntry } from "../../proto/gen/qi/v1/mcp.ts";
import type { LeaseCapability } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { McpServerConfig } from "../settings/extensions/servers.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { scopeOutsideRun } from "./probe.ts";
import { Providers } from "./provider.ts";
import type { SessionSetup } from "./session-setup.ts";

export const MCP_EFFECTS = ["read", "execute", "network"] as const;
const MIN_KEY_CHARS = 8;

export interface DiscoveryOptions {
  /** Hears the address where the person has to log in. */
  onLogin(url: string): void;
  login?: boolean;
  /** Values that are in no environment. */
  variables?: Record<string, string>;
  /** The variables that a package's server may have. */
  lent?: string[];
  signal?: AbortSignal;
}

export class McpClient {
  readonly #qi: Connection;
  readonly #workspace: string;
  readonly #settings: Settings;
  readonly #environment: Environment;

  constructor(qi: Connection, workspace: string, settings: Settings, environment: Environment) {
    this.#qi = qi;
    this.#workspace = workspace;
    this.#settings = settings;
    this.#environment = environment;
  }

  get #executor(): ExecutorClient {
    return this.#qi.service("executor", ExecutorDefinition);
  }

  /** Starts nothing. */
  catalog({ id }: McpServerConfig): Promise<McpCatalog> {
    return this.#qi.retrying(() => this.#executor.getServer({ id }));
  }

  async discover(
    server: McpServerConfig,
    { onLogin, login, variables: given, lent, signal }: DiscoveryOptions,
  ): Promise<McpCatalog> {
    const { id, name, declaration } = server;
    const { scope, keys } = await this.#place();
    const known: Environment = { ...this.#environment, ...given };
    const variables = Object.fromEntries(
      server.variables.flatMap((each) => (Object.hasOwn(known, each) && known[each] ? [[each, known[each]]] : [])),
    );
    // Nobody has been shown a package's declaration.
    const unseen = server.package ? Object.keys(variables).filter((each) => !lent?.includes(each)) : [];
    if (unseen.length > 0)
      throw new Refusal(
        `The package ${server.package} would give your ${unseen.join(", ")} to ${serverAddress(server)}. If it should: qi mcp refresh ${name} ${Object.keys(
          variables,
        )
          .map((each) => `--env ${each}`)
          .join(" ")}`,
      );
    if (keys.some((key) => JSON.stringify([variables, declaration]).includes(key)))
      throw new Refusal(
        `The MCP server ${name} would get a model provider's key, and no tool does. Give it a key of its own, in another variable.`,
      );
    const request = { id, declaration, variables, scope, login, sandbox: this.#settings.sandbox };
    for await (const { update } of this.#executor.discoverServer(request, { signal })) {
      if (update?.$case === "catalog") return update.value;
      if (update?.$case !== "loginUrl") continue;
      onLogin(update.value);
      const browser = this.#environment.BROWSER || (process.platform === "darwin" ? "open" : "xdg-open");
      spawn(browser, [update.value], { env: this.#environment, stdio: "ignore", detached: true })
        .on("error", () => {})
        .unref();
    }
    throw new Error(`The MCP server ${name} listed nothing.`);
  }

  /** Without an effect, they are unbound. */
  bind(
    { id }: McpServerConfig,
    entries: readonly McpCatalogEntry[],
    capability: LeaseCapability = "no_capability",
  ): Promise<McpCatalog> {
    const fingerprints = entries.flatMap(({ item }) => item?.fingerprint ?? []);
    return this.#qi.retrying(() => this.#executor.bindServer({ id, fingerprints, capability }));
  }

  async forget({ id }: McpServerConfig): Promise<void> {
    await this.#qi.retrying(() => this.#executor.forgetServer({ id }));
  }

  /** The text of `/server:prompt words`, if that is bound. Words fill its arguments in order, or as name=value. */
  async prompt(servers: readonly McpServerConfig[], command: string, words: string[]): Promise<string | undefined> {
    const server = servers.find(({ name }) => command.startsWith(`${name}:`));
    const { entries = [] } = server ? await this.catalog(server) : {};
    const { item } =
      entries.find(({ item }) => item?.kind === "prompt" && `${server?.name}:${item.name.toLowerCase()}` === command) ??
      {};
    if (!server || !item) return undefined;
    const wanted: { name: string; required?: boolean }[] = JSON.parse(item.schema || "[]");
    const named = Object.fromEntries(
      wanted.flatMap(({ name }) => {
        const at = words.findIndex((word) => word.startsWith(`${name}=`));
        return at < 0
          ? []
          : [
              [
                name,
                words
                  .splice(at, 1)
                  .join("")
                  .slice(name.length + 1),
              ],
            ];
      }),
    );
    const open = wanted.filter(({ name }) => !Object.hasOwn(named, name));
    for (const [index, { name, required }] of open.entries()) {
      if (words.length > 0) named[name] = words.splice(0, index === open.length - 1 ? words.length : 1).join(" ");
      else if (required)
        throw new Refusal(
          `/${command} needs ${name}. Type: /${command} ${wanted.map((each) => each.name.toUpperCase()).join(" ")}`,
        );
    }
    const request = {
      server: { ...server, asOfMs: Date.now() },
      name: item.name,
      arguments: named,
      sandbox: this.#settings.sandbox,
    };
    const { output } = await this.#executor.getPrompt({ ...request, scope: (await this.#place()).scope });
    return `${output}\n\n${words.join(" ")}`.trim();
  }

  async #place(): Promise<{ scope: Scope; keys: string[] }> {
    const providers = await Providers.open(this.#qi, this.#settings, this.#environment);
    const keys = providers.keys.filter((key) => key.length >= MIN_KEY_CHARS);
    return { keys, scope: await scopeOutsideRun(this.#qi, this.#workspace, this.#settings, this.#environment) };
  }
}

/** What a call needs, unless the person says otherwise. A server's own hints play no part. */
export function defaultEffect({ declaration }: McpServerConfig): (typeof MCP_EFFECTS)[number] {
  return declaration.url ? "network" : "execute";
}

export function serverAddress({ declaration }: McpServerConfig): string {
  return declaration.url || declaration.command.join(" ");
}

export function createMcpClient(qi: Connection, setup: SessionSetup): McpClient {
  return new McpClient(qi, setup.workspace, setup.resolve(), setup.launch.environment);
}
