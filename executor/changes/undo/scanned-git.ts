// A scan does not see who changed a file, nor what git tried in vain. This infers both from the state in which a command
// has left the repository. A "name" here is an encoded path from the repository's top.
import { join, posix } from "node:path";
import { MAX_DIGESTED_BYTES } from "../../base/limits.ts";
import { blobIdOf } from "../../files/git/blob-id.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { kindOf } from "../../files/tree/entry.ts";
import { FileTree } from "../../files/tree/file-tree.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import type { TracedGit } from "../git-trace.ts";
import { compareReflog } from "../reflog.ts";
import { classifyPaths } from "../report/classify.ts";
import { readAll, readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { listChangedEntries } from "./index-entries.ts";

const LOOSE_OBJECT = /^objects\/([\da-f]{2})\/([\da-f]{38,})$/;
const INDEX_LINE = /^(.) \d+ (\w+) \d\t(.*)$/s;

export class ScannedGit {
  readonly #workspace: Workspace;
  readonly #set: ChangeSet;
  /** The objects that the command has stored. */
  readonly #newObjects: Set<string>;

  /** `changes` are all that the scan found after one command. */
  constructor(workspace: Workspace, changes: readonly Change[]) {
    this.#workspace = workspace;
    this.#set = new ChangeSet(workspace, changes);
    const created = changes.flatMap(({ path, before }) => (before ? [] : (gitFileOf(path)?.name ?? [])));
    this.#newObjects = new Set(created.flatMap((name) => LOOSE_OBJECT.exec(name)?.slice(1).join("") ?? []));
  }

  /**
   * Lists the files that git has tried to change, by their absolute paths in the sandbox. The trace lacks those that it
   * failed to remove, since git only warns of them. They are in the new stash, or have left the index but not the disk.
   */
  async listAttempts({ failedWrites, operations }: TracedGit): Promise<string[]> {
    const stashed = operations.includes("stash")
      ? await this.#listStashed(operations.includes("stashOfAllStaged"))
      : [];
    const mayHaveRemoved =
      operations.includes("update") || (operations.includes("switch") && this.#hasSwitchedCommit());
    const leftBehind = mayHaveRemoved ? await this.#listLeftBehind() : [];
    const paths = [...stashed, ...leftBehind].map((name) => decodePath(join(this.#workspace.repositoryTop, name)));
    return [...new Set([...failedWrites, ...paths])];
  }

  /**
   * Returns the changes that git may have made: those in its own directory, the removals of source files, and those that
   * gave a file a content that git already had. A stash may also have removed ignored files.
   */
  async listGitChanges(): Promise<Change[]> {
    const set = this.#set;
    await classifyPaths(set);
    const changes = [...set.histories.values()].flat();
    const withOldContent = await this.#findOldContents(changes.filter(({ path }) => !gitFileOf(path)));
    const hasStashed = this.#listNewStashes().length > 0;
    return changes.filter(({ path, after }) => {
      if (gitFileOf(path)) return true;
      return !after || kindOf(after) === "directory" ? set.isSource(path) || hasStashed : withOldContent.has(path);
    });
  }

  /**
   * Lists the files that taking back `gitChanges` would harm. Those are the files that both git and someone else have
   * changed, and those of which a version would be left only in a commit or a stash that is taken back.
   */
  async listInTheWay(gitChanges: readonly Change[]): Promise<string[]> {
    const { prefix } = this.#workspace;
    const takenBack = new Map(gitChanges.map((change) => [change.path, change]));
    const whole = new FileTree(decodePath(this.#workspace.repositoryTop));
    const staged = (await this.#listChangedInIndex()).map((name) => posix.relative(`/${prefix}`, `/${name}`));
    const paths = staged.filter((path) => this.#set.histories.has(path) && !takenBack.has(path));
    for (const { id, name } of await this.#listNewBlobs()) {
      const path = posix.relative(`/${prefix}`, `/${name}`);
      // git has only seen the placeholder of a sensitive file.
      if (this.#workspace.isSensitive(path)) continue;
      // A file outside the workspace lacks that content if the user has stashed it meanwhile.
      const content = name.startsWith(prefix)
        ? this.#readAfterwards(path, takenBack.get(path))
        : this.#readFile(name, whole);
      if (!content || blobIdOf(content, id) !== id) paths.push(path);
    }
    return [...new Set(paths)].map(decodePath);
  }

  #hasSwitchedCommit(): boolean {
    const moves = compareReflog(this.#set, `${this.#workspace.git.own}/logs/HEAD`).flatMap(({ added }) => added);
    return moves.some(({ from, to, message }) => from !== to && message.startsWith("checkout:"));
  }

  /** A stash's parents are HEAD, the index and the untracked files. It has all staged changes, even those that stay. */
  async #listStashed(withStaged: boolean): Promise<string[]> {
    const names: string[] = [];
    for (const stash of this.#listNewStashes()) {
      names.push(
        ...(await this.#list(["diff-tree", "-r", "--name-only", "-z", `${stash}^${withStaged ? 1 : 2}`, stash])),
      );
      names.push(...(await this.#list(["ls-tree", "-r", "--name-only", "-z", `${stash}^3`])));
    }
    return names;
  }

  async #listLeftBehind(): Promise<string[]> {
    const changed = await this.#listChangedInIndex();
    if (changed.length === 0) return [];
    const untracked = new Set(await this.#list(["ls-files", "-z", "--others", "--exclude-standard"]));
    return changed.filter((name) => untracked.has(name));
  }

  async #listChangedInIndex(): Promise<string[]> {
    const [change] = this.#set.spansOf(`${this.#workspace.git.own}/index`);
    return (change && (await listChangedEntries(this.#workspace, change))) ?? [];
  }

  /** Lists the commits of the stashes that the command has made, and has not dropped. */
  #listNewStashes(): string[] {
    const spans = compareReflog(this.#set, `${this.#workspace.git.common}/logs/refs/stash`);
    // Dropping a stash rewrites the line of the one after it, so a new line need not be a new stash.
    return spans.flatMap(({ added }) => added.map(({ to }) => to)).filter((commit) => this.#newObjects.has(commit));
  }

  /** Returns the paths whose present content git had stored before the command. */
  async #findOldContents(changes: readonly Change[]): Promise<Set<string>> {
    const { prefix } = this.#workspace;
    const unmodified = await this.#readUnmodified();
    const [sampleId] = unmodified.values();
    const blobs = changes.flatMap(({ path, after }) => {
      // If git gave up half way, it has written files but not the index. Any program may leave an empty file.
      const isWorthReading = this.#set.isSource(path) && after?.size && !unmodified.has(prefix + path);
      const content = isWorthReading ? this.#readFile(path) : undefined;
      const id = content ? blobIdOf(content, sampleId) : unmodified.get(prefix + path);
      return id && !this.#newObjects.has(id) ? { path, id } : [];
    });
    const stored = await this.#keepOfType(
      "blob",
      blobs.map(({ id }) => id),
    );
    return new Set(blobs.flatMap(({ path, id }) => (stored.has(id) ? path : [])));
  }

  /** Returns the blob of each file that is as the index has it. */
  async #readUnmodified(): Promise<Map<string, string>> {
    const blobs = new Map<string, string>();
    for (const line of await this.#list(["ls-files", "-z", "-t", "--stage", "--cached", "--modified"])) {
      const [, tag, id = "", name = ""] = INDEX_LINE.exec(line) ?? [];
      // git lists a modified file twice, the second time with another tag.
      if (tag === "H") blobs.set(name, id);
      else blobs.delete(name);
    }
    return blobs;
  }

  /** Lists the new contents that are in the index or in a new commit, each with one of its names. */
  async #listNewBlobs(): Promise<{ id: string; name: string }[]> {
    const blobs = await this.#keepOfType("blob", this.#newObjects);
    if (blobs.size === 0) return [];
    const input = toLines(await this.#keepOfType("commit", this.#newObjects));
    const args = ["rev-list", "--objects", "--no-walk", "--indexed-objects", "--missing=allow-any", "--stdin"];
    const listed = (await this.#workspace.gitReader().run(args, { input }))?.toString("latin1");
    if (listed === undefined) throw new Error("git could not list what it has stored");
    return [...listed.matchAll(/^(\w+) (.+)$/gm)].flatMap(([, id = "", name = ""]) =>
      blobs.has(id) ? { id, name } : [],
    );
  }

  /** Keeps the ids of those objects that git has, and that are of the type. */
  async #keepOfType(type: "blob" | "commit", ids: Iterable<string>): Promise<Set<string>> {
    const printed = await this.#workspace.gitReader().run(["cat-file", "--batch-check"], { input: toLines(ids) });
    if (!printed) throw new Error("git could not list what it has stored");
    return new Set(printed.toString().match(new RegExp(`^\\w+(?= ${type} )`, "gm")));
  }

  /** Reads a file as it will be once `change`, if there is one, has been taken back. */
  #readAfterwards(path: string, change: Change | undefined): Buffer | undefined {
    if (!change || change.metadata) return this.#readFile(path);
    return change.before && readContent(this.#workspace.store, change.before);
  }

  #readFile(path: string, tree: FileTree = this.#workspace.tree): Buffer | undefined {
    const { store } = this.#workspace;
    const entry = tree.entryAt(path);
    if (!entry || entry.size > MAX_DIGESTED_BYTES || kindOf(entry) === "directory") return undefined;
    return kindOf(entry) === "file" ? readAll(tree.open(path)) : readContent(store, entry);
  }

  async #list(args: string[]): Promise<string[]> {
    return (await this.#workspace.gitReader().run(args))?.toString("latin1").split("\0").slice(0, -1) ?? [];
  }
}

function toLines(ids: Iterable<string>): string {
  return [...ids].map((id) => `${id}\n`).join("");
}
