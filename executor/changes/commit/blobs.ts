// Turns recorded versions of files into git's blobs, as `git add` would, and merges blobs.
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { GitFailure, type GitWriter } from "../../files/git/writer.ts";
import { decodePath, encodePath, parentOf } from "../../files/tree/encoded-paths.ts";
import { type Entry, gitModeOf, isSameEntry, kindOf } from "../../files/tree/entry.ts";
import { isAvailable, readAll, readContent, writeContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { joinPaths, LINK_MODE, parseEntries, type Tree } from "./git-tree.ts";

export interface BlobContext {
  workspace: Workspace;
  git: GitWriter;
  /** The commit whose .gitattributes apply. */
  parent: string;
  /** The user's setting of core.autocrlf. */
  autoCrlf: string;
  scratch: string;
}

/** `versions` are by their paths in the workspace, and the result by those in the repository. */
export async function storeVersions(context: BlobContext, versions: ReadonlyMap<string, Entry>): Promise<Tree> {
  const { workspace, git } = context;
  const files = [...versions].filter(([, entry]) => kindOf(entry) === "file");
  const converted = await storeFiles(context, files);
  const stored: Tree = new Map();
  for (const [path, entry] of versions) {
    const name = workspace.prefix + path;
    const mode = gitModeOf(entry);
    const input = mode === LINK_MODE ? readContent(workspace.store, entry) : undefined;
    const id = input ? await git.ask(["hash-object", "-w", "--stdin"], { input }) : converted.get(name)?.id;
    if (id) stored.set(name, { mode, id });
  }
  return stored;
}

/**
 * git converts line endings by a file's path, so the versions are laid out as a working tree. Symlinks are left out of
 * it.
 */
async function storeFiles(context: BlobContext, files: readonly [string, Entry][]): Promise<Tree> {
  const { workspace, git, parent, autoCrlf, scratch } = context;
  if (files.length === 0) return new Map();
  const workTree = mkdtempSync(join(scratch, "files"));
  const locate = (name: string): Buffer => Buffer.from(`${encodePath(workTree)}/${name}`, "latin1");
  for (const [path, entry] of files) {
    mkdirSync(locate(parentOf(workspace.prefix + path)), { recursive: true });
    writeVersion(workspace, path, entry, locate(workspace.prefix + path));
  }
  const call = { workTree, variables: { GIT_INDEX_FILE: `${workTree}.index` } };
  const input = joinPaths(files.map(([path]) => workspace.prefix + path));
  await git.run(["read-tree", parent], call);
  refuseFiltered(await git.run(["check-attr", "-z", "--stdin", "filter"], { ...call, input }));
  await git.run(["-c", `core.autocrlf=${autoCrlf}`, "update-index", "--add", "--replace", "-z", "--stdin"], {
    ...call,
    input,
  });
  return parseEntries(await git.run(["ls-files", "--stage", "-z"], call));
}

/** The store lacks the new content of a very large file, but the workspace may still have it. */
function writeVersion({ store, tree }: Workspace, path: string, entry: Entry, destination: Buffer): void {
  if (isAvailable(store, entry)) writeContent(store, entry, destination);
  else if (isSameEntry(tree.entryAt(path), entry)) writeFileSync(destination, readAll(tree.open(path)));
  else throw refusal("versionNotKept", { path: decodePath(path) });
}

/**
 * Qi runs none of git's filters, such as git-crypt or LFS. Without its filter, a file would be committed unencrypted,
 * or whole in place of a pointer.
 */
function refuseFiltered(attributes: Buffer): void {
  const fields = attributes.toString().split("\0");
  for (let at = 0; at + 2 < fields.length; at += 3) {
    const [path = "", , filter = ""] = fields.slice(at, at + 3);
    if (filter !== "unspecified" && filter !== "unset") throw refusal("fileNeedsFilter", { path, filter });
  }
}

/** Returns the id of `ours` with the change from `before` to `after`, or undefined if their lines conflict. */
export async function mergeBlobs(
  { git, scratch }: BlobContext,
  ours: string,
  before: string,
  after: string,
): Promise<string | undefined> {
  const paths: string[] = [];
  for (const [index, id] of [ours, before, after].entries()) {
    paths.push(join(scratch, `version-${index}`));
    writeFileSync(join(scratch, `version-${index}`), await git.run(["cat-file", "blob", id]));
  }
  const merged = await git.run(["merge-file", "--stdout", ...paths]).catch((error: unknown) => {
    if (!(error instanceof GitFailure)) throw error;
  });
  return merged ? git.ask(["hash-object", "-w", "--stdin"], { input: merged }) : undefined;
}
