// The client side of managing MCP servers. To "discover" a server is to start it and list its tools, prompts and
// resources as a catalog. To "bind" a catalog entry is to approve it and choose the capability that calling it needs.
// The executor starts the servers, and stores their secrets and bindings.

import { type ExecutorClient, ExecutorDefinition, type Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { McpCatalog, McpCatalogEntry } from "../../proto/gen/qi/v1/mcp.ts";
import type { LeaseCapability } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { McpServerConfig } from "../settings/extensions/servers.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import { openBrowser } from "./browser.ts";
import type { Connection } from "./client.ts";
import { buildScopeOutsideRun } from "./executor-queries.ts";
import { Providers } from "./provider.ts";
import type { SessionSetup } from "./session-setup.ts";

/** The capabilities that a catalog entry can be bound to. The flag `--effect` names one. */
export const MCP_CAPABILITIES = ["read", "execute", "network"] as const;
/** A shorter API key is not searched for in a server's declaration, because it could match by chance. */
const MIN_KEY_CHARS = 8;

export interface DiscoveryOptions {
  /** Called with the URL at which the user has to log in. */
  onLogin(url: string): void;
  /** The user logs in again, even if a token is stored. */
  login?: boolean;
  /** These values are used in addition to the environment's variables. */
  variables?: Record<string, string>;
  /** The variables that the user has allowed, with `--env`, for a server that comes from a package. */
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

  /** Returns the stored catalog, without starting the server. */
  catalog({ id }: McpServerConfig): Promise<McpCatalog> {
    return this.#qi.retrying(() => this.#executor.getServer({ id }));
  }

  async discover(
    server: McpServerConfig,
    { onLogin, login, variables: given, lent, signal }: DiscoveryOptions,
  ): Promise<McpCatalog> {
    const { id, name, declaration } = server;
    const { scope, keys } = await this.#readScopeAndKeys();
    const variables = pickVariables(server.variables, { ...this.#environment, ...given });
    checkPackageVariables(server, Object.keys(variables), lent);
    if (keys.some((key) => JSON.stringify([variables, declaration]).includes(key)))
      throw new Refusal(
        `The MCP server ${name} would get a model provider's key, and no tool does. Give it a key of its own, in another variable.`,
      );
    const request = { id, declaration, variables, scope, login, sandbox: this.#settings.sandbox };
    for await (const { update } of this.#executor.discoverServer(request, { signal })) {
      if (update?.$case === "catalog") return update.value;
      if (update?.$case !== "loginUrl") continue;
      onLogin(update.value);
      openBrowser(update.value, this.#environment);
    }
    throw new Error(`The MCP server ${name} listed nothing.`);
  }

  /** Binds the entries to a capability. With no capability, it unbinds them. */
  bind(
    { id }: McpServerConfig,
    entries: readonly McpCatalogEntry[],
    capability: LeaseCapability = "no_capability",
  ): Promise<McpCatalog> {
    // An item's fingerprint is a digest of its definition, so a binding lapses if the server changes that.
    const fingerprints = entries.flatMap(({ item }) => item?.fingerprint ?? []);
    return this.#qi.retrying(() => this.#executor.bindServer({ id, fingerprints, capability }));
  }

  async forget({ id }: McpServerConfig): Promise<void> {
    await this.#qi.retrying(() => this.#executor.forgetServer({ id }));
  }

  /** Expands the slash command `/server:prompt words`. Returns undefined if no server has that prompt. */
  async prompt(servers: readonly McpServerConfig[], command: string, words: string[]): Promise<string | undefined> {
    const server = servers.find(({ name }) => command.startsWith(`${name}:`));
    if (!server) return undefined;
    const { entries } = await this.catalog(server);
    const items = entries.flatMap(({ item }) => item ?? []);
    const item = items.find(
      ({ kind, name }) => kind === "prompt" && `${server.name}:${name.toLowerCase()}` === command,
    );
    if (!item) return undefined;
    const { values, unused } = fillArguments(command, JSON.parse(item.schema || "[]"), words);
    const request = {
      // The executor offers only the items that had been bound at `asOfMs`.
      server: { ...server, asOfMs: Date.now() },
      name: item.name,
      arguments: values,
      sandbox: this.#settings.sandbox,
    };
    const { scope } = await this.#readScopeAndKeys();
    const { output } = await this.#executor.getPrompt({ ...request, scope });
    return `${output}\n\n${unused.join(" ")}`.trim();
  }

  async #readScopeAndKeys(): Promise<{ scope: Scope; keys: string[] }> {
    const providers = await Providers.open(this.#qi, this.#settings, this.#environment);
    const keys = providers.keys.filter((key) => key.length >= MIN_KEY_CHARS);
    const scope = await buildScopeOutsideRun(this.#qi, this.#workspace, this.#settings, this.#environment, providers);
    return { keys, scope };
  }
}

function pickVariables(names: readonly string[], environment: Environment): Record<string, string> {
  const entries = names.flatMap((name) => {
    const value = Object.hasOwn(environment, name) && environment[name];
    return value ? [[name, value]] : [];
  });
  return Object.fromEntries(entries);
}

/**
 * The user has never reviewed a packaged server's declaration, so it gets only the variables that they named with
 * `--env`.
 */
function checkPackageVariables(server: McpServerConfig, wanted: readonly string[], lent: readonly string[] = []): void {
  const notAllowed = wanted.filter((name) => !lent.includes(name));
  if (!server.package || notAllowed.length === 0) return;
  const flags = wanted.map((name) => `--env ${name}`).join(" ");
  throw new Refusal(
    `The package ${server.package} would give your ${notAllowed.join(", ")} to ${serverAddress(server)}. If it should: qi mcp refresh ${server.name} ${flags}`,
  );
}

/**
 * Assigns the typed words to an MCP prompt's arguments. Words like name=value are assigned first. The others fill the
 * remaining arguments in order, and the last argument takes all that is left.
 */
function fillArguments(
  command: string,
  declared: readonly { name: string; required?: boolean }[],
  words: readonly string[],
): { values: Record<string, string>; unused: string[] } {
  const unused = [...words];
  const named: [string, string][] = [];
  for (const { name } of declared) {
    const index = unused.findIndex((word) => word.startsWith(`${name}=`));
    if (index < 0) continue;
    const [word = ""] = unused.splice(index, 1);
    named.push([name, word.slice(name.length + 1)]);
  }
  const values = Object.fromEntries(named);
  const positional = declared.filter(({ name }) => !Object.hasOwn(values, name));
  for (const [index, { name, required }] of positional.entries()) {
    if (unused.length > 0) {
      const isLast = index === positional.length - 1;
      values[name] = unused.splice(0, isLast ? unused.length : 1).join(" ");
    } else if (required) {
      const usage = declared.map((each) => each.name.toUpperCase()).join(" ");
      throw new Refusal(`/${command} needs ${name}. Type: /${command} ${usage}`);
    }
  }
  return { values, unused };
}

/** Returns the capability that a call needs by default. The server's own hints, such as read-only, are not trusted. */
export function defaultCapability({ declaration }: McpServerConfig): (typeof MCP_CAPABILITIES)[number] {
  return declaration.url ? "network" : "execute";
}

export function serverAddress({ declaration }: McpServerConfig): string {
  return declaration.url || declaration.command.join(" ");
}

export function createMcpClient(qi: Connection, setup: SessionSetup): McpClient {
  return new McpClient(qi, setup.workspace, setup.resolve(), setup.launch.environment);
}
