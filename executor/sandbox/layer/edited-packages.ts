// Takes back a command's edits by hand to the code of installed packages. Such an edit would stay in the layer, where it
// could make a check pass, and would never reach the user.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { createGlobTest } from "../../../proto/domain/path-patterns.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { MAX_MIXED_FILE_BYTES } from "../../base/limits.ts";
import { isCode } from "../../files/code.ts";
import { childOf, decodePath, encodePath, parentOf } from "../../files/tree/encoded-paths.ts";
import { changeTokenOf, FileTree } from "../../files/tree/file-tree.ts";
import type { View } from "../view/view.ts";
import type { ViewMounts } from "./layers.ts";

interface KeptFile {
  tree: FileTree;
  path: string;
  /** The file's path inside the sandbox. */
  shownAs: string;
  token: string;
  mode: number;
  content: Buffer;
}

const MAX_KEPT_FILES = 200;
const ANY_EXECUTE_BIT = 0o111;

/** `globs` are the absolute paths that a command is about to edit. */
export function keepPackageFiles(globs: readonly string[], view: View, { mounts, namespace }: ViewMounts): KeptFile[] {
  return globs.flatMap((glob) => {
    const entry = view.entries.findLast(({ path }) => isWithin(path, glob));
    const mount = mounts.findLast(({ target }) => isWithin(target, glob));
    if (!mount?.writable || (entry?.kind !== "installs" && entry?.kind !== "packages")) return [];
    const tree = new FileTree(namespace?.pathFromOutside(mount.source) ?? mount.source);
    const paths = expandGlob(tree, relative(mount.target, glob)).slice(0, MAX_KEPT_FILES);
    return paths.flatMap((path) => keepFile(tree, path, join(mount.target, decodePath(path))) ?? []);
  });
}

/** Returns the paths of the files that had changed. */
export function putBackPackageFiles(kept: readonly KeptFile[]): string[] {
  return kept.flatMap(({ tree, path, shownAs, token, mode, content }) => {
    tree.refresh();
    if (!tree.isDirectory(parentOf(path)) || changeTokenOf(tree.stat(path)) === token) return [];
    tree.pinParent(path, (pinned) => {
      rmSync(pinned, { recursive: true, force: true });
      writeFileSync(pinned, content, { flag: "wx", mode });
    });
    return shownAs;
  });
}

function expandGlob(tree: FileTree, glob: string): string[] {
  const expandPart = (directories: string[], part: string): string[] => {
    const matches = createGlobTest([part]);
    const namesIn = (directory: string): string[] =>
      /[*?[]/.test(part) ? tree.list(directory).filter((name) => matches(decodePath(name))) : [encodePath(part)];
    return directories
      .filter((directory) => tree.isDirectory(directory))
      .flatMap((directory) => namesIn(directory).map((name) => childOf(directory, name)));
  };
  return glob.split("/").reduce(expandPart, ["."]);
}

function keepFile(tree: FileTree, path: string, shownAs: string): KeptFile | undefined {
  const stats = tree.stat(path);
  if (!stats?.isFile() || stats.size > MAX_MIXED_FILE_BYTES) return undefined;
  const mode = Number(stats.mode);
  if (!isCode(path) && !(mode & ANY_EXECUTE_BIT)) return undefined;
  try {
    return {
      tree,
      path,
      shownAs,
      token: changeTokenOf(stats),
      mode,
      content: tree.pinFile(path, (pinned) => readFileSync(pinned)),
    };
  } catch {
    // The file has just gone, or belongs to another user.
    return undefined;
  }
}
