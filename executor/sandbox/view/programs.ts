// Finds what the programs on a PATH need in order to run: their install roots, what their links lead to, and their
// interpreters.

import { closeSync, type Dirent, openSync, readSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { listAncestors, tryLstat, tryReaddir, tryRealpath } from "../../files/path-info.ts";
import { isHome, isSystemPath, isTooBroadToMount } from "../../files/system-paths.ts";
import { followLinks, hasLinkIn, tryReadlink } from "./links.ts";

/** The usual entries of an install prefix. If the prefix may also hold personal files, only these are shown. */
const INSTALL_PARTS = `
  bin sbin shims lib lib64 libexec include share conf boot jre release pyvenv.cfg
  versions version installs plugins toolchains pyenv.d rbenv.d`
  .trim()
  .split(/\s+/);
const PROGRAM_DIRECTORIES = ["bin", "sbin", "shims", "condabin"];
const SCRIPT_START_BYTES = 8192;
const MAX_CACHED_DIRECTORIES = 256;

interface Listing {
  /** The cache validator: the directory's inode and ctime, and the home that scripts were expanded with. */
  stamp: string;
  names: string[];
  /** The non-system paths that the programs depend on: symlink destinations, and the programs that scripts start. */
  dependencies: string[];
}

const listings = new Map<string, Listing>();

export class ProgramPaths {
  /** The paths to show. Symlinks in them are not resolved. */
  readonly paths: Set<string> = new Set();
  /** The names of all programs that were found. */
  readonly names: Set<string> = new Set();
  /** The shown directories that may hold the user's own scripts, and so must be searched for secrets. */
  readonly scriptDirectories: Set<string> = new Set();
  readonly #homes: readonly string[];
  readonly #keptHidden: readonly string[];
  readonly #workspace: string;
  readonly #visited = new Set<string>();

  /** A directory is never shown if it contains one of `keptHidden`, such as a home directory or the workspace. */
  constructor(homes: readonly string[], keptHidden: readonly string[], workspace: string) {
    this.#workspace = workspace;
    this.#homes = homes;
    this.#keptHidden = keptHidden;
  }

  /** Adds one entry of PATH. */
  addDirectory(directory: string): void {
    const real = this.#resolveIfShowable(directory);
    if (!real) return;
    this.paths.add(directory);
    if (this.#visited.has(real)) return;
    this.#visited.add(real);
    this.#markIfScriptDirectory(real);
    for (const path of this.#installRoot(real)) this.paths.add(path);
    const { names, dependencies } = listPrograms(real, this.#homes[0] ?? "/");
    for (const name of names) this.names.add(name);
    for (const path of dependencies) this.addProgram(path);
  }

  addProgram(path: string): void {
    const real = this.#resolveIfShowable(path);
    if (!real) return;
    this.paths.add(path);
    // Both directories count: a virtualenv's python is a symlink, and finds its packages relative to the link itself.
    for (const directory of new Set([dirname(path), dirname(real)])) {
      if (isSystemPath(directory)) continue;
      const packages = enclosingNodeModules(directory);
      if (!packages && PROGRAM_DIRECTORIES.includes(basename(directory))) {
        this.addDirectory(directory);
      } else if (directory === dirname(real) && (packages || !this.#isPersonal(directory))) {
        this.paths.add(packages ?? directory);
        this.#markIfScriptDirectory(directory);
      }
    }
  }

  #markIfScriptDirectory(directory: string): void {
    const isInHome = this.#homes.some((home) => isWithin(home, directory));
    if (isInHome && !enclosingNodeModules(directory) && !looksInstalled(directory)) {
      this.scriptDirectories.add(directory);
    }
  }

  /** Returns the real path, or undefined if it is missing, too broad to show, or resolves through the workspace. */
  #resolveIfShowable(path: string): string | undefined {
    const { real, links } = followLinks(path);
    const isOutsideWorkspace = !isWithin(this.#workspace, real) && !hasLinkIn(links, this.#workspace);
    return isOutsideWorkspace && tryLstat(real) && !isTooBroadToMount(real, this.#keptHidden) ? real : undefined;
  }

  #installRoot(directory: string): string[] {
    const packages = enclosingNodeModules(directory);
    if (packages) return [packages];
    const root = dirname(directory);
    if (!PROGRAM_DIRECTORIES.includes(basename(directory)) || isTooBroadToMount(root, this.#keptHidden)) return [];
    if (!this.#isPersonal(root)) return [root];
    // ~/.local/share is excluded, since applications keep the user's data there.
    const parts = INSTALL_PARTS.filter((name) => name !== "share" || basename(root) !== ".local");
    return parts.map((name) => join(root, name));
  }

  /**
   * Whether the directory may hold personal files. That is assumed of a repository, of a dot directory directly in a
   * home, and of anything under a home's other directories that does not look like installed software.
   */
  #isPersonal(directory: string): boolean {
    if (isTooBroadToMount(directory, this.#keptHidden) || tryLstat(join(directory, ".git"))) return true;
    const top = [directory, ...listAncestors(directory)].find((each) => isHome(dirname(each), this.#homes));
    if (!top) return false;
    return basename(top).startsWith(".") ? top === directory : !looksInstalled(directory);
  }
}

function looksInstalled(directory: string): boolean {
  return tryLstat(join(directory, "lib")) !== undefined;
}

/** A program in node_modules may need any package beside its own. */
export function enclosingNodeModules(path: string): string | undefined {
  return /^.*?\/node_modules(?=\/|$)/.exec(path)?.[0];
}

function listPrograms(directory: string, home: string): Listing {
  const stats = tryLstat(directory);
  const stamp = `${stats?.ino} ${stats?.ctimeMs} ${home}`;
  const known = listings.get(directory);
  if (known?.stamp === stamp) return known;
  const entries = tryReaddir(directory);
  const dependencies = entries.flatMap((entry) => listDependencies(entry, directory, home));
  const listing = { stamp, names: entries.map(({ name }) => name), dependencies: [...new Set(dependencies)] };
  if (listings.size >= MAX_CACHED_DIRECTORIES) listings.clear();
  listings.set(directory, listing);
  return listing;
}

function listDependencies(entry: Dirent, directory: string, home: string): string[] {
  const path = join(directory, entry.name);
  const target = entry.isSymbolicLink() ? tryReadlink(path) : undefined;
  if (target === undefined) return entry.isFile() && !isSystemPath(directory) ? listScriptDependencies(path, home) : [];
  const next = resolve(directory, target);
  if (isSystemPath(next) && isSystemPath(tryRealpath(path) ?? next)) return [];
  return [next, ...listScriptDependencies(tryRealpath(path) ?? path, home)];
}

/**
 * Returns a script's interpreter, the program that it execs, and `../share/<script name>` if the script mentions it.
 */
function listScriptDependencies(path: string, home: string): string[] {
  const start = readScriptStart(path);
  if (!start.startsWith("#!")) return [];
  const text = start.replace(/\$HOME|\$\{HOME\}|(?<=\s)~(?=\/)/g, () => home).replace(/["']/g, "");
  const lines = text.match(/^#!.*|^\s*exec\s.*/gm) ?? [];
  const programs = lines.flatMap((line) => line.match(/(?<=^#!|\s)\/\S+/g) ?? []).filter(isProgram);
  const dataDirectory = join(dirname(path), "../share", basename(path));
  const usesDataDirectory = text.includes(`share/${basename(path)}`);
  return [...programs, ...(usesDataDirectory ? [dataDirectory] : [])].filter((each) => !isSystemPath(each));
}

function isProgram(path: string): boolean {
  const stats = tryLstat(tryRealpath(path) ?? path);
  return stats?.isFile() === true && ((stats.mode & 0o111) !== 0 || /\.([cm]?js|py|rb|jar|phar|sh)$/.test(path));
}

function readScriptStart(path: string): string {
  try {
    if (!tryLstat(path)?.isFile()) return "";
    const descriptor = openSync(path, "r");
    const start = Buffer.allocUnsafe(SCRIPT_START_BYTES);
    try {
      return start.toString("utf8", 0, readSync(descriptor, start));
    } finally {
      closeSync(descriptor);
    }
  } catch (error) {
    rethrowIfBug(error);
    return "";
  }
}
