// Parses the extension files that discover.ts found. It is imported lazily, only if there are any.
import { existsSync } from "node:fs";
import type { ConfigPaths } from "../config-paths.ts";
import { readText } from "../file.ts";
import { listPackagedResources, readLock, userLockPath } from "../packages/lock.ts";
import type { FoundExtensions } from "./found.ts";
import { readAgent, readSkill, readTemplate } from "./markdown.ts";
import type { TryReading } from "./mistakes.ts";
import { checkBelongsToProject, type Resource, type ResourceKind, type SearchRoots } from "./places.ts";
import { readRepositoryFiles } from "./repository-files.ts";
import { parseServer } from "./servers.ts";
import { readTheme } from "./themes.ts";
import { readWorkflow } from "./workflows.ts";

const MAX_OF_A_KIND = 1000;
/** The total size of agents' prompts is limited, because every Run stores them in its log. */
const MAX_AGENTS_CHARS = 4_000_000;

export const READERS: Record<ResourceKind, (resource: Resource) => object> = {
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
  tryReading: TryReading,
): FoundExtensions {
  const sensitive = new Set<string>();
  const declared = readRepositoryFiles(paths, tryReading, (name) => sensitive.add(`./${name}`));
  const trusted = declared.filter((each) => each.trusted);
  const userPackages = existsSync(userLockPath(paths.home)) && tryReading(() => readLock(userLockPath(paths.home)));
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
    read: (each: Resource) => T,
    alreadyRead: (Resource & T)[] = [],
  ): (Resource & T)[] => {
    const rank = ({ scope }: Resource): number => {
      if (scope === preferred) return 0;
      return scope === "built-in" ? 2 : 1;
    };
    const ranked = all.filter((each) => each.kind === kind).toSorted((a, b) => rank(a) - rank(b));
    if (ranked.length > MAX_OF_A_KIND)
      found.problems.push(`Only the first ${MAX_OF_A_KIND} of ${ranked.length} ${kind} are used.`);
    const used = ranked.slice(0, MAX_OF_A_KIND);
    const items = used.flatMap((each) => tryReading(() => [{ ...each, ...read(each) }]) ?? []);
    // A Map keeps the last entry for each name, so reversing the list makes the first one win.
    const winners = new Map([...alreadyRead, ...items].reverse().map((each) => [each.name, each]));
    return [...winners.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  };
  const agents = limitAgents(readKind("agents", "user", readAgent), found.problems);
  const servers = trusted.flatMap((each) => each.servers);
  return {
    ...found,
    declared,
    agents,
    skills: readKind("skills", "project", readSkill),
    prompts: readKind("prompts", "project", readTemplate),
    workflows: readKind("workflows", "user", () => ({})),
    themes: readKind("themes", "user", readTheme),
    servers: readKind("mcp", "project", (each) => parseServer(each, readText(each.path), paths.workspace), servers),
    sensitive: [...sensitive],
  };
}

function limitAgents(agents: FoundExtensions["agents"], problems: string[]): FoundExtensions["agents"] {
  const kept: FoundExtensions["agents"] = [];
  let chars = 0;
  for (const agent of agents) {
    chars += agent.prompt.length;
    if (chars <= MAX_AGENTS_CHARS) kept.push(agent);
    else problems.push(`${agent.path} is left out: agents' prompts have ${MAX_AGENTS_CHARS} characters in all.`);
  }
  return kept;
}
