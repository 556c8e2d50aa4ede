// Tells what the files in a repository's own directory are for, and reads its refs without starting git.

import { posix } from "node:path";
import { parentOf } from "../files/tree/encoded-paths.ts";
import { kindOf } from "../files/tree/entry.ts";
import type { FileTree } from "../files/tree/file-tree.ts";
import type { HeadPosition } from "./change.ts";
import { readAll } from "./store/contents.ts";

export interface GitFile {
  /** The outermost `.git` that the file lies in. Submodules and linked worktrees have their directories inside that. */
  repository: string;
  /** The directory that has `objects`, `refs` and `HEAD`. */
  directory: string;
  /** The file's path below that directory, such as `refs/heads/main`. */
  name: string;
  role: "object" | "ref" | "head" | "packed-refs" | "index" | "reftable" | "reflog" | "other";
}

/** A repository's directories, as encoded paths. They differ in a linked worktree. */
export interface GitDirectories {
  own: string;
  common: string;
}

const INNER_REPOSITORY = /^(?:.*?\/)??\.git(?=\/|$)/s;
/** Nothing but the project's repository is recorded outside the workspace. */
const OUTER_REPOSITORY = /^(?:\.\.\/)+(?:.*?(?:\.git|\.bare)(?=\/|$)|[^/]+)/s;
const PART = /\/((?:objects|lfs|refs|logs|reftable)(?:\/.*)?|HEAD|packed-refs|index|sharedindex\.\w+)$/s;
const ROLES: Record<string, GitFile["role"]> = {
  objects: "object",
  lfs: "object",
  sharedindex: "object",
  refs: "ref",
  HEAD: "head",
  "packed-refs": "packed-refs",
  index: "index",
  reftable: "reftable",
  logs: "reflog",
};

/** Returns undefined for a path that is not in a repository's own directory. */
export function gitFileOf(path: string): GitFile | undefined {
  const isOutside = path.startsWith("../");
  if (!isOutside && !path.includes(".git")) return undefined;
  const [repository] = (isOutside ? OUTER_REPOSITORY : INNER_REPOSITORY).exec(path) ?? [];
  if (!repository) return undefined;
  const [, name] = PART.exec(path.slice(repository.length)) ?? [];
  if (!name || name.endsWith(".lock")) {
    return { repository, directory: repository, name: path.slice(repository.length + 1), role: "other" };
  }
  const role = ROLES[name.split(/[/.]/)[0] ?? ""] ?? "other";
  return { repository, directory: path.slice(0, -name.length - 1), name, role };
}

/** Returns the file that has a loose ref's value while the loose ref is absent. */
export function packedRefsFor(path: string): string | undefined {
  const file = gitFileOf(path);
  return file?.role === "ref" ? `${file.directory}/packed-refs` : undefined;
}

/** Returns the directory that has the working files of the repository whose own directory is given. */
export function topOf(repository: string): string {
  return repository.startsWith("../") ? "." : parentOf(repository);
}

/** Does the same for a submodule, whose settings name that directory. */
export function submoduleTopOf(tree: FileTree, directory: string): string | undefined {
  const [, top] = /^\s*worktree = (.+)$/m.exec(readText(tree, `${directory}/config`)) ?? [];
  return top && posix.join(directory, top);
}

/** Returns the objects that the text of `packed-refs` lists, by ref. */
export function parsePackedRefs(text: string): Map<string, string> {
  return new Map([...text.matchAll(/^([0-9a-f]{40,}) (.+)$/gm)].map(([, id = "", name = ""]) => [name, id]));
}

/** Returns a file's text, with a character for each byte. It is empty if there is no such file. */
export function readText(tree: FileTree, path: string): string {
  return kindOf(tree.entryAt(path)) === "file" ? readAll(tree.open(path)).toString("latin1") : "";
}

/** Returns what a ref holds now, which is empty if there is no such ref. */
export function readRef(tree: FileTree, common: string, name: string): string {
  const loose = readText(tree, `${common}/${name}`).trim();
  if (loose) return loose;
  const packed = readText(tree, `${common}/packed-refs`);
  const end = packed.indexOf(` ${name}\n`);
  return end < 0 ? "" : packed.slice(packed.lastIndexOf("\n", end) + 1, end);
}

/** Returns the branch or the commit that the text of HEAD names. */
export function headIn(text: string): string {
  return text.replace(/^ref:/, "").trim();
}

export function readPosition(tree: FileTree, { own, common }: GitDirectories): HeadPosition | undefined {
  const head = headIn(readText(tree, `${own}/HEAD`));
  if (!head) return undefined;
  return { head, commit: head.startsWith("refs/") ? readRef(tree, common, head) : head };
}
