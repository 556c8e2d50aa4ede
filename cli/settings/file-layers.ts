// Reads the files of settings as layers. The parsers are loaded only if there is a file.

import { existsSync, realpathSync } from "node:fs";
import { escapePattern } from "../../proto/domain/path-patterns.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import type { ConfigPaths } from "./config-paths.ts";
import type { Layer } from "./layers.ts";
import type { Config } from "./schema.ts";

export async function readFileLayers(paths: ConfigPaths): Promise<Layer[]> {
  const { policy, repository, config, named } = paths;
  const sources = [policy, repository, config].filter((path) => existsSync(path) || (named && path === config));
  if (sources.length === 0) return [];
  const [{ parseConfig, readText }, { readRepositoryLayer: repositoryLayer }] = await Promise.all([
    import("./file.ts"),
    import("./trust.ts"),
  ]);
  return sources.map((source, index): Layer => {
    // If the repository's file comes a second time, the user has named it with --config, which needs no trust.
    if (source === repository && sources.indexOf(source) === index) return repositoryLayer(paths);
    const values = parseConfig(readText(source), source);
    return { source, values: denyWritingTo(values, source, paths.workspace) };
  });
}

/**
 * Protects a file of settings that lies in the workspace, because a Run that changed it could widen the next Run's
 * grants.
 */
function denyWritingTo(values: Config, path: string, workspace: string): Config {
  const isInWorkspace = isWithin(workspace, path) || isWithin(workspace, realpathSync.native(path));
  if (!isInWorkspace) return values;
  const denied = [...(values.paths?.deny_write ?? []), escapePattern(path)];
  return { ...values, paths: { ...values.paths, deny_write: denied } };
}
