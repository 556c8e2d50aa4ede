// A scan does not see who changed a file, nor what git tried in vain. This infers both from the state in which a command
// has left the repository. A "name" here is an encoded path from the repository's top.
import { join } from "node:path";
import { MAX_DIGESTED_BYTES } from "../../base/limits.ts";
import { blobIdOf } from "../../files/git/blob-id.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { kindOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { compareReflog, type Move } from "../reflog.ts";
import { classifyPaths } from "../report/classify.ts";
import { readAll, readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { listChangedEntries } from "./index-entries.ts";

const LOOSE_OBJECT = /^objects\/([\da-f]{2})\/([\da-f]{38,})$/;
/** Matches the reflog's messages for the moves of HEAD that need not write any file. */
const LEAVES_FILES = /^(commit|reset)\b/;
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
   * Lists files that git has evidently tried to change, by their absolute paths in the sandbox. Those are the files of a
   * new stash, and those that git has failed to remove, which it does not trace as an error (see process/git-trace.ts).
   */
  async listAttempts(): Promise<string[]> {
    const names = [...(await this.#listStashed()), ...(await this.#listLeftBehind())];
    return [...new Set(names)].map((name) => decodePath(join(this.#workspace.repositoryTop, name)));
  }

  /** Returns the changes in git's directory, and those that gave a file a content that git already had. */
  async listGitChanges(): Promise<Change[]> {
    const set = this.#set;
    await classifyPaths(set);
    const changes = [...set.histories.values()].flat();
    const withOldContent = await this.#findOldContents(changes.filter(({ path }) => !gitFileOf(path)));
    const hasStashed = this.#listMoves("stash").length > 0;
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
    const toPaths = (name: string): string[] => (name.startsWith(prefix) ? [name.slice(prefix.length)] : []);
    const staged = (await this.#listStaged()).flatMap(toPaths);
    const paths = staged.filter((path) => this.#set.histories.has(path) && !takenBack.has(path));
    for (const { id, name } of await this.#listNewBlobs()) {
      const [path] = toPaths(name);
      // git has only seen the placeholder of a sensitive file.
      if (path === undefined || this.#workspace.isSensitive(path)) continue;
      const content = this.#readAfterwards(path, takenBack.get(path));
      if (!content || blobIdOf(content, id) !== id) paths.push(path);
    }
    return [...new Set(paths)].map(decodePath);
  }

  async #listStashed(): Promise<string[]> {
    const names: string[] = [];
    for (const { to: stash } of this.#listMoves("stash")) {
      names.push(...(await this.#list(["diff-tree", "-r", "--name-only", "-z", `${stash}^`, stash])));
      // The third parent, if there is one, has the untracked files.
      names.push(...(await this.#list(["ls-tree", "-r", "--name-only", "-z", `${stash}^3`])));
    }
    return names;
  }

  /** Lists the files that have left the index but not the disk. A plain `git reset` leaves such files too, but writes none. */
  async #listLeftBehind(): Promise<string[]> {
    const staged = await this.#listStaged();
    if (staged.length === 0) return [];
    const untracked = new Set(await this.#list(["ls-files", "-z", "--others", "--exclude-standard"]));
    const leftBehind = staged.filter((name) => untracked.has(name));
    if (leftBehind.length === 0) return [];
    const hasSwitched = this.#listMoves("HEAD").some(
      ({ from, to, message }) => from !== to && !LEAVES_FILES.test(message),
    );
    const isWrittenFile = ({ path, after, metadata }: Change): boolean =>
      !gitFileOf(path) && !metadata && kindOf(after) === "file";
    if (!hasSwitched && !(await this.listGitChanges()).some(isWrittenFile)) return [];
    return leftBehind;
  }

  /** Lists the names whose entries in the index the command has changed. */
  async #listStaged(): Promise<string[]> {
    const [change] = this.#set.spansOf(`${this.#workspace.git.own}/index`);
    return (change && (await listChangedEntries(this.#workspace, change))) ?? [];
  }

  /** Lists the lines that the command has added to that reflog. */
  #listMoves(ref: "HEAD" | "stash"): Move[] {
    const { own, common } = this.#workspace.git;
    const path = ref === "HEAD" ? `${own}/logs/HEAD` : `${common}/logs/refs/stash`;
    const added = compareReflog(this.#set, path).flatMap((span) => span.added);
    // Dropping a stash rewrites the line of the one after it.
    return ref === "HEAD" ? added : added.filter(({ to }) => this.#newObjects.has(to));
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

  #readFile(path: string): Buffer | undefined {
    const { store, tree } = this.#workspace;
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
