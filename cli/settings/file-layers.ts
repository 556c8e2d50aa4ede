// Reads the config files as layers, highest precedence first. The parsers are imported only if a file exists.

import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { escapePattern } from "../../proto/domain/path-patterns.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import type { ConfigPaths } from "./config-paths.ts";
import { listKeys } from "./dotted-keys.ts";
import type { Layer } from "./layers.ts";
import type { Config } from "./schema.ts";

export async function readFileLayers(paths: ConfigPaths): Promise<Layer[]> {
  const { policy, repository, config, isConfigExplicit } = paths;
  const sources = [policy, repository, config].filter(
    (path) => existsSync(path) || (isConfigExplicit && path === config),
  );
  const homeConfig = join(paths.home, "config.toml");
  const hasUnusedHomeConfig = config !== homeConfig && existsSync(homeConfig);
  if (sources.length === 0 && !hasUnusedHomeConfig) return [];
  const [{ readText }, { parseConfig }, { readRepositoryLayer }] = await Promise.all([
    import("../../proto/sys/settings-file.ts"),
    import("./file.ts"),
    import("./trust.ts"),
  ]);
  const layers = sources.map((source, index): Layer => {
    // The repository's policy appears a second time only if the user passed it to --config, and then it needs no trust.
    if (source === repository && sources.indexOf(source) === index) return readRepositoryLayer(paths);
    const values = parseConfig(readText(source), source);
    const layer = { source, values: denyWritingTo(values, source, paths.workspace) };
    return source === homeConfig ? layer : withoutHomeKeys(layer);
  });
  // The home's budget and its notices hold even if another file stands in for config.toml.
  const homeText = hasUnusedHomeConfig ? readText(homeConfig) : "";
  const { budget, notify } = /budget|notify/i.test(homeText) ? parseConfig(homeText, homeConfig) : {};
  const values = { ...(budget && { budget }), ...(notify && { notify }) };
  return budget || notify ? [...layers, { source: homeConfig, values }] : layers;
}

/** The budget and the notices are for the whole home, so no other file than its config.toml can set them. */
function withoutHomeKeys(layer: Layer): Layer {
  const { budget, notify, ...values } = layer.values;
  return budget || notify ? { ...layer, values, homeOnly: listKeys({ budget, notify }).map(([key]) => key) } : layer;
}

/**
 * Makes a config file inside the workspace read-only, because a Run that edited it could give the next Run more
 * permissions.
 */
function denyWritingTo(values: Config, path: string, workspace: string): Config {
  const isInWorkspace = isWithin(workspace, path) || isWithin(workspace, realpathSync.native(path));
  if (!isInWorkspace) return values;
  const denied = [...(values.paths?.deny_write ?? []), escapePattern(path)];
  return { ...values, paths: { ...values.paths, deny_write: denied } };
}
