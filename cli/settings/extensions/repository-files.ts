// Reads the MCP servers and packages that a repository declares. They have no effect until their files are trusted.
import { statSync } from "node:fs";
import { join, relative } from "node:path";
import { readText } from "../../../proto/sys/settings-file.ts";
import type { ConfigPaths } from "../config-paths.ts";
import { type Lock, parseLock } from "../packages/lock.ts";
import { isTrusted, type TrustableFile } from "../trust.ts";
import { createTryReading, explainUnreadable, hasEntry, type TryReading, type Warn } from "./mistakes.ts";
import { MCP_JSON, PROJECT_LOCK } from "./places.ts";
import { scanFolder } from "./scan-folder.ts";
import { holdsSecret, type McpServerConfig, parseMcpJson, parseServer } from "./servers.ts";

/** A file in the repository that declares MCP servers, or a lock file that declares packages. */
export interface RepositoryFile extends TrustableFile {
  servers: McpServerConfig[];
  lock?: Lock;
}

/** `onSecret` is called for each file that holds a server's secret, or that could not be parsed and so may hold one. */
export function readRepositoryFiles(
  paths: ConfigPaths,
  warn: Warn,
  onSecret?: (name: string) => void,
): RepositoryFile[] {
  const { workspace } = paths;
  const tryReading = createTryReading(warn);
  const read = (
    path: string,
    parse: (text: string, tryParsing: TryReading) => Pick<RepositoryFile, "servers" | "lock">,
  ): RepositoryFile[] => {
    if (!hasEntry(path)) return [];
    const name = relative(workspace, path);
    const tryParsing: TryReading = (parseFile) => {
      const result = tryReading(parseFile);
      if (result === undefined && name !== PROJECT_LOCK) onSecret?.(name);
      return result;
    };
    const declared = tryParsing((): RepositoryFile => {
      explainUnreadable(path, () => statSync(path));
      const text = readText(path);
      const { servers, lock } = parse(text, tryParsing);
      if (servers.some(holdsSecret)) onSecret?.(name);
      const widening: TrustableFile["widening"] = servers.map((server) => [
        `mcp.${server.name}`,
        summarizeServer(server),
      ]);
      for (const [id, { source }] of Object.entries(lock?.packages ?? {})) {
        widening.push([`packages.${id}`, `${source.type}:${source.resolved}`]);
      }
      return { name, text, servers, lock, widening, trusted: isTrusted(paths, name, text) };
    });
    return declared ? [declared] : [];
  };
  const json = join(workspace, MCP_JSON);
  const lock = join(workspace, PROJECT_LOCK);
  return [
    ...scanFolder("mcp", join(workspace, ".qi/mcp"), "project", warn).flatMap((each) =>
      read(each.path, (text) => ({ servers: [parseServer(each, text, workspace)] })),
    ),
    ...read(json, (text, tryParsing) => ({ servers: parseMcpJson(text, json, workspace, tryParsing, warn) })),
    ...read(lock, (text) => ({ servers: [], lock: parseLock(text, lock) })),
  ];
}

/** Returns what the user is shown of a server before trusting it. */
function summarizeServer({ declaration: { command, env, url, headers, oauth } }: McpServerConfig): object {
  const unlessEmpty = (table: object): object | undefined => (Object.keys(table).length > 0 ? table : undefined);
  return url ? { url, headers: unlessEmpty(headers), oauth } : { command, env: unlessEmpty(env) };
}
