// What a repository declares beside its policy, and has no effect until it is trusted: MCP servers and packages.
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { readText } from "../config/file.ts";
import type { ConfigPaths } from "../config/settings.ts";
import { type Declaration, isTrusted } from "../config/trust.ts";
import { type Lock, parseLock } from "../packages/lock.ts";
import type { Attempt } from "./attempt.ts";
import { MCP_JSON, PROJECT_LOCK, scan } from "./places.ts";
import { parseMcpJson, parseServer, type Server } from "./servers.ts";

export interface Declared extends Declaration {
  servers: Server[];
  lock?: Lock;
}

export function readDeclared(paths: ConfigPaths, attempt: Attempt): Declared[] {
  const { workspace } = paths;
  const read = (path: string, parse: (text: string) => Pick<Declared, "servers" | "lock">): Declared[] =>
    attempt(() => {
      if (!existsSync(path)) return [];
      const [name, text] = [relative(workspace, path), readText(path)];
      const { servers, lock } = parse(text);
      const widening = [
        ...servers.map((server): [string, unknown] => [`mcp.${server.name}`, shown(server)]),
        ...Object.entries(lock?.packages ?? {}).map(([id, { source }]): [string, unknown] => [
          `packages.${id}`,
          `${source.type}:${source.resolved}`,
        ]),
      ];
      return [{ name, text, servers, lock, widening, trusted: isTrusted(paths, name, text) }];
    }) ?? [];
  const [json, lock] = [join(workspace, MCP_JSON), join(workspace, PROJECT_LOCK)];
  return [
    ...scan("mcp", join(workspace, ".qi/mcp"), "project").flatMap((each) =>
      read(each.path, (text) => ({ servers: [parseServer(each, text, workspace)] })),
    ),
    ...read(json, (text) => ({ servers: parseMcpJson(text, json, workspace) })),
    ...read(lock, (text) => ({ servers: [], lock: parseLock(text, lock) })),
  ];
}

function shown({ declaration: { command, env, url, headers, oauth } }: Server): object {
  const filled = (table: object): object | undefined => (Object.keys(table).length > 0 ? table : undefined);
  return url ? { url, headers: filled(headers), oauth } : { command, env: filled(env) };
}
