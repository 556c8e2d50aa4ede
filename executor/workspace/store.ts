// A project's snapshots: git trees in a private repository. The user's own repository, if there is
// one, is never opened, so its index and refs stay as they are and its configuration starts nothing.
import { accessSync, constants, existsSync, lstatSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { FileChange, FileChangeKind } from "../../proto/gen/qi/v1/types.ts";
import { MAX_SNAPSHOT_FILE_BYTES, MAX_SNAPSHOT_FILES } from "../limits.ts";
import { isSensitive } from "./sensitive.ts";

const CONFIG = `[core]
repositoryformatversion = 0
filemode = true
looseCompression = 1
fsync = loose-object,pack,pack-metadata,index
fsyncMethod = batch
protectNTFS = false
[pack]
compression = 1
`;
/** Byte for byte, whatever the workspace's .gitattributes say. */
const ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n";
/** Left out even where no .gitignore says so. */
const EXCLUDED = ["node_modules/", ".venv/", "__pycache__/", ".pytest_cache/"];
/** With more new files than this, one pack is much faster than a file for each. */
const PACK_FROM_FILES = 500;
const KINDS: Record<string, FileChangeKind> = { A: "added", D: "deleted" };

/** Paths here are latin1, one character a byte, because a file's name need not be UTF-8. */
export class SnapshotStore {
  readonly #directory: string;
  readonly #workspace: string;
  readonly #program: string;

  constructor(directory: string, workspace: string, program: string) {
    this.#directory = directory;
    this.#workspace = workspace;
    this.#program = program;
  }

  /** Only one may run at a time for a store. Returns the tree's id. */
  async take(): Promise<string> {
    this.#create();
    // Only an executor that died can have left it.
    rmSync(join(this.#directory, "index.lock"), { force: true });
    const [touched, fresh] = await Promise.all([this.#paths(["diff-files", "--name-only", "-z"]), this.#untracked("")]);
    if (fresh.length > MAX_SNAPSHOT_FILES) throw new Error(`the workspace has more than ${MAX_SNAPSHOT_FILES} files`);
    const storable = new Set([...touched, ...fresh].filter((path) => this.#isStorable(path)));
    const gone = touched.filter((path) => !storable.has(path));
    if (gone.length > 0) await this.#git(["update-index", "--force-remove", "-z", "--stdin"], gone);
    if (storable.size > 0) {
      const pack = storable.size > PACK_FROM_FILES ? ["-c", "core.bigFileThreshold=1"] : [];
      await this.#git([...pack, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"], [...storable]);
    }
    return (await this.#git(["write-tree"])).trim();
  }

  async changes(before: string, after: string): Promise<FileChange[]> {
    const fields = before === after ? [] : await this.#paths(["diff-tree", "-r", "-z", "--name-status", before, after]);
    return fields.flatMap((path, index) =>
      index % 2 ? { path: decoded(path), kind: KINDS[fields[index - 1] ?? ""] ?? "modified" } : [],
    );
  }

  #create(): void {
    if (existsSync(join(this.#directory, "HEAD"))) return;
    for (const name of ["objects", "refs", "info"])
      mkdirSync(join(this.#directory, name), { recursive: true, mode: 0o700 });
    writeFileSync(join(this.#directory, "config"), CONFIG);
    writeFileSync(join(this.#directory, "info/attributes"), ATTRIBUTES);
    writeFileSync(join(this.#directory, "info/exclude"), EXCLUDED.join("\n"));
    writeFileSync(join(this.#directory, "HEAD"), "ref: refs/heads/none\n");
  }

  /** git names a repository inside the workspace as `directory/`, and does not look in. */
  async #untracked(prefix: string): Promise<string[]> {
    const inner = {
      GIT_WORK_TREE: join(this.#workspace, decoded(prefix)),
      GIT_INDEX_FILE: join(this.#directory, "none"),
    };
    const found = await this.#paths(["ls-files", "--others", "--exclude-standard", "-z"], prefix ? inner : {});
    let paths = found.filter((path) => !path.endsWith("/")).map((path) => prefix + path);
    for (const path of found) if (path.endsWith("/")) paths = paths.concat(await this.#untracked(prefix + path));
    return paths;
  }

  #isStorable(path: string): boolean {
    const full = Buffer.concat([Buffer.from(`${this.#workspace}/`), Buffer.from(path, "latin1")]);
    try {
      const stats = lstatSync(full);
      if (stats.isSymbolicLink()) return true;
      accessSync(full, constants.R_OK);
      return stats.isFile() && stats.size <= MAX_SNAPSHOT_FILE_BYTES && !isSensitive(path);
    } catch {
      return false;
    }
  }

  async #paths(args: string[], overrides?: Record<string, string>): Promise<string[]> {
    return (await this.#git(args, [], overrides)).split("\0").slice(0, -1);
  }

  async #git(args: string[], paths: string[] = [], overrides: Record<string, string> = {}): Promise<string> {
    const env = { GIT_DIR: this.#directory, GIT_WORK_TREE: this.#workspace, GIT_CONFIG_NOSYSTEM: "1", ...overrides };
    const { stdout, stderr, failed, shortMessage } = await execa(this.#program, args, {
      cwd: env.GIT_WORK_TREE,
      env,
      extendEnv: false,
      input: Buffer.from(paths.map((path) => `${path}\0`).join(""), "latin1"),
      encoding: "latin1",
      stripFinalNewline: false,
      reject: false,
    });
    if (failed) throw new Error(decoded(stderr ?? "").trim() || shortMessage);
    return stdout;
  }
}

function decoded(path: string): string {
  return Buffer.from(path, "latin1").toString();
}
