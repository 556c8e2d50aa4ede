// The MCP servers in use. A Session has at most one connection to each, which ends with its Run.
import type { OAuthClientProvider } from "@modelcontextprotocol/client";
import { mapTexts, mayBeSecret } from "../../proto/domain/mcp-variables.ts";
import { maskOf } from "../../proto/domain/secrets.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { ServerRef } from "../../proto/gen/qi/v1/extensions.ts";
import type { McpItem } from "../../proto/gen/qi/v1/mcp.ts";
import type { LeaseCapability, Sandbox, SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { Turns } from "../base/queues.ts";
import { knownAs } from "../sandbox/port.ts";
import type { Sandboxes } from "../sandbox/sandboxes.ts";
import { Connection } from "./connection.ts";
import { sdk } from "./library.ts";
import { providerOf, savedOf } from "./oauth.ts";
import { declarationOf, Records } from "./records.ts";

interface Kept {
  name: string;
  connection: Connection;
  sandbox: Sandbox;
}

export class Servers {
  readonly records: Records;
  readonly #sandboxes: Sandboxes;
  /** By Session, and then by server. */
  readonly #kept = new Map<string, Map<string, Kept>>();
  readonly #turns = new Turns();

  constructor(home: string, sandboxes: Sandboxes) {
    this.records = new Records(home);
    this.#sandboxes = sandboxes;
  }

  /** As the person saw them when they bound them. */
  bound({ id, asOfMs }: ServerRef): { item: McpItem; capability: LeaseCapability }[] {
    return this.records
      .get(id)
      .bindings.flatMap(({ item, capability, boundAtMs }) => (item && boundAtMs <= asOfMs ? { item, capability } : []));
  }

  /** The caller closes it, also if this throws. */
  async start(
    connection: Connection,
    id: string,
    scope: Scope,
    sandbox: Sandbox,
    signal: AbortSignal,
    provider?: OAuthClientProvider,
  ): Promise<void> {
    const declaration = declarationOf(this.records.get(id), knownAs(sandbox.kind, scope.workspace, scope.origin));
    const place = { sandboxes: this.#sandboxes, scope, sandbox, store: this.records.store(id) };
    await connection.start(
      declaration,
      place,
      provider ?? (declaration.url ? providerOf(this.records, id, declaration) : undefined),
      signal,
    );
  }

  /**
   * A read never starts a server that can write, since only effects are recorded. It does
   * use one that an effect has started, so that the server keeps its state.
   */
  connect(
    { id, name }: ServerRef,
    scope: Scope,
    granted: Sandbox,
    effect: boolean,
    signal: AbortSignal,
  ): Promise<Connection> {
    const session = scope.session?.id ?? "";
    return this.#turns.take(session, async () => {
      const all = this.#kept.get(session) ?? new Map<string, Kept>();
      this.#kept.set(session, all);
      const old = all.get(id);
      const sandbox = { ...granted, writable: granted.writable && (effect || Boolean(old?.sandbox.writable)) };
      const same = old && (old.connection.http || JSON.stringify(old.sandbox) === JSON.stringify(sandbox));
      if (same && (await old.connection.fits())) return old.connection;
      all.delete(id);
      await old?.connection.close();
      const connection = new Connection();
      try {
        await this.start(connection, id, scope, sandbox, signal);
      } catch (error) {
        throw new Error(await this.explain(id, connection, error));
      }
      all.set(id, { name, connection, sandbox });
      return connection;
    });
  }

  /** Closes the connection, and says what went wrong with it. */
  async explain(id: string, connection: Connection, error: unknown): Promise<string> {
    const { name } = this.records.get(id).declaration ?? {};
    const said = await connection.close();
    if (needsLogin(error)) return `The MCP server ${name} needs the user to log in: qi mcp login ${name}`;
    const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : "";
    return this.masked(id, `The MCP server ${name} failed: ${messageOf(error)}${cause}\n${said}`.trim());
  }

  /** A server may repeat its own secrets, which are for it alone. */
  masked<T>(id: string, data: T): T {
    const { declaration, variables } = this.records.get(id);
    const { tokens, client } = savedOf(this.records, id);
    const issued = { access: tokens?.access_token, refresh: tokens?.refresh_token, client: client?.client_secret };
    const secrets = [declaration?.env, declaration?.headers, variables, issued]
      .flatMap((table) => Object.entries<string | undefined>(table ?? {}))
      .flatMap(([name, value = ""]) =>
        [value, value.replace(/^(Bearer|Basic|token) /i, ""), JSON.stringify(value).slice(1, -1)].filter((form) =>
          mayBeSecret(form, name),
        ),
      )
      .sort((a, b) => b.length - a.length);
    return mapTexts(data, (text) =>
      secrets.reduce((rest, secret) => rest.replaceAll(secret, maskOf(sha256(id))), text),
    );
  }

  release({ id }: SessionRef): Promise<unknown> {
    return this.#turns.take(id, () => {
      const all = [...(this.#kept.get(id)?.values() ?? [])];
      this.#kept.delete(id);
      return Promise.all(all.map(({ connection }) => connection.close()));
    });
  }

  names(): string[] {
    return [...this.#kept].flatMap(([session, all]) =>
      [...all.values()].map(({ name }) => `${session} MCP server ${name}`),
    );
  }
}

/** The server has turned the request away before acting on it. */
export function needsLogin(error: unknown): boolean {
  const { UnauthorizedError, InsufficientScopeError, SdkHttpError } = sdk();
  const refused = error instanceof SdkHttpError && [401, 403].includes(error.status);
  return refused || error instanceof UnauthorizedError || error instanceof InsufficientScopeError;
}
