// What a repository declares beside its policy, and has no effect until it is trusted: MCP servers and packages.
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { readText } from "../file.ts";
import { type Lock, parseLock } from "../packages/lock.ts";
import type { ConfigPaths } from "../settings.ts";
import { type Declaration, isTrusted } from "../trust.ts";
import type { Attempt } from "./attempt.ts";
import { MCP_JSON, PROJECT_LOCK, scan } from "./places.ts";
import { holdsSecret, parseMcpJson, parseServer, type Server } from "./servers.ts";

export interface Declared extends Declaration {
  servers: Server[];
  lock?: Lock;
}

/** `onSecret` hears of each file that holds a server's secret, or was not understood and so may. */
export function readDeclared(paths: ConfigPaths, attempt: Attempt, onSecret?: (name: string) => void): Declared[] {
  const { workspace } = paths;
  const read = (
    path: string,
    parse: (text: string, part: Attempt) => Pick<Declared, "servers" | "lock">,
  ): Declared[] => {
    if (!existsSync(path)) return [];
    const name = relative(workspace, path);
    const part: Attempt = (work) => attempt(work) ?? void (name !== PROJECT_LOCK && onSecret?.(name));
    const declared = part((): Declared => {
      const text = readText(path);
      const { servers, lock } = parse(text, part);
      if (servers.some(holdsSecret)) onSecret?.(name);
      const widening = [
        ...servers.map((server): [string, unknown] => [`mcp.${server.name}`, shown(server)]),
        ...Object.entries(lock?.packages ?? {}).map(([id, { source }]): [string, unknown] => [
          `packages.${id}`,
          `${source.type}:${source.resolved}`,
        ]),
      ];
      return { name, text, servers, lock, widening, trusted: isTrusted(paths, name, text) };
    });
    return declared ? [declared] : [];
  };
  const [json, lock] = [join(workspace, MCP_JSON), join(workspace, PROJECT_LOCK)];
  return [
    ...scan("mcp", join(workspace, ".qi/mcp"), "project").flatMap((each) =>
      read(each.path, (text) => ({ servers: [parseServer(each, text, workspace)] })),
    ),
    ...read(json, (text, part) => ({ servers: parseMcpJson(text, json, workspace, part) })),
    ...read(lock, (text) => ({ servers: [], lock: parseLock(text, lock) })),
  ];
}

function shown({ declaration: { command, env, url, headers, oauth } }: Server): object {
  const filled = (table: object): object | undefined => (Object.keys(table).length > 0 ? table : undefined);
  return url ? { url, headers: filled(headers), oauth } : { command, env: filled(env) };
}
