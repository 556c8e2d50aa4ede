// Creates and hashes the temporary folders in which an evaluation's trials (the model's attempts) and their checks run.
// The model may have written to them, so symlinks are never followed.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdtempSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { cp } from "node:fs/promises";
import { basename, join } from "node:path";
import { Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import type { Environment } from "../../supervisor/home.ts";

const MAX_FILES = 100_000;
const MAX_FILE_MIB = 256;

/** Merges the source folders into a new temporary folder. If two have the same path, the earlier source wins. */
export async function copyIntoNewFolder(prefix: string, sources: readonly string[]): Promise<string> {
  const target = mkdtempSync(prefix);
  const filter = (from: string, to: string): boolean => {
    const sourceStats = lstatSync(from);
    const existing = lstatSync(to, { throwIfNoEntry: false });
    if (existing) return existing.isDirectory() && sourceStats.isDirectory();
    // `.git` is not copied, because its config and hooks could run commands.
    return (
      basename(from) !== ".git" && (sourceStats.isFile() || sourceStats.isDirectory() || sourceStats.isSymbolicLink())
    );
  };
  for (const source of sources.filter((each) => existsSync(each)))
    await cp(`${source}/`, target, { recursive: true, verbatimSymlinks: true, filter });
  return target;
}

/** Turns the directory into a git repository with one commit, ignoring the user's and the system's git config. */
export function commitAll(directory: string, { PATH }: Environment): void {
  const env = { PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const commands = [
    ["init", "--quiet", "--initial-branch=main"],
    ["config", "user.name", "qi eval"],
    ["config", "user.email", "eval@qi.invalid"],
    ["add", "--all"],
    ["commit", "--quiet", "--allow-empty", "--message=Start"],
  ];
  for (const args of commands) execFileSync("git", args, { cwd: directory, env, stdio: "pipe" });
}

/** Returns "" for a path that is missing, unreadable, too large, or neither a file nor a symlink. */
export function hashFile(path: string): string {
  try {
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return `link ${readlinkSync(path)}`;
    return stats.isFile() && stats.size <= MAX_FILE_MIB * 2 ** 20 ? sha256(readFileSync(path)) : "";
  } catch {
    return "";
  }
}

/** Maps the relative path of each file under `root` to its hash, skipping `.git`. */
export function hashFiles(root: string): Map<string, string> {
  const found = new Map<string, string>();
  const folders = existsSync(root) ? [""] : [];
  for (const folder of folders) {
    for (const name of readdirSync(join(root, folder)).sort()) {
      const path = join(folder, name);
      if (name === ".git") continue;
      const absolute = join(root, path);
      if (lstatSync(absolute).isDirectory()) {
        folders.push(path);
        continue;
      }
      const hash = hashFile(absolute);
      if (!hash) throw new Refusal(`${absolute} must be a readable file of at most ${MAX_FILE_MIB} MiB, or a link.`);
      found.set(path, hash);
      if (found.size > MAX_FILES) throw new Refusal(`${root} has over ${MAX_FILES} files. Make it smaller.`);
    }
  }
  return found;
}
