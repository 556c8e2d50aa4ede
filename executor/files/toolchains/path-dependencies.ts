// Finds the packages outside the workspace that a project is built with, such as Cargo's `path = "../shared"`.
import { basename, dirname, join, resolve } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { isWithin, projectDirectory, projectName } from "../../../proto/sys/paths.ts";
import { findRepository } from "../git/repository.ts";
import { readTextOrEmpty, tryLstat, tryReaddir, tryRealpath } from "../path-info.ts";
import { homesOf } from "../sensitive.ts";
import { isTooBroadToMount } from "../system-paths.ts";
import { TOOLCHAINS } from "./catalog.ts";

const MAX_DEPENDENCIES = 64;
/** How many levels below a project's root to search for the manifests of monorepo members. */
const MEMBER_DEPTH = 2;
const NOT_MEMBERS = /^(\.|node_modules$|target$|vendor$|build$|dist$)/;
/** Matches a `../relative` or absolute path in a manifest of any format. */
const PATH = /(?<=["'\s=]|file:(?:\/\/)?)(?:\.\.|\/[\w.-]+)\/[^\s"'()[\]#,;]+/g;
const VIRTUALENVS = [".venv", "venv"];

const RECORD_NAME = "dependencies.v1";

/**
 * Returns the project's path dependencies. They are detected once, before its first tool call, and then stored.
 * Detecting them again would let a model widen its sandbox by editing a manifest.
 */
export function pathDependenciesOf(home: string, { origin, environment, session }: Scope): string[] {
  const record = join(projectDirectory(home, projectName(origin)), RECORD_NAME);
  if (tryLstat(record)) return readTextOrEmpty(record).split("\0").filter(Boolean);
  const found = findPathDependencies(origin, [home, origin, ...homesOf(environment)]);
  if (session) writeDurably(record, Buffer.from(found.join("\0")));
  return found;
}

/**
 * Lists the packages outside a project that are linked into its node_modules or installed as editable in its
 * virtualenv, with their names.
 */
export function listPathInstalls(project: string): { name: string; path: string }[] {
  const all = [...linkedIn(project), ...editableIn(project)];
  const packages = all.map((path) => ({ name: basename(path), path: tryRealpath(path) ?? project }));
  return packages.filter(({ path }) => !isWithin(project, path));
}

/** Finds path dependencies transitively. It never returns a directory that contains one of `keptHidden`. */
function findPathDependencies(workspace: string, keptHidden: readonly string[]): string[] {
  const owners = ownersOf(workspace);
  const projects = [workspace];
  for (const project of projects) {
    for (const path of [...declaredIn(project), ...linkedIn(project), ...editableIn(project)]) {
      const real = tryRealpath(path);
      if (!real || isTooBroadToMount(real, keptHidden) || projects.some((known) => isWithin(known, real))) continue;
      // A clone of someone else's repository could name any project on this machine, so the remotes' owners must match.
      if (owners.length > 0 && !ownersOf(real).some((owner) => owners.includes(owner))) continue;
      if (projects.length <= MAX_DEPENDENCIES) projects.push(real);
    }
  }
  return projects.slice(1);
}

/** Lists the directories that a manifest names, if they hold a package of the same toolchain. */
function declaredIn(project: string): string[] {
  return TOOLCHAINS.flatMap(({ manifests = [] }) => {
    const isPackage = (directory: string): boolean => manifests.some((name) => tryLstat(join(directory, name)));
    if (!isPackage(project)) return [];
    const named = membersOf(project, MEMBER_DEPTH).flatMap((member) => {
      const text = manifests.map((name) => readTextOrEmpty(join(member, name))).join("\n");
      return (text.match(PATH) ?? []).map((path) => resolve(member, path));
    });
    // A member of another monorepo needs that monorepo's root too.
    return named.filter(isPackage).map((directory) => {
      const top = findRepository(directory)?.top;
      return top && isPackage(top) && !isWithin(top, project) ? top : directory;
    });
  });
}

function membersOf(directory: string, depth: number): string[] {
  if (depth === 0) return [directory];
  const inner = tryReaddir(directory).filter((entry) => entry.isDirectory() && !NOT_MEMBERS.test(entry.name));
  return [directory, ...inner.flatMap(({ name }) => membersOf(join(directory, name), depth - 1))];
}

/** npm, pnpm and Yarn install a path dependency as a link. */
function linkedIn(project: string): string[] {
  const linksIn = (directory: string): string[] =>
    tryReaddir(directory).flatMap((entry) => {
      const path = join(directory, entry.name);
      if (entry.isDirectory() && entry.name.startsWith("@")) return linksIn(path);
      return entry.isSymbolicLink() && tryLstat(join(path, "package.json")) ? path : [];
    });
  return linksIn(join(project, "node_modules"));
}

/** `pip install -e` records the directory in the virtualenv. */
function editableIn(project: string): string[] {
  const below = (directory: string): string[] => tryReaddir(directory).map(({ name }) => join(directory, name));
  const packages = VIRTUALENVS.flatMap((name) => below(join(project, name, "lib")))
    .flatMap((directory) => below(join(directory, "site-packages")))
    .filter((path) => path.endsWith(".dist-info"));
  return packages
    .flatMap((path) => /"file:\/\/([^"]+)"/.exec(readTextOrEmpty(join(path, "direct_url.json")))?.[1] ?? [])
    .map((path) => path.replaceAll("%20", " "))
    .filter((directory) => ["pyproject.toml", "setup.py"].some((name) => tryLstat(join(directory, name))));
}

/** Lists the owners in the remote URLs of a directory's repository, such as github.com/someone. */
function ownersOf(directory: string): string[] {
  const repository = findRepository(directory);
  const config = repository ? readTextOrEmpty(join(repository.common, "config")) : "";
  return [...config.matchAll(/^\s*url\s*=\s*(\S+)/gim)].map(([, url = ""]) =>
    dirname(url.replace(/^\w+:\/\/|[^/@]*@/g, "").replace(":", "/")).toLowerCase(),
  );
}
