// Finds extension files in the user's and the repository's folders, and checks that a repository's symlinks do not
// escape it.
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, extname, join, relative, sep } from "node:path";
import type { PathTest } from "../../../proto/domain/path-patterns.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";

export const RESOURCE_KINDS = ["skills", "prompts", "agents", "workflows", "themes", "mcp"] as const;
export type ResourceKind = (typeof RESOURCE_KINDS)[number];
/** Whether an extension comes from the repository or from the user's own folders. */
export type Scope = "project" | "user";

export const MCP_JSON = ".mcp.json";
export const PROJECT_LOCK = ".qi/packages.lock.json";
export const SKILL_FILE = /^skill\.md$/i;

/** A file that may define an extension. For a skill, `path` is its SKILL.md. */
export interface Resource {
  kind: ResourceKind;
  name: string;
  path: string;
  scope: Scope | "built-in";
  package?: string;
}

export interface SearchRoots {
  home: string;
  /** The user's home directory, whereas `home` is Qi's data directory. */
  userHome: string;
  workspace: string;
  /** The directories from the workspace up to the root of its repository. */
  projectDirectories: string[];
  /** True if the policy hides this file from the model. */
  isReadDenied: PathTest;
}

/** Maps each kind of extension to the name of its subfolder. */
type Folders = Partial<Record<ResourceKind, string>>;

const QI_FOLDERS: Folders = Object.fromEntries(RESOURCE_KINDS.map((kind) => [kind, kind]));
/** The folders that other coding agents use too, both in a repository and in the user's home directory. */
const SHARED_FOLDERS: Record<string, Folders> = {
  ".agents": { skills: "skills", prompts: "prompts", agents: "agents" },
  ".claude": { skills: "skills", prompts: "commands", agents: "agents" },
};
const CODEX_FOLDERS: Folders = { skills: "skills", prompts: "prompts" };
const MAX_DEPTH = 4;
const MAX_ENTRIES = 20_000;

/**
 * Lists the directories from the workspace up to its repository's root, or only the workspace if there is no
 * repository. The user's home directory never counts, because a repository there, such as for dotfiles, is not the
 * project's.
 */
export function listProjectDirectories(workspace: string, userHome: string): string[] {
  const projectDirectories: string[] = [];
  for (let at = workspace; at !== userHome && at !== projectDirectories.at(-1); at = dirname(at)) {
    projectDirectories.push(at);
    if (existsSync(join(at, ".git"))) return projectDirectories;
  }
  return [workspace];
}

export function userFolder(home: string, kind: ResourceKind): string {
  return join(home, "resources", kind);
}

/** Lists extension files in order of precedence. A repository's MCP servers are left out, because they need trust. */
export function findResources({ home, userHome, projectDirectories }: SearchRoots, scope: Scope): Resource[] {
  const scanUnder = (base: string, roots: Record<string, Folders>): Resource[] =>
    Object.entries(roots)
      .filter(([root]) => existsSync(join(base, root)))
      .flatMap(([root, folders]) =>
        RESOURCE_KINDS.flatMap((kind) =>
          folders[kind] ? scanFolder(kind, join(base, root, folders[kind]), scope) : [],
        ),
      );
  if (scope === "user")
    return [
      ...scanUnder(home, { resources: QI_FOLDERS }),
      ...scanUnder(userHome, { ...SHARED_FOLDERS, ".codex": CODEX_FOLDERS }),
    ];
  return projectDirectories.flatMap((directory) =>
    directory === userHome ? [] : scanUnder(directory, { ".qi": { ...QI_FOLDERS, mcp: undefined }, ...SHARED_FOLDERS }),
  );
}

/** Searches a folder breadth-first for extensions of one kind. Only the Markdown kinds may be in subfolders. */
export function scanFolder(kind: ResourceKind, root: string, scope: Scope): Resource[] {
  const found: Resource[] = [];
  const folders = [{ path: root, names: [] as string[] }];
  const fileExtension = fileExtensionOf(kind);
  let seen = 0;
  for (const { path, names } of folders) {
    const entries = listEntries(path).slice(0, Math.max(MAX_ENTRIES - seen, 0));
    seen += entries.length;
    const skillFile = kind === "skills" && entries.find((name) => SKILL_FILE.test(name));
    if (skillFile) {
      found.push({ kind, scope, name: normalizeName(basename(path)), path: join(path, skillFile) });
      continue;
    }
    for (const entry of entries) {
      const entryPath = join(path, entry);
      if (kind !== "skills" && extname(entry).toLowerCase() === fileExtension) {
        const stem = basename(entry, extname(entry));
        // A prompt in a subfolder is named like "folder:stem".
        const name = kind === "prompts" ? [...names, stem].join(":") : stem;
        if (!/^readme$/i.test(stem)) found.push({ kind, scope, name: normalizeName(name), path: entryPath });
      } else if (fileExtension === ".md" && names.length < MAX_DEPTH) {
        folders.push({ path: entryPath, names: [...names, entry] });
      }
    }
  }
  return found;
}

export function fileExtensionOf(kind: ResourceKind): string {
  return ["skills", "prompts", "agents"].includes(kind) ? ".md" : ".toml";
}

/** Returns a slug that is safe as a file name. */
export function normalizeName(given: string): string {
  return given
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_:-]+/gu, "-")
    .replace(/^[-:]+|-+$/g, "")
    .slice(0, 64)
    .toWellFormed();
}

/**
 * Refuses a repository's file that is a symlink to something it should not reach. The client reads extensions outside
 * any sandbox, so a symlink could otherwise expose the user's other files.
 */
export function checkBelongsToProject(roots: SearchRoots, { kind, path }: { kind?: ResourceKind; path: string }): void {
  const { projectDirectories, workspace, isReadDenied } = roots;
  const real = realpathSync.native(path);
  const root = projectDirectories.at(-1) ?? workspace;
  if (isReadDenied(real)) throw new Refusal(`${path} is one of paths.deny_read or paths.sensitive.`);
  if (extname(real).toLowerCase() !== extname(path).toLowerCase())
    throw new Refusal(`${path} is a link to another kind of file. Put a copy there.`);
  const isSkill = kind === "skills" && SKILL_FILE.test(basename(real));
  const isAllowed = isSkill ? isAllowedSkillTarget(roots, root, real) : isWithin(root, real);
  if (!isAllowed) throw new Refusal(`${path} is a link that leads out of the repository. Put a copy there.`);
}

/** People often symlink one skill into several agents' folders, so a symlink may point to another skills folder. */
function isAllowedSkillTarget({ workspace, home, userHome }: SearchRoots, repository: string, real: string): boolean {
  if (isWithin(workspace, real)) return true;
  const parents = relative(repository, real).split(sep).slice(0, -2);
  if (isWithin(repository, real) && parents.includes("skills")) return true;
  const otherAgents = [...Object.keys(SHARED_FOLDERS), ".codex"];
  const userFolders = [userFolder(home, "skills"), ...otherAgents.map((each) => join(userHome, each, "skills"))];
  return userFolders.some((folder) => existsSync(folder) && isWithin(realpathSync.native(folder), real));
}

/** Returns no entries if the path is not a folder that can be read. */
function listEntries(path: string): string[] {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [];
    return readdirSync(path)
      .filter((name) => !name.startsWith(".") && name !== "node_modules")
      .sort();
  } catch {
    return [];
  }
}
