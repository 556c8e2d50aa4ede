// Reads the files that were found. It is loaded only if there are any.
import { existsSync } from "node:fs";
import type { ConfigPaths } from "../config-paths.ts";
import { readText } from "../file.ts";
import { packagedResources, readLock, userLock } from "../packages/lock.ts";
import type { FoundExtensions } from "./found.ts";
import { readAgent, readSkill, readTemplate } from "./markdown.ts";
import type { TryReading } from "./mistakes.ts";
import { checkBelongsToProject, type Resource, type ResourceKind, type SearchRoots } from "./places.ts";
import { readRepositoryFiles } from "./repository-files.ts";
import { parseServer } from "./servers.ts";
import { readTheme } from "./themes.ts";
import { readWorkflow } from "./workflows.ts";

const MAX_OF_A_KIND = 1000;
/** Agents are part of every Run's record. */
const MAX_AGENTS_CHARS = 4_000_000;

export const READERS: Record<ResourceKind, (resource: Resource) => object> = {
  skills: readSkill,
  prompts: readTemplate,
  agents: readAgent,
  workflows: readWorkflow,
  themes: readTheme,
  mcp: (resource) => parseServer(resource, readText(resource.path), ""),
};

/** Of two with one name, a repository's skill, prompt or server wins. It cannot replace the user's agent, workflow or theme. */
export function readResources(
  found: FoundExtensions,
  paths: ConfigPaths,
  where: SearchRoots,
  files: Resource[],
  attempt: TryReading,
): FoundExtensions {
  const sensitive = new Set<string>();
  const declared = readRepositoryFiles(paths, attempt, (name) => sensitive.add(`./${name}`));
  const trusted = declared.filter((each) => each.trusted);
  const own = existsSync(userLock(paths.home)) && attempt(() => readLock(userLock(paths.home)));
  const all = [
    ...files.filter((each) => each.scope !== "project" || attempt(() => checkBelongsToProject(where, each) ?? true)),
    ...trusted.flatMap(({ lock }) => (lock ? packagedResources(paths.home, lock, "project", attempt) : [])),
    ...(own ? packagedResources(paths.home, own, "user", attempt) : []),
  ];
  const of = <T extends object>(
    kind: ResourceKind,
    first: Resource["scope"],
    read: (each: Resource) => T,
    more: (Resource & T)[] = [],
  ): (Resource & T)[] => {
    const rank = ({ scope }: Resource): number => (scope === first ? 0 : scope === "built-in" ? 2 : 1);
    const named = all.filter((each) => each.kind === kind).toSorted((a, b) => rank(a) - rank(b));
    if (named.length > MAX_OF_A_KIND)
      found.problems.push(`Only the first ${MAX_OF_A_KIND} of ${named.length} ${kind} are used.`);
    const items = named.slice(0, MAX_OF_A_KIND).flatMap((each) => attempt(() => [{ ...each, ...read(each) }]) ?? []);
    const winners = new Map([...more, ...items].reverse().map((each) => [each.name, each]));
    return [...winners.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  };
  let size = 0;
  const agents = of("agents", "user", readAgent).filter(({ prompt, path }) => {
    size += prompt.length;
    return (
      size <= MAX_AGENTS_CHARS ||
      !found.problems.push(`${path} is left out: agents' prompts have ${MAX_AGENTS_CHARS} characters in all.`)
    );
  });
  const servers = trusted.flatMap((each) => each.servers);
  return {
    ...found,
    declared,
    agents,
    skills: of("skills", "project", readSkill),
    prompts: of("prompts", "project", readTemplate),
    workflows: of("workflows", "user", () => ({})),
    themes: of("themes", "user", readTheme),
    servers: of("mcp", "project", (each) => parseServer(each, readText(each.path), paths.workspace), servers),
    sensitive: [...sensitive],
  };
}
