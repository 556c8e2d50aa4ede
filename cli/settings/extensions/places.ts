// Says where extensions lie and how they are named, and checks that a repository's symlinks do not escape it.
import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, extname, join, relative, sep } from "node:path";
import type { PathTest } from "../../../proto/domain/path-patterns.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { explainUnreadable, type Warn } from "./mistakes.ts";

/** The kinds of extension. "prompts" are prompt templates, "agents" define child agents, and "mcp" are MCP servers. */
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
export type Folders = Partial<Record<ResourceKind, string>>;

export const QI_FOLDERS: Folders = Object.fromEntries(RESOURCE_KINDS.map((kind) => [kind, kind]));
/** The folders that other coding agents use too, both in a repository and in the user's home directory. */
export const SHARED_FOLDERS: Record<string, Folders> = {
  ".agents": { skills: "skills", prompts: "prompts", agents: "agents" },
  ".claude": { skills: "skills", prompts: "commands", agents: "agents" },
};
export const CODEX_FOLDERS: Folders = { skills: "skills", prompts: "prompts" };
const MAX_NAME_CHARS = 64;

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

export function projectRootOf({ projectDirectories, workspace }: SearchRoots): string {
  return projectDirectories.at(-1) ?? workspace;
}

export function fileExtensionOf(kind: ResourceKind): string {
  return ["skills", "prompts", "agents"].includes(kind) ? ".md" : ".toml";
}

/** Returns a slug that is safe as a file name. */
export function normalizeName(given: string): string {
  return toSlug(given).slice(0, MAX_NAME_CHARS).toWellFormed();
}

/** Works like `normalizeName` for the file at `path`, but warns if the name is cut, and throws if nothing is left. */
export function nameResource(given: string, path: string, warn: Warn): string {
  const name = normalizeName(given);
  if (!name) throw new Refusal(`${path} has no letter or digit in its name.`);
  if (toSlug(given).length > MAX_NAME_CHARS) {
    warn(`${path} is named ${name}, since a name has at most ${MAX_NAME_CHARS} characters.`);
  }
  return name;
}

function toSlug(given: string): string {
  return given
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_:-]+/gu, "-")
    .replace(/^[-:]+|-+$/g, "");
}

/**
 * Refuses a repository's file that is a symlink to something it should not reach. The client reads extensions outside
 * any sandbox, so a symlink could otherwise expose the user's other files.
 */
export function checkBelongsToProject(roots: SearchRoots, { kind, path }: { kind?: ResourceKind; path: string }): void {
  const { home, isReadDenied } = roots;
  const real = explainUnreadable(path, () => realpathSync.native(path));
  const root = projectRootOf(roots);
  if (isReadDenied(real)) throw new Refusal(`${path} is one of paths.deny_read or paths.sensitive.`);
  if (extname(real).toLowerCase() !== extname(path).toLowerCase())
    throw new Refusal(`${path} is a link to another kind of file. Put a copy there.`);
  const isSkill = kind === "skills" && SKILL_FILE.test(basename(real));
  if (isSkill && isUsersSkill(roots, real)) return;
  // A repository of dotfiles may hold Qi's home.
  if (isWithin(home, real)) throw new Refusal(`${path} is in Qi's home, which a repository's files may not reach.`);
  const isAllowed = isSkill ? isRepositorySkill(roots, root, real) : isWithin(root, real);
  if (!isAllowed) throw new Refusal(`${path} is a link that leads out of the repository. Put a copy there.`);
}

/** People often symlink one skill into several agents' folders, so a symlink may point to another skills folder. */
function isRepositorySkill({ workspace }: SearchRoots, repository: string, real: string): boolean {
  const parents = relative(repository, real).split(sep).slice(0, -2);
  return isWithin(workspace, real) || (isWithin(repository, real) && parents.includes("skills"));
}

function isUsersSkill({ home, userHome }: SearchRoots, real: string): boolean {
  const otherAgents = [...Object.keys(SHARED_FOLDERS), ".codex"];
  const userFolders = [userFolder(home, "skills"), ...otherAgents.map((each) => join(userHome, each, "skills"))];
  return userFolders.some((folder) => existsSync(folder) && isWithin(realpathSync.native(folder), real));
}
