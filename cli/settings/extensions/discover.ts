// Finds what the user and the repository have added. A file with a mistake is left out, with a warning.

import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathTest } from "../../../proto/domain/path-patterns.ts";
import {
  type Agent,
  Extensions,
  type ExtensionsInstructions,
  type Skill,
} from "../../../proto/gen/qi/v1/extensions.ts";
import type { Environment } from "../../supervisor/home.ts";
import { expandHome } from "../../supervisor/home.ts";
import { resolvePolicy } from "../policy.ts";
import { type ConfigPaths, type Layer, type Settings, untrustedWarnings } from "../settings.ts";
import { attempting } from "./attempt.ts";
import type { Declared } from "./declared.ts";
import { readInstructions } from "./instructions.ts";
import type { Template } from "./markdown.ts";
import { levelsOf, MCP_JSON, PROJECT_LOCK, type Resource, resourcesOf, scan, type Where } from "./places.ts";
import type { Server } from "./servers.ts";
import type { Theme } from "./themes.ts";

export interface Found {
  instructions: ExtensionsInstructions[];
  skills: (Resource & Skill & { about: string })[];
  prompts: (Resource & Template)[];
  agents: (Resource & Agent)[];
  /** Each is read when it is asked for, so that one with a mistake is not replaced by another of its name. */
  workflows: Resource[];
  themes: (Resource & Theme)[];
  servers: Server[];
  /** The repository's files that need trust, other than its policy. */
  declared: Declared[];
  /** Those of them that may hold a server's secret. */
  sensitive: string[];
  problems: string[];
}

const MAX_PROBLEMS = 50;
const BUGFIX: Resource = { kind: "workflows", name: "bugfix", path: "", scope: "built-in" };

export function nothingFound(): Found {
  const none = { skills: [], prompts: [], agents: [], themes: [], servers: [], declared: [] };
  return { ...none, instructions: [], workflows: [BUGFIX], sensitive: [], problems: [] };
}

export async function discover(paths: ConfigPaths, layers: readonly Layer[], environment: Environment): Promise<Found> {
  const [{ home, workspace }, found, given] = [paths, nothingFound(), expandHome("~", environment)];
  const user = existsSync(given) ? realpathSync.native(given) : given;
  const { denyRead, sensitive } = resolvePolicy(layers, workspace, environment);
  const banned = pathTest([...denyRead, ...sensitive], workspace, "forbid");
  const where: Where = { home, user, workspace, levels: levelsOf(workspace, user), banned };
  const attempt = attempting((problem) => found.problems.push(problem));
  found.instructions = readInstructions(where, attempt, found.problems);
  const configured = layers.flatMap(({ values }) => values.skills?.directories ?? []);
  const files = [
    ...resourcesOf(where, "project"),
    ...resourcesOf(where, "user"),
    ...configured.flatMap((path) => scan("skills", resolve(workspace, expandHome(path, { HOME: user })), "user")),
  ];
  const others = [...[MCP_JSON, PROJECT_LOCK, ".qi/mcp"].map((name) => join(workspace, name)), join(home, "packages")];
  const any = files.length > 0 || others.some((path) => existsSync(path));
  const all = any ? (await import("./read.ts")).readAll(found, paths, where, [...files, BUGFIX], attempt) : found;
  const theme = layers.find(({ values }) => values.ui?.theme)?.values.ui?.theme;
  if (theme && !all.themes.some(({ name }) => name === theme))
    all.problems.push(`There is no theme ${theme}. To see them: qi extensions`);
  const more = all.problems.splice(MAX_PROBLEMS).length;
  if (more > 0) all.problems.push(`${more} more files have a mistake.`);
  return all;
}

export function extended(settings: Settings, { instructions, skills, agents, servers, sensitive }: Found): Settings {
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

export function untrustedOf({ declared }: Found): Declared[] {
  return declared.filter(({ trusted, widening }) => !trusted && widening.length > 0);
}

export function warningsOf(found: Found, layers: readonly Layer[] = []): string[] {
  const names = untrustedOf(found).map(({ name }) => name);
  return [
    ...untrustedWarnings(layers),
    ...found.problems,
    ...names.map((name) => `${name} is not trusted, so it is not used. To review it: qi trust`),
  ];
}
