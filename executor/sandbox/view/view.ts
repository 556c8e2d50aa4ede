// The view is the part of the host that a sandbox other than a container shows in addition to the workspace: system
// directories, programs and toolchains. It is an allow-list, so any other path does not exist for a command.
// `scope.origin` is the workspace's path as commands see it.
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { findLiteralBase } from "../../../proto/domain/path-patterns.ts";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { isWithin, privateDirectories } from "../../../proto/sys/paths.ts";
import { tryLstat, tryRealpath } from "../../files/path-info.ts";
import { homesOf } from "../../files/sensitive.ts";
import { isSandboxPrivate, isSystemPath, isTooBroadToMount, SYSTEM_PATHS } from "../../files/system-paths.ts";
import type { Toolchain } from "../../files/toolchains/catalog.ts";
import { pathDependenciesOf } from "../../files/toolchains/path-dependencies.ts";
import { expandPath } from "../../files/toolchains/path-templates.ts";
import { listToolchainPaths, type ToolchainPath } from "../../files/toolchains/paths.ts";
import { followLinks, hasLinkIn, type Link } from "./links.ts";
import { findNamedPaths, findPackageRoots, isPackage } from "./named-paths.ts";
import { ProgramPaths } from "./programs.ts";

/**
 * The kinds that files/toolchains/catalog.ts defines, and two more. `shared_cache` is XDG_CACHE_HOME, which is backed
 * by the project's cache. `blank` is the empty, read-only directory that replaces a home directory.
 */
export type ViewEntryKind = Exclude<ToolchainPath["kind"], "credentials"> | "shared_cache" | "blank";

/** One file or directory that the sandbox has. */
export interface ViewEntry {
  /** The real path, with symlinks resolved. */
  path: string;
  kind: ViewEntryKind;
  /** Why the entry is shown, such as a toolchain's name. */
  reason: string;
  /** The environment variable that tells the toolchain where this directory is, if there is one. */
  variable?: string;
}

/**
 * Says whom a sandbox is for. A `server` runs only the user's own programs, such as hooks and MCP servers, so it is
 * shown more of their files.
 */
export interface ViewAudience {
  kind: "model" | "server";
  /** Command lines that the user wrote. */
  commands: readonly string[];
}

/** A directory that the Run was granted. It is mounted separately, so the view does not cover it. */
export interface GrantedTree {
  path: string;
  writable: boolean;
}

/** The kinds that show none of the host's content. */
const EMPTY_KINDS: readonly ViewEntryKind[] = ["private", "shared_cache", "blank"];
/** The kinds that show the host's content under a private, writable overlay (see ../layer/). */
const LAYERED_KINDS: readonly ViewEntryKind[] = ["installs", "packages", "caches", "builds"];
const PYTHONS = [".venv/bin/python", "venv/bin/python"];

export function isLayered({ kind }: ViewEntry): boolean {
  return LAYERED_KINDS.includes(kind);
}

export class View {
  /** Parents come first. */
  readonly entries: ViewEntry[];
  readonly links: Link[];
  /** The user's settings files, each with its toolchain. They need not exist. */
  readonly settings: Map<string, Toolchain> = new Map();
  /** The paths of toolchains' credential files, which must be hidden if they are inside a shown directory. */
  readonly credentials: string[] = [];
  /** The shown directories that hold source code or scripts. They are searched recursively for sensitive files. */
  readonly searched: string[] = [];
  /** The shown directories that hold installed programs. Only their top level is searched for sensitive files. */
  readonly installRoots: string[];
  /** The value for XDG_CACHE_HOME. It is absent where that directory cannot be a private one. */
  readonly cacheHome: string | undefined;
  readonly #qiHome: string;
  readonly #scope: Scope;
  readonly #qiPrivateDirectories: string[];
  readonly #homes: string[];
  /** No directory that holds one of these paths is shown. */
  readonly #keptHidden: string[];
  readonly #candidates: ViewEntry[] = [];
  readonly #links = new Map<string, Link>();

  constructor(qiHome: string, scope: Scope, audience: ViewAudience, granted: readonly GrantedTree[]) {
    this.#qiHome = qiHome;
    this.#scope = scope;
    this.#qiPrivateDirectories = privateDirectories(qiHome);
    this.#homes = homesOf(scope.environment).flatMap((home) => [home, tryRealpath(home) ?? home]);
    this.#keptHidden = [...this.#homes, ...this.#qiPrivateDirectories, scope.origin];
    const programs = new ProgramPaths(this.#homes, this.#keptHidden, scope.origin);
    for (const path of SYSTEM_PATHS) this.#addSystem(path);
    for (const home of this.#homes) this.#addHome(home);
    this.#addPathPrograms(programs);
    this.#addNamed(audience, programs);
    for (const entry of listToolchainPaths(scope)) this.#addToolchain(entry, programs);
    const shownPrograms = new Set([...programs.paths].flatMap((path) => this.#add(path, "readable", "programs")));
    this.installRoots = [...shownPrograms].filter((path) => tryLstat(path)?.isDirectory());
    const [cacheHome] = expandPath("$XDG_CACHE_HOME", { name: "" }, scope);
    if (cacheHome) this.#add(cacheHome, "shared_cache", "the project's cache", { make: true });
    this.entries = arrangeEntries(this.#candidates, granted);
    this.cacheHome = this.entries.some(({ kind }) => kind === "shared_cache") ? cacheHome : undefined;
    this.searched.push(...[...programs.scriptDirectories].filter((path) => this.entryAt(path)?.kind === "readable"));
    const isGranted = (path: string): boolean => granted.some((tree) => isWithin(tree.path, path));
    this.links = [...this.#links.values()].filter(({ path }) => !this.shows(path) && !isGranted(path));
  }

  /** Whether the host's file at that path is visible in the sandbox. */
  shows(path: string): boolean {
    const entry = this.entryAt(path);
    return entry !== undefined && !EMPTY_KINDS.includes(entry.kind);
  }

  /** Returns the innermost entry that holds a path. */
  entryAt(path: string): ViewEntry | undefined {
    return this.entries.findLast((entry) => isWithin(entry.path, path));
  }

  /** Adds an entry, and returns its real path, or nothing if it is left out. With `make`, the path need not exist. */
  #add(
    unresolvedPath: string,
    kind: ViewEntryKind,
    reason: string,
    more: { variable?: string; make?: boolean } = {},
  ): string[] {
    const { real, links } = followLinks(unresolvedPath);
    const stats = tryLstat(real);
    const mayBeFile = kind === "readable" || kind === "settings";
    const isUsable = stats ? stats.isDirectory() || (mayBeFile && stats.isFile()) : more.make;
    const forbidden =
      isSandboxPrivate(real) || this.#qiPrivateDirectories.some((directory) => isWithin(directory, real));
    // An empty directory shows nothing, so it may lie above the workspace or Qi's home.
    const keptHidden = EMPTY_KINDS.includes(kind) ? this.#homes : this.#keptHidden;
    if (!isUsable || forbidden || hasLinkIn(links, this.#scope.origin) || isTooBroadToMount(real, keptHidden))
      return [];
    this.#candidates.push({ path: real, kind, reason, variable: more.variable });
    for (const link of links) this.#links.set(link.path, link);
    return [real];
  }

  #addSystem(path: string): void {
    const { real, links } = followLinks(path);
    if (!tryLstat(real)) return;
    this.#candidates.push({ path: real, kind: "readable", reason: "the system" });
    for (const link of links) this.#links.set(link.path, link);
  }

  /** Adds a home directory as an empty directory, inside which other entries may be mounted. */
  #addHome(home: string): void {
    const { real, links } = followLinks(home);
    for (const link of links) this.#links.set(link.path, link);
    // The home of a system account may be /, /usr/sbin or /tmp.
    const isRealHome = real !== "/" && real !== "/tmp" && !SYSTEM_PATHS.includes(real) && !/\/s?bin$/.test(real);
    if (isRealHome && tryLstat(real)?.isDirectory()) {
      this.#candidates.push({ path: real, kind: "blank", reason: "your home" });
    }
  }

  #addPathPrograms(programs: ProgramPaths): void {
    const { environment, origin } = this.#scope;
    for (const directory of (environment.PATH ?? "").split(delimiter).filter(isAbsolute)) {
      programs.addDirectory(directory);
    }
    this.#addPython(origin, programs);
  }

  /** Shows the base interpreter of a project's virtualenv, without which the virtualenv cannot run. */
  #addPython(project: string, programs: ProgramPaths): void {
    for (const name of PYTHONS) {
      const { real, links } = followLinks(join(project, name));
      if (!/\/bin\/(python|pypy)[\d.]*t?$/.test(real) || isWithin(project, real)) continue;
      programs.addProgram(real);
      for (const link of links) this.#links.set(link.path, link);
    }
  }

  /** Adds the paths that the user's commands name, the project's path dependencies, and the revealed files. */
  #addNamed({ kind, commands }: ViewAudience, programs: ProgramPaths): void {
    const { origin, policy } = this.#scope;
    const show = (path: string, reason: string): void => {
      for (const real of this.#add(path, "readable", reason)) {
        // A server's own package or script is not searched for sensitive files, so none of its files are hidden from
        // it.
        const isOwnCode = kind === "server" && (isPackage(real) || !tryLstat(real)?.isDirectory());
        if (!isOwnCode && !isSystemPath(real)) this.searched.push(real);
        this.#addPython(real, programs);
      }
    };
    for (const path of commands.flatMap((line) => findNamedPaths(line, origin, this.#homes[0] ?? "/"))) {
      const roots = findPackageRoots(path, this.#keptHidden);
      const isFile = tryLstat(tryRealpath(path) ?? path)?.isFile();
      if (isFile && /\/s?bin$/.test(dirname(path))) programs.addProgram(path);
      else if (isFile && roots.length === 0 && kind === "server") roots.push(dirname(path));
      for (const each of [path, ...roots]) show(each, "named by your command");
    }
    if (kind === "model") {
      for (const path of pathDependenciesOf(this.#qiHome, this.#scope)) show(path, "a path dependency");
    }
    const revealed = (policy?.reveal ?? []).filter(isAbsolute).map(findLiteralBase);
    for (const { base, isGlob } of revealed) {
      if (!isGlob) this.#add(base, "readable", "revealed");
    }
  }

  #addToolchain({ path, kind, toolchain, variable }: ToolchainPath, programs: ProgramPaths): void {
    if (kind === "credentials") {
      this.credentials.push(path);
      return;
    }
    if (kind === "settings") this.settings.set(followLinks(path).real, toolchain);
    const installed = toolchain.programs?.some((name) => programs.names.has(name)) ?? kind === "private";
    const make = kind === "builds" || (installed && ["private", "packages", "caches"].includes(kind));
    const added = this.#add(path, kind, toolchain.name, { variable, make });
    if (kind === "readable" && variable === "PYTHONPATH") {
      this.searched.push(...added.filter((real) => !isSystemPath(real)));
    }
  }
}

/** The precedence among entries for the same path, lowest rank first: layered, then empty, then read-only. */
function rankOf(entry: ViewEntry): number {
  if (isLayered(entry)) return 0;
  return EMPTY_KINDS.includes(entry.kind) ? 1 : 2;
}

/** Sorts the entries with parents first, and drops those that another entry or a granted directory already covers. */
function arrangeEntries(candidates: ViewEntry[], granted: readonly GrantedTree[]): ViewEntry[] {
  const sorted = candidates.toSorted((a, b) => a.path.length - b.path.length || rankOf(a) - rankOf(b));
  const entries: ViewEntry[] = [];
  for (const entry of sorted) {
    const outer = entries.findLast(({ path }) => isWithin(path, entry.path));
    const trees = granted.filter(({ path }) => isWithin(path, entry.path));
    const inTree = trees.some(({ writable }) => writable) || (trees.length > 0 && !isLayered(entry));
    const isShown = trees.length > 0 || (outer !== undefined && !EMPTY_KINDS.includes(outer.kind));
    if (inTree || outer?.path === entry.path) continue;
    // An outer overlay already covers this entry, unless the entry needs a directory of its own.
    if (outer && isLayered(outer) && entry.kind !== "blank" && entry.kind !== "builds") continue;
    const isReadOnly = !isLayered(entry) && !EMPTY_KINDS.includes(entry.kind);
    // Inside a directory that is already shown, a read-only entry is redundant, and a missing one has no mount point.
    if (isShown && (isReadOnly || !tryLstat(entry.path))) continue;
    entries.push(entry);
  }
  return entries;
}
