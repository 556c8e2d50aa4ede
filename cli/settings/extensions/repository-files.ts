// What a repository declares beside its policy, and has no effect until it is trusted: MCP servers and packages.
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { ConfigPaths } from "../config-paths.ts";
import { readText } from "../file.ts";
import { type Lock, parseLock } from "../packages/lock.ts";
import { isTrusted, type TrustableFile } from "../trust.ts";
import type { TryReading } from "./mistakes.ts";
import { MCP_JSON, PROJECT_LOCK, scanFolder } from "./places.ts";
import { holdsSecret, type McpServerConfig, parseMcpJson, parseServer } from "./servers.ts";

export interface RepositoryFile extends TrustableFile {
  servers: McpServerConfig[];
  lock?: Lock;
}

/** `onSecret` hears of each file that holds a server's secret, or was not understood and so may. */
export function readRepositoryFiles(
  paths: ConfigPaths,
  attempt: TryReading,
  onSecret?: (name: string) => void,
): RepositoryFile[] {
  const { workspace } = paths;
  const read = (
    path: string,
    parse: (text: string, part: TryReading) => Pick<RepositoryFile, "servers" | "lock">,
  ): RepositoryFile[] => {
    if (!existsSync(path)) return [];
    const name = relative(workspace, path);
    const part: TryReading = (work) => attempt(work) ?? void (name !== PROJECT_LOCK && onSecret?.(name));
    const declared = part((): RepositoryFile => {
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
  const json = join(workspace, MCP_JSON);
  const lock = join(workspace, PROJECT_LOCK);
  return [
    ...scanFolder("mcp", join(workspace, ".qi/mcp"), "project").flatMap((each) =>
      read(each.path, (text) => ({ servers: [parseServer(each, text, workspace)] })),
    ),
    ...read(json, (text, part) => ({ servers: parseMcpJson(text, json, workspace, part) })),
    ...read(lock, (text) => ({ servers: [], lock: parseLock(text, lock) })),
  ];
}

function shown({ declaration: { command, env, url, headers, oauth } }: McpServerConfig): object {
  const filled = (table: object): object | undefined => (Object.keys(table).length > 0 ? table : undefined);
  return url ? { url, headers: filled(headers), oauth } : { command, env: filled(env) };
}
