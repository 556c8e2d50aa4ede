// Lists a workspace's source files with a digest of each, from which a snapshot follows. The digests are git's own, so
// the index supplies those of unchanged files, and equal content gives an equal snapshot in any Session or worktree.
import { sha256 } from "../../../proto/sys/hash.ts";
import { MAX_DIGESTED_BYTES } from "../../base/limits.ts";
import { dependencyDirectoryOf, isGenerated } from "../../files/generated-directories.ts";
import { blobIdOf } from "../../files/git/blob-id.ts";
import { type Entry, gitModeOf, kindOf } from "../../files/tree/entry.ts";
import { changeTokenOf } from "../../files/tree/file-tree.ts";
import { gitFileOf } from "../git-files.ts";
import { changedWithinClockTick } from "../record/recorder.ts";
import { readAll, readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";

/**
 * Matches the files that checks commonly write, which are all called reports here. They are left out unless git tracks
 * them.
 */
const REPORT =
  /(^|\/)(\.coverage(\..+)?|\.eslintcache|lcov\.info|(junit|coverage|(test[-_]?)?(report|results?))[\w.-]*\.xml|[^/]+\.(log|pyc|tsbuildinfo|egg-info\/.*))$/;
const CACHE = /(^|\/)(__pycache__|\.(\w+_)?cache|\.hypothesis|\.nyc_output|coverage|\.vite(-temp)?|\.gradle)\//;
const INDEX_LINE = /^(.) (\d+) (\w+) \d\t(.*)$/s;
const SUBMODULE_MODE = "160000";
/** Without these, git would read every file of a fresh worktree, whose inodes and ctimes differ from the index's. */
const STAT_SETTINGS = ["-c", "core.checkStat=minimal", "-c", "core.trustctime=false"];
const MAX_REMEMBERED_DIGESTS = 100_000;

const digestsByToken = new Map<string, string>();

export function isReport(path: string): boolean {
  return REPORT.test(path);
}

/** Whether the file comes from running the tests, so that a change to it cannot mend a failure. */
export function isLeftByTests(path: string): boolean {
  return CACHE.test(path) || isReport(path);
}

export class Listing {
  /** The mode and the digest of each file, by its encoded path. */
  readonly files: Map<string, string> = new Map();
  readonly #workspace: Workspace;
  /** Any of git's ids, which shows the hash that the repository uses. */
  #sampleId = "";
  readonly #snapshots = new Map<string, string>();

  /** The `suspect` files are read whatever git says of them, since a command can make git overlook a change. */
  static async take(workspace: Workspace, suspect: Iterable<string>): Promise<Listing> {
    const listing = new Listing(workspace);
    const { prefix, tree } = workspace;
    const flags = ["-z", "-t", "--stage", "--cached", "--modified", "--others", "--exclude-standard"];
    const printed = await workspace.gitReader().run([...STAT_SETTINGS, "ls-files", ...flags]);
    tree.refresh();
    if (!printed) listing.#addDirectory(".");
    for (const line of printed?.toString("latin1").split("\0") ?? []) {
      const [, tag = "?", mode = "", digest = "", name = line.slice("? ".length)] = INDEX_LINE.exec(line) ?? [];
      listing.#sampleId ||= digest;
      if (name !== "" && name.startsWith(prefix)) listing.#addListed(name.slice(prefix.length), tag, mode, digest);
    }
    for (const path of suspect) listing.#addFile(path);
    return listing;
  }

  private constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  /** Returns the snapshot that the files would have with some replaced. An undefined entry stands for no file. */
  snapshot(replaced: ReadonlyMap<string, Entry | undefined> = new Map()): string {
    const digests = [...replaced].map(([path, entry]): [string, string] => [path, this.#digestOfEntry(path, entry)]);
    const key = JSON.stringify(digests);
    const known = this.#snapshots.get(key);
    if (known) return known;
    const files = digests.length > 0 ? new Map([...this.files, ...digests]) : this.files;
    const lines = [...files].flatMap(([path, digest]) => (digest ? `${path}\0${digest}\0` : []));
    const snapshot = sha256(lines.sort().join(""));
    this.#snapshots.set(key, snapshot);
    return snapshot;
  }

  /** git's tags are "H" for a tracked file, "?" for an untracked one, and others for a file that needs a look. */
  #addListed(path: string, tag: string, mode: string, digest: string): void {
    const isNestedRepository = mode === SUBMODULE_MODE || path.endsWith("/");
    if (dependencyDirectoryOf(path) || (tag === "?" && this.#isLeftOut(path))) return;
    if (isNestedRepository) this.#addDirectory(path.replace(/\/$/, ""));
    else if (tag === "H") this.files.set(path, `${mode} ${digest}`);
    else this.#addFile(path);
  }

  /** A worktree has only placeholders for sensitive files, so those would make its snapshot differ from the user's. */
  #isLeftOut(path: string): boolean {
    return isGenerated(path) || isReport(path) || this.#workspace.isSensitive(path);
  }

  #addDirectory(directory: string): void {
    const enters = (path: string): boolean => !gitFileOf(path) && !isGenerated(`${path}/`);
    for (const [path, stats] of this.#workspace.tree.walk(directory, enters))
      if (!stats.isDirectory() && !gitFileOf(path) && !this.#isLeftOut(path)) this.#addFile(path);
  }

  #addFile(path: string): void {
    const { tree, scope } = this.#workspace;
    const stats = tree.stat(path);
    const entry = stats && tree.describe(path, stats);
    if (!stats || !entry || !gitModeOf(entry)) {
      this.files.delete(path);
      return;
    }
    const token = `${this.#sampleId.length} ${scope.workspace}/${path} ${changeTokenOf(stats)}`;
    const digest = digestsByToken.get(token) ?? this.#digest(entry, () => this.#readFile(path, entry));
    if (digestsByToken.size >= MAX_REMEMBERED_DIGESTS) digestsByToken.clear();
    if (!changedWithinClockTick(stats)) digestsByToken.set(token, digest);
    this.files.set(path, digest);
  }

  #readFile(path: string, entry: Entry): Buffer | undefined {
    const { tree, store } = this.#workspace;
    try {
      return kindOf(entry) === "link" ? readContent(store, entry) : readAll(tree.open(path));
    } catch {
      // The file has just gone, or belongs to another user.
      return undefined;
    }
  }

  /** An entry with no content of its own is the workspace's file with another mode. */
  #digestOfEntry(path: string, entry: Entry | undefined): string {
    if (!entry || !gitModeOf(entry)) return "";
    return this.#digest(entry, () => readContent(this.#workspace.store, entry) ?? this.#readFile(path, entry));
  }

  /** A large or unreadable file is known only by its size and time. */
  #digest(entry: Entry, read: () => Buffer | undefined): string {
    const bytes = entry.size > MAX_DIGESTED_BYTES ? undefined : read();
    if (!bytes) return `${gitModeOf(entry)} ${entry.size} ${entry.mtime}`;
    return `${gitModeOf(entry)} ${blobIdOf(bytes, this.#sampleId)}`;
  }
}
