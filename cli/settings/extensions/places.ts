// Where extensions are kept, and which of those files a repository may point Qi to.
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, extname, join, relative, sep } from "node:path";
import type { PathTest } from "../../../proto/domain/path-patterns.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";

export const RESOURCE_KINDS = ["skills", "prompts", "agents", "workflows", "themes", "mcp"] as const;
export type ResourceKind = (typeof RESOURCE_KINDS)[number];
export type Scope = "project" | "user";

export const MCP_JSON = ".mcp.json";
export const PROJECT_LOCK = ".qi/packages.lock.json";
export const SKILL_FILE = /^skill\.md$/i;

/** A file that may hold an extension. A skill's is its SKILL.md. */
export interface Resource {
  kind: ResourceKind;
  name: string;
  path: string;
  scope: Scope | "built-in";
  package?: string;
}

export interface SearchRoots {
  home: string;
  /** The user's own home. */
  user: string;
  workspace: string;
  /** From the workspace up to the root of its repository. */
  levels: string[];
  /** The policy keeps the file from the model. */
  banned: PathTest;
}

type Folders = Partial<Record<ResourceKind, string>>;

const OWN: Folders = Object.fromEntries(RESOURCE_KINDS.map((kind) => [kind, kind]));
const SHARED: Record<string, Folders> = {
  ".agents": { skills: "skills", prompts: "prompts", agents: "agents" },
  ".claude": { skills: "skills", prompts: "commands", agents: "agents" },
};
const CODEX: Folders = { skills: "skills", prompts: "prompts" };
const MAX_DEPTH = 4;
const MAX_ENTRIES = 20_000;

/** A home directory that is a repository is not every project's. */
export function listProjectLevels(workspace: string, user: string): string[] {
  const levels: string[] = [];
  for (let at = workspace; at !== user && at !== levels.at(-1); at = dirname(at)) {
    levels.push(at);
    if (existsSync(join(at, ".git"))) return levels;
  }
  return [workspace];
}

export function userFolder(home: string, kind: ResourceKind): string {
  return join(home, "resources", kind);
}

/** Nearest first. A repository's MCP servers are not among them, since those need trust. */
export function findResources({ home, user, levels }: SearchRoots, scope: Scope): Resource[] {
  const under = (base: string, roots: Record<string, Folders>): Resource[] =>
    Object.entries(roots)
      .filter(([root]) => existsSync(join(base, root)))
      .flatMap(([root, folders]) =>
        RESOURCE_KINDS.flatMap((kind) =>
          folders[kind] ? scanFolder(kind, join(base, root, folders[kind]), scope) : [],
        ),
      );
  if (scope === "user") return [...under(home, { resources: OWN }), ...under(user, { ...SHARED, ".codex": CODEX })];
  return levels.flatMap((level) =>
    level === user ? [] : under(level, { ".qi": { ...OWN, mcp: undefined }, ...SHARED }),
  );
}

export function scanFolder(kind: ResourceKind, root: string, scope: Scope): Resource[] {
  const found: Resource[] = [];
  const folders = [{ path: root, names: [] as string[] }];
  const ending = fileExtensionOf(kind);
  let seen = 0;
  for (const { path, names } of folders) {
    const entries = entriesOf(path).slice(0, Math.max(MAX_ENTRIES - seen, 0));
    seen += entries.length;
    const main = kind === "skills" && entries.find((name) => SKILL_FILE.test(name));
    if (main) found.push({ kind, scope, name: normalizeName(basename(path)), path: join(path, main) });
    for (const entry of main ? [] : entries) {
      const at = join(path, entry);
      const stem = basename(entry, extname(entry));
      if (kind !== "skills" && extname(entry).toLowerCase() === ending) {
        if (!/^readme$/i.test(stem))
          found.push({
            kind,
            scope,
            name: normalizeName([...(kind === "prompts" ? names : []), stem].join(":")),
            path: at,
          });
      } else if (ending === ".md" && names.length < MAX_DEPTH) folders.push({ path: at, names: [...names, entry] });
    }
  }
  return found;
}

export function fileExtensionOf(kind: ResourceKind): string {
  return ["skills", "prompts", "agents"].includes(kind) ? ".md" : ".toml";
}

/** One word, which is safe as a file's name. */
export function normalizeName(given: string): string {
  return given
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_:-]+/gu, "-")
    .replace(/^[-:]+|-+$/g, "")
    .slice(0, 64)
    .toWellFormed();
}

/** Qi reads it outside any sandbox, so a repository's link must not lead to the user's other files. */
export function checkBelongsToProject(where: SearchRoots, { kind, path }: { kind?: ResourceKind; path: string }): void {
  const { levels, workspace, banned, home, user } = where;
  const real = realpathSync.native(path);
  const root = levels.at(-1) ?? workspace;
  if (banned(real)) throw new Refusal(`${path} is one of paths.deny_read or paths.sensitive.`);
  if (extname(real).toLowerCase() !== extname(path).toLowerCase())
    throw new Refusal(`${path} is a link to another kind of file. Put a copy there.`);
  // People link one skill into the folders of several agents.
  const skill = kind === "skills" && SKILL_FILE.test(basename(real));
  const shelved = isWithin(root, real) && relative(root, real).split(sep).slice(0, -2).includes("skills");
  const shelves = [
    userFolder(home, "skills"),
    ...[...Object.keys(SHARED), ".codex"].map((each) => join(user, each, "skills")),
  ];
  const users = (): boolean => shelves.some((each) => existsSync(each) && isWithin(realpathSync.native(each), real));
  if (skill ? isWithin(workspace, real) || shelved || users() : isWithin(root, real)) return;
  throw new Refusal(`${path} is a link that leads out of the repository. Put a copy there.`);
}

/** Nothing, for what is not a folder that can be read. */
function entriesOf(path: string): string[] {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [];
    return readdirSync(path)
      .filter((name) => !name.startsWith(".") && name !== "node_modules")
      .sort();
  } catch {
    return [];
  }
}
