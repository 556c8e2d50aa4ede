// Some files name the workspace by its absolute path: a virtualenv's scripts and editable installs, the launchers in
// node_modules/.bin, CMake's build files, and symlinks. Where commands see a copy at a path of its own, those would
// lead back to the user's files, and a check would test the wrong code. This makes them lead into the copy.

import { chmod, lstat, readdir, readFile, readlink, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { basename, dirname, join, normalize } from "node:path";
import { codeOf } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { MAX_SMALL_FILE_BYTES } from "../base/limits.ts";
import { rebasePath, tryLstat } from "../files/path-info.ts";
import { encodePath } from "../files/tree/encoded-paths.ts";

interface Relink {
  path: string;
  apply(): Promise<void>;
}

const EDITABLE_INSTALL = /\.pth$|\.egg-link$|^_.*editable.*\.py$/;
const CMAKE_OUTPUT = /\/CMakeFiles\/|\/(CMakeCache\.txt|Makefile|compile_commands\.json)$|\.(cmake|ninja|tcl)$/;
/** Older Linux kernels read no more of a script's first line. */
const MAX_SHEBANG_BYTES = 127;
/** A command could not use or change such a file either. ENOENT is what a name that is not UTF-8 gives. */
const SKIPPED_CODES = ["EACCES", "ENOENT"];

/** `originals` are the paths by which the copied files may name the workspace. No symlink is followed. */
export async function relinkCopy(copy: string, originals: readonly string[]): Promise<void> {
  for await (const { apply } of findRelinks(copy, originals)) await skipInaccessible(apply());
}

/** Returns a file of the copy that still leads to the original, if there is one. */
export async function findLinkToOriginal(copy: string, originals: readonly string[]): Promise<string | undefined> {
  for await (const { path } of findRelinks(copy, originals)) return path;
  return undefined;
}

/** Whether the file is of a kind in which an installer or a build tool puts the workspace's absolute path. */
export function mayNameWorkspace(path: string): boolean {
  const directory = dirname(path);
  const isEditableInstall = basename(directory) === "site-packages" && EDITABLE_INSTALL.test(basename(path));
  return isEditableInstall || CMAKE_OUTPUT.test(path) || holdsInstalledScripts(directory);
}

async function* findRelinks(copy: string, originals: readonly string[]): AsyncGenerator<Relink> {
  const directories = [copy];
  const builds: string[] = [];
  const pathsInScripts = matchWholePaths(originals, /^|[\s"'=:!(]/, /[/"':)\r\n]|$/);
  const pathsInCommands = matchWholePaths(originals, /^|[\s"'=:;,(]|[\s;]-[A-Z]/, /[/"':;)\s]|$/);
  for (const directory of directories) {
    const entries = (await skipInaccessible(readdir(directory, { withFileTypes: true }))) ?? [];
    if (entries.some(({ name }) => name === "CMakeCache.txt")) builds.push(directory);
    const isBuild = builds.some((build) => isWithin(build, directory));
    const pattern = isBuild ? pathsInCommands : pathsInScripts;
    const hasScripts = holdsInstalledScripts(directory);
    const hasPackages = basename(directory) === "site-packages";
    for (const entry of entries) {
      const path = join(directory, entry.name);
      const isWorthReading =
        hasScripts || (hasPackages && EDITABLE_INSTALL.test(entry.name)) || (isBuild && CMAKE_OUTPUT.test(path));
      let relink: Relink | undefined;
      if (entry.isDirectory() && entry.name !== ".git") directories.push(path);
      else if (entry.isSymbolicLink()) relink = await skipInaccessible(planForSymlink(path, copy, originals));
      else if (entry.isFile() && isWorthReading) relink = await skipInaccessible(planForText(path, copy, pattern));
      if (relink) yield relink;
    }
  }
}

function holdsInstalledScripts(directory: string): boolean {
  if (directory.endsWith("/node_modules/.bin")) return true;
  return basename(directory) === "bin" && tryLstat(join(dirname(directory), "pyvenv.cfg")) !== undefined;
}

async function planForSymlink(path: string, copy: string, originals: readonly string[]): Promise<Relink | undefined> {
  const target = normalize(await readlink(path));
  const original = originals.find((each) => isWithin(each, target));
  if (!original) return undefined;
  const apply = async (): Promise<void> => {
    await rm(path);
    await symlink(rebasePath(target, original, copy), path);
  };
  return { path, apply };
}

/** The text is read as latin1, so that all other bytes stay as they are. */
async function planForText(path: string, copy: string, originalPaths: RegExp): Promise<Relink | undefined> {
  const { size, mode, atime, mtime } = await lstat(path);
  if (size > MAX_SMALL_FILE_BYTES) return undefined;
  const text = await readFile(path, "latin1");
  const relinked = text.replace(originalPaths, () => encodePath(copy));
  if (text.includes("\0") || relinked === text) return undefined;
  const apply = async (): Promise<void> => {
    // The file is replaced, since it may be read-only or have other hard links.
    await rm(path);
    await writeFile(path, repairShebang(relinked, encodePath(copy)), "latin1");
    await chmod(path, mode);
    // A build tool must not take the file for a changed one.
    await utimes(path, atime, mtime);
  };
  return { path, apply };
}

/**
 * Matches /srv/app in /srv/app/src, and neither in /srv/app2 nor in /old/srv/app. A path lies between `before` and
 * `after`.
 */
function matchWholePaths(paths: readonly string[], before: RegExp, after: RegExp): RegExp {
  const escaped = paths.map((path) => encodePath(path).replace(/[^\w/]/g, "\\$&"));
  return new RegExp(`(?<=${before.source})(?:${escaped.join("|")})(?=${after.source})`, "g");
}

/**
 * A Python whose path is too long for a `#!` line, or has a space, is started by lines that sh runs and Python skips.
 */
export function repairShebang(script: string, copy: string): string {
  const [line = ""] = script.split("\n", 1);
  const isUsable = line.length <= MAX_SHEBANG_BYTES && !/[ \t]/.test(copy);
  if (isUsable || !line.startsWith(`#!${copy}/`)) return script;
  const [python = "", ...flags] = line.slice(`#!${copy}`.length).split(" ");
  if (!/\/(python|pypy)[^/]*$/.test(python)) return script;
  const command = [quote(copy + python), ...flags].join(" ");
  return `#!/bin/sh\n''':'\nexec ${command} "$0" "$@"\n'''${script.slice(line.length)}`;
}

async function skipInaccessible<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (SKIPPED_CODES.includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}
