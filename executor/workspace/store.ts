// A project's snapshots: git commits in a private repository. The user's own repository, if there is
// one, is never opened, so its index and refs stay as they are and its configuration starts nothing.
import { isUtf8 } from "node:buffer";
import { type ExecFileException, execFile } from "node:child_process";
import { setMaxListeners } from "node:events";
import { accessSync, constants, existsSync, lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { ManifestChange, ManifestEntry, ManifestOmission } from "../../proto/gen/qi/v1/executor.ts";
import { writeDurably } from "../../proto/runtime/disk.ts";
import type { Artifacts } from "../artifacts.ts";
import { MAX_SNAPSHOT_FILE_BYTES, MAX_SNAPSHOT_FILES, SNAPSHOT_TIMEOUT_MS } from "../limits.ts";

const CONFIG = `[core]
repositoryformatversion = 0
filemode = true
looseCompression = 1
fsync = loose-object,pack,pack-metadata,index
fsyncMethod = batch
protectNTFS = false
splitIndex = true
[pack]
compression = 1
[user]
name = qi
email = qi@localhost
`;
/** Byte for byte, whatever the workspace's .gitattributes say. */
const ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n";
/** Left out even where no .gitignore says so. */
const EXCLUDED = ["node_modules/", ".venv/", "__pycache__/", ".pytest_cache/"];
/** With a fixed date, equal files make equal snapshots. */
const TIMELESS = { GIT_AUTHOR_DATE: "@1000000000 +0000", GIT_COMMITTER_DATE: "@1000000000 +0000" };
const STATUS = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching"];
/** With more new files than this, one pack is much faster than a file for each. */
const PACK_FROM_FILES = 500;
/** Empty files and links stay loose. After one of those, git's batched syncing would lose the unfinished pack. */
const PACKING = ["-c", "core.bigFileThreshold=1", "-c", "core.fsyncMethod=fsync"];
/** git's time to fill one grows with the square of its files. */
const MAX_PACK_FILES = 4000;
const BATCH_BYTES = 32 * 1024 * 1024;
const MAX_OUTPUT_BYTES = 100_000_000;
const TOO_SLOW = `git took over ${SNAPSHOT_TIMEOUT_MS / 1000} s`;

/** Ends the gits that are still at work when the executor stops. */
const EXITING = new AbortController();
setMaxListeners(0, EXITING.signal);
process.once("exit", () => EXITING.abort());

/** Whether a file holds secrets: told by its path, or when `read` by its content too. */
export type Secretive = (path: string, read: boolean) => boolean;

export interface Snapshot {
  snapshot: string;
  omissions: ManifestOmission[];
}

/** Paths here are latin1, one character a byte, because a file's name need not be UTF-8. */
export class SnapshotStore {
  readonly #directory: string;
  readonly #workspace: string;
  readonly #program: string;
  readonly #secretive: Secretive;

  constructor(directory: string, workspace: string, program: string, secretive: Secretive) {
    this.#secretive = secretive;
    this.#directory = directory;
    this.#workspace = workspace;
    this.#program = program;
  }

  /** Only one may run at a time for a store. When nothing changed, it is one `git status`. */
  async take(): Promise<Snapshot> {
    this.#create();
    // Only an executor that died can have left it.
    rmSync(join(this.#directory, "index.lock"), { force: true });
    const omissions: ManifestOmission[] = [];
    const [add, drop]: [string[], string[]] = [[], []];
    let [staged, nested] = [false, false];
    for (const entry of await this.#fields(STATUS)) {
      const [state, listed] = [entry.slice(0, 2), entry.slice(3)];
      const repository = state === "??" && listed.endsWith("/");
      staged ||= /^[^ ?!]/.test(state);
      for (const path of repository ? await this.#inside(listed) : [listed]) {
        const omission = this.#omission(path, state === "!!");
        if (omission?.stamp) omissions.push(omission);
        if (!omission) add.push(path);
        else if (state !== "??" && state !== "!!") drop.push(path);
        nested ||= repository && !omission;
      }
    }
    if (add.length > MAX_SNAPSHOT_FILES) throw new Error(`the workspace has more than ${MAX_SNAPSHOT_FILES} files`);
    const head = readFileSync(join(this.#directory, "HEAD"), "utf8").trim();
    if (!staged && add.length + drop.length === 0 && !head.startsWith("ref:")) return { snapshot: head, omissions };
    const snapshot = await this.#commit(add, drop);
    // Once it holds a file of theirs, git treats inner repositories as the plain directories that they are here.
    return nested && snapshot !== head ? this.take() : { snapshot, omissions };
  }

  async has(snapshot: string): Promise<boolean> {
    return !(await this.#git(["cat-file", "--batch-check"], snapshot)).includes("missing");
  }

  /** Copies both sides of each change to the Session's artifacts, so that it needs this store no more. */
  async changes(before: string, after: string, artifacts: Artifacts): Promise<ManifestChange[]> {
    if (before === after) return [];
    const fields = await this.#fields(["diff-tree", "-r", "-z", before, after]);
    const rows = fields.flatMap((path, index) =>
      index % 2 ? [[...(fields[index - 1] ?? "").slice(1).split(" "), path]] : [],
    );
    const blobs = new Set(rows.flatMap((row) => row.slice(2, 4)).filter((id) => /[^0]/.test(id)));
    const hashes = await this.#copyOut([...blobs], artifacts);
    const entry = (mode = "", id = ""): ManifestEntry | undefined => {
      const hash = hashes.get(id);
      return hash ? { mode, hash } : undefined;
    };
    return rows.map(([oldMode, newMode, oldId, newId, , path = ""]) => ({
      path: decoded(path),
      before: entry(oldMode, oldId),
      after: entry(newMode, newId),
      foreign: false,
      theirs: false,
    }));
  }

  #create(): void {
    if (existsSync(join(this.#directory, "HEAD"))) return;
    for (const name of ["objects", "refs", "info"])
      mkdirSync(join(this.#directory, name), { recursive: true, mode: 0o700 });
    writeFileSync(join(this.#directory, "config"), CONFIG, { flush: true });
    writeFileSync(join(this.#directory, "info/attributes"), ATTRIBUTES, { flush: true });
    writeFileSync(join(this.#directory, "info/exclude"), EXCLUDED.join("\n"), { flush: true });
    writeDurably(join(this.#directory, "HEAD"), Buffer.from("ref: refs/heads/none\n"));
  }

  async #commit(add: string[], drop: string[]): Promise<string> {
    const pack = add.length > PACK_FROM_FILES ? PACKING : [];
    const input = (paths: string[]): string => paths.map((path) => `${path}\0`).join("");
    if (drop.length > 0) await this.#git(["update-index", "--force-remove", "-z", "--stdin"], input(drop));
    for (let start = 0; start < add.length; start += MAX_PACK_FILES) {
      const paths = input(add.slice(start, start + MAX_PACK_FILES));
      await this.#git([...pack, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"], paths);
    }
    const tree = (await this.#git(["write-tree"])).trim();
    const commit = await this.#git(["commit-tree", tree], "", TIMELESS);
    writeDurably(join(this.#directory, "HEAD"), Buffer.from(commit));
    return commit.trim();
  }

  /** git names a repository inside the workspace as `directory/`, and does not look in. */
  async #inside(prefix: string): Promise<string[]> {
    const inner = {
      GIT_WORK_TREE: join(this.#workspace, decoded(prefix)),
      GIT_INDEX_FILE: join(this.#directory, "none"),
    };
    const found = await this.#fields(["ls-files", "--others", "--exclude-standard", "-z"], inner);
    let paths = found.filter((path) => !path.endsWith("/")).map((path) => prefix + path);
    for (const path of found) if (path.endsWith("/")) paths = paths.concat(await this.#inside(prefix + path));
    return paths;
  }

  /** Why a path is not stored. Without a stamp, there is simply no file. */
  #omission(raw: string, ignored: boolean): ManifestOmission | undefined {
    const path = decoded(raw);
    const because = (why: string, stamp = ""): ManifestOmission => ({ path, why, stamp, appeared: false });
    if (!isUtf8(Buffer.from(raw, "latin1"))) return because("its name is not UTF-8", "?");
    const full = join(this.#workspace, path);
    let stamp = "";
    try {
      const stats = lstatSync(full);
      if (!ignored && stats.isSymbolicLink()) return undefined;
      if (!ignored && !stats.isFile()) return because("not a file");
      stamp = `${stats.size} ${stats.mtimeMs}`;
      if (stats.isFile() && this.#secretive(full, !ignored && stats.size <= MAX_SNAPSHOT_FILE_BYTES))
        return because("sensitive", stamp);
      if (ignored) return because("ignored", stamp);
      if (stats.size > MAX_SNAPSHOT_FILE_BYTES) return because(`over ${MAX_SNAPSHOT_FILE_BYTES >> 20} MiB`, stamp);
      accessSync(full, constants.R_OK);
      return undefined;
    } catch {
      return because("unreadable", stamp);
    }
  }

  /** By git's id, the artifact's hash. */
  async #copyOut(ids: string[], artifacts: Artifacts): Promise<Map<string, string>> {
    const sizes = (await this.#git(["cat-file", "--batch-check=%(objectsize)"], ids.join("\n")))
      .split("\n")
      .map(Number);
    const hashes = new Map<string, string>();
    for (let start = 0, end = 0; start < ids.length; start = end) {
      for (let bytes = 0; end < ids.length && bytes < BATCH_BYTES; end += 1) bytes += sizes[end] ?? 0;
      const batch = ids.slice(start, end);
      const data = await this.#git(["cat-file", "--batch="], batch.join("\n"));
      let offset = 1;
      for (const [index, id] of batch.entries()) {
        const size = sizes[start + index] ?? 0;
        hashes.set(id, artifacts.put(Buffer.from(data.slice(offset, offset + size), "latin1")));
        offset += size + 2;
      }
    }
    await artifacts.sync([...hashes.values()]);
    return hashes;
  }

  async #fields(args: string[], overrides?: Record<string, string>): Promise<string[]> {
    return (await this.#git(args, "", overrides)).split("\0").slice(0, -1);
  }

  async #git(args: string[], input = "", overrides: Record<string, string> = {}): Promise<string> {
    const env = { GIT_DIR: this.#directory, GIT_WORK_TREE: this.#workspace, GIT_CONFIG_NOSYSTEM: "1", ...overrides };
    // Not execa: a Run starts ten of these, and it would double what each costs the executor.
    const running = promisify(execFile)(this.#program, args, {
      cwd: env.GIT_WORK_TREE,
      env,
      encoding: "latin1",
      maxBuffer: MAX_OUTPUT_BYTES,
      // git waits for ever on a pipe that is named .gitignore.
      timeout: SNAPSHOT_TIMEOUT_MS,
      signal: EXITING.signal,
    });
    running.child.stdin?.on("error", () => {}).end(input, "latin1");
    const { stdout } = await running.catch(({ stderr = "", killed, message }: ExecFileException) => {
      throw new Error(killed ? TOO_SLOW : decoded(stderr).trim() || message);
    });
    // When the time runs out just as git ends, Node cuts its output short and reports success.
    if (!running.child.stdout?.readableEnded) throw new Error(TOO_SLOW);
    return stdout;
  }
}

function decoded(path: string): string {
  return Buffer.from(path, "latin1").toString();
}
