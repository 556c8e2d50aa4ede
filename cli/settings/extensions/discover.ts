// Finds the user's and the repository's extensions: instructions, skills, prompt templates, definitions of child
// agents, workflows, themes and MCP servers. An invalid file is skipped, with a warning.

import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { createPathTest } from "../../../proto/domain/path-patterns.ts";
import { Extensions } from "../../../proto/gen/qi/v1/extensions.ts";
import { expandHome } from "../../../proto/sys/paths.ts";
import type { Environment } from "../../supervisor/home.ts";
import type { ConfigPaths } from "../config-paths.ts";
import type { Layer } from "../layers.ts";
import { resolvePolicy } from "../policy.ts";
import type { Settings } from "../settings.ts";
import { findResources } from "./find-resources.ts";
import type { FoundExtensions } from "./found.ts";
import { readInstructions } from "./instructions.ts";
import { hasEntry, type Warn } from "./mistakes.ts";
import { listProjectDirectories, MCP_JSON, PROJECT_LOCK, type Resource, type SearchRoots } from "./places.ts";
import { scanFolder } from "./scan-folder.ts";

const BUGFIX: Resource = { kind: "workflows", name: "bugfix", path: "", scope: "built-in" };

export function noExtensions(): FoundExtensions {
  return {
    skills: [],
    prompts: [],
    agents: [],
    themes: [],
    servers: [],
    declared: [],
    instructions: [],
    workflows: [BUGFIX],
    sensitive: [],
    problems: [],
  };
}

export async function discoverExtensions(
  paths: ConfigPaths,
  layers: readonly Layer[],
  environment: Environment,
): Promise<FoundExtensions> {
  const { home, workspace } = paths;
  const found = noExtensions();
  const homeDirectory = expandHome("~", environment);
  const userHome = existsSync(homeDirectory) ? realpathSync.native(homeDirectory) : homeDirectory;
  const { denyRead, sensitive } = resolvePolicy(layers, workspace, environment);
  const isReadDenied = createPathTest([...denyRead, ...sensitive], workspace, "forbid");
  const roots: SearchRoots = {
    home,
    userHome,
    workspace,
    projectDirectories: listProjectDirectories(workspace, userHome),
    isReadDenied,
  };
  const warn: Warn = (problem) => found.problems.push(problem);
  found.instructions = await readInstructions(roots, warn);
  const skillDirectories = layers
    .flatMap(({ values }) => values.skills?.directories ?? [])
    .map((path) => resolve(workspace, expandHome(path, { HOME: userHome })));
  for (const path of skillDirectories.filter((each) => !hasEntry(each))) {
    warn(`Left out: ${path} is in skills.directories, and does not exist.`);
  }
  const files = [
    ...findResources(roots, "project", warn),
    ...findResources(roots, "user", warn),
    ...skillDirectories.flatMap((path) => scanFolder("skills", path, "user", warn)),
  ];
  warnOfServersAbove(roots, warn);
  const declarations = [MCP_JSON, PROJECT_LOCK, ".qi/mcp"].map((name) => join(workspace, name));
  const hasFiles = files.length > 0 || [...declarations, join(home, "packages")].some(hasEntry);
  let all = found;
  if (hasFiles) {
    const { readResources } = await import("./read.ts");
    all = readResources(found, paths, roots, [...files, BUGFIX], warn);
  }
  const theme = layers.find(({ values }) => values.ui?.theme)?.values.ui?.theme;
  if (theme && !all.themes.some(({ name }) => name === theme))
    all.problems.push(`There is no theme ${theme}. To see them: qi extensions`);
  return { ...all, problems: [...new Set(all.problems)] };
}

/** Trust is given to a workspace, so only its own servers count, and not those in the folders above it. */
function warnOfServersAbove({ projectDirectories }: SearchRoots, warn: Warn): void {
  for (const directory of projectDirectories.slice(1)) {
    for (const path of [join(directory, MCP_JSON), join(directory, ".qi/mcp")].filter(hasEntry)) {
      warn(`Left out: ${path}, since MCP servers are read only from the workspace itself.`);
    }
  }
}

/** Adds the discovered extensions to a Run's settings. */
export function withExtensions(
  settings: Settings,
  { instructions, skills, agents, servers, sensitive }: FoundExtensions,
): Settings {
  const { policy } = settings;
  return {
    ...settings,
    extensions: Extensions.create({
      ...settings.extensions,
      instructions,
      skills,
      agents: settings.attended || settings.allow.includes("delegate") ? agents : [],
      servers: servers.map(({ name, id }) => ({ name, id, asOfMs: Date.now() })),
    }),
    policy: policy && { ...policy, sensitive: [...policy.sensitive, ...sensitive] },
    serverVariables: servers.flatMap(({ variables }) => variables),
  };
}
