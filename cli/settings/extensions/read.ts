// Parses the extension files that discover.ts found. It is imported lazily, only if there are any.
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { readText } from "../../../proto/sys/settings-file.ts";
import type { ConfigPaths } from "../config-paths.ts";
import { listPackagedResources, readLock, userLockPath } from "../packages/lock.ts";
import type { FoundExtensions } from "./found.ts";
import { readAgent, readSkill, readTemplate } from "./markdown.ts";
import { createTryReading, hasEntry, type Warn } from "./mistakes.ts";
import { checkBelongsToProject, type Resource, type ResourceKind, type SearchRoots } from "./places.ts";
import { readRepositoryFiles } from "./repository-files.ts";
import { parseServer } from "./servers.ts";
import { readTheme } from "./themes.ts";
import { readWorkflow } from "./workflows.ts";

const MAX_OF_A_KIND = 1000;
/** The total size of agents' prompts is limited, because every Run stores them in its log. */
const MAX_AGENTS_CHARS = 4_000_000;
/** The kernel gives the descriptions of all skills this many characters in the prompt, and those of all agents too. */
const MAX_DESCRIPTIONS_CHARS = 16_000;

export const READERS: Record<ResourceKind, (resource: Resource, warn: Warn) => object> = {
  skills: readSkill,
  prompts: readTemplate,
  agents: readAgent,
  workflows: readWorkflow,
  themes: readTheme,
  mcp: (resource) => parseServer(resource, readText(resource.path), ""),
};

/**
 * When names collide, the repository's skill, prompt or MCP server overrides the user's. For agents, workflows and
 * themes, the user's takes precedence.
 */
export function readResources(
  found: FoundExtensions,
  paths: ConfigPaths,
  roots: SearchRoots,
  files: Resource[],
  warn: Warn,
): FoundExtensions {
  const tryReading = createTryReading(warn);
  const sensitive = new Set<string>();
  const declared = readRepositoryFiles(paths, warn, (name) => sensitive.add(`./${name}`));
  const trusted = declared.filter((each) => each.trusted);
  const userPackages = hasEntry(userLockPath(paths.home)) && tryReading(() => readLock(userLockPath(paths.home)));
  const mayBeRead = (file: Resource): boolean | undefined =>
    tryReading(() => {
      if (file.scope === "project") checkBelongsToProject(roots, file);
      return true;
    });
  const all = [
    ...files.filter(mayBeRead),
    ...trusted.flatMap(({ lock }) => (lock ? listPackagedResources(paths.home, lock, "project", tryReading) : [])),
    ...(userPackages ? listPackagedResources(paths.home, userPackages, "user", tryReading) : []),
  ];
  /** Reads the resources of one kind, and keeps one for each name. `alreadyRead` wins, and then the preferred scope. */
  const readKind = <T extends object>(
    kind: ResourceKind,
    preferred: Resource["scope"],
    read: (each: Resource, warn: Warn) => T,
    alreadyRead: (Resource & T)[] = [],
  ): (Resource & T)[] => {
    const rank = ({ scope }: Resource): number => {
      if (scope === preferred) return 0;
      return scope === "built-in" ? 2 : 1;
    };
    const ranked = all.filter((each) => each.kind === kind).toSorted((a, b) => rank(a) - rank(b));
    for (const { path } of ranked.slice(MAX_OF_A_KIND)) {
      warn(`Left out: ${path}, since only the first ${MAX_OF_A_KIND} of ${ranked.length} ${kind} are used.`);
    }
    const used = ranked.slice(0, MAX_OF_A_KIND);
    const items = used.flatMap((each) => tryReading(() => [{ ...each, ...read(each, warn) }]) ?? []);
    return keepFirstOfEachName([...alreadyRead, ...items], warn);
  };
  const agents = limitAgents(readKind("agents", "user", readAgent), warn);
  const skills = readKind("skills", "project", readSkill);
  warnOfShortenedDescriptions(agents, warn);
  warnOfShortenedDescriptions(skills, warn);
  const servers = trusted.flatMap((each) => each.servers);
  return {
    ...found,
    declared,
    agents,
    skills,
    prompts: readKind("prompts", "project", readTemplate),
    workflows: readKind("workflows", "user", () => ({})),
    themes: readKind("themes", "user", readTheme),
    servers: readKind("mcp", "project", (each) => parseServer(each, readText(each.path), paths.workspace), servers),
    sensitive: [...sensitive],
  };
}

/** Returns the resources sorted by name. */
function keepFirstOfEachName<T extends Resource>(resources: readonly T[], warn: Warn): T[] {
  const winners = new Map<string, T>();
  for (const each of resources) {
    const winner = winners.get(each.name);
    if (!winner) winners.set(each.name, each);
    else if (each.scope !== "built-in" && !isCopy(each, winner)) {
      warn(`Left out: ${each.name} in ${each.path}, since ${winner.path} has the same name. Rename one to use both.`);
    }
  }
  return [...winners.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** People link or copy one file into several coding agents' folders. Two servers in one .mcp.json are not copies. */
function isCopy(one: Resource, other: Resource): boolean {
  if (one.path === other.path) return one.kind !== "mcp";
  try {
    return readText(one.path) === readText(other.path);
  } catch (error) {
    rethrowIfBug(error);
    return false;
  }
}

/** Where the descriptions do not all fit in the prompt, the kernel cuts each to an equal share. */
function warnOfShortenedDescriptions(resources: readonly (Resource & { description: string })[], warn: Warn): void {
  const listed = resources.filter(({ description }) => description);
  if (listed.reduce((sum, { description }) => sum + description.length, 0) <= MAX_DESCRIPTIONS_CHARS) return;
  const share = Math.floor(MAX_DESCRIPTIONS_CHARS / listed.length);
  const shortened = listed.filter(({ description }) => description.length > share);
  const names = shortened.map(({ name }) => name).join(", ");
  warn(
    `The descriptions of ${shortened[0]?.kind} have ${MAX_DESCRIPTIONS_CHARS} characters in all, so the model sees only the first ${share} of these: ${names}.`,
  );
}

function limitAgents(agents: FoundExtensions["agents"], warn: Warn): FoundExtensions["agents"] {
  const kept: FoundExtensions["agents"] = [];
  let chars = 0;
  for (const agent of agents) {
    chars += agent.prompt.length;
    if (chars <= MAX_AGENTS_CHARS) kept.push(agent);
    else warn(`Left out: ${agent.path}, since agents' prompts have ${MAX_AGENTS_CHARS} characters in all.`);
  }
  return kept;
}
