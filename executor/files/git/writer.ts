// Runs git outside any sandbox to deliver changes: it adds objects and one branch to the user's repository, and talks
// to a remote. Like GitReader, it has none of the repository's own config or hooks.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { refusal } from "../../../proto/domain/problems/index.ts";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { findGit } from "../../base/programs.ts";
import { tryLstat, tryReaddir } from "../path-info.ts";
import { makePrivateGitDirectory } from "./private-directory.ts";
import { findProjectRepository, type Repository } from "./repository.ts";

const DEFAULT_TIMEOUT_MS = 600_000;
const MAX_ERROR_CHARS = 1000;
/** These override the user's own config too, where a relative path for hooks could lead into the workspace. */
const FIXED_SETTINGS = ["core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"];
/** A Run can write grafts and replacements, with which a commit would seem to have other parents or files. */
const FIXED_VARIABLES = {
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_GRAFT_FILE: "/dev/null",
  GIT_NO_REPLACE_OBJECTS: "1",
  GIT_TERMINAL_PROMPT: "0",
  LC_ALL: "C",
};

export interface GitCall {
  input?: string | Buffer;
  /** git has no other variables than these, and reads no file of the user's settings. */
  variables?: Record<string, string>;
  /** Without this, git has no files to work on. */
  workTree?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** The message is what git printed. */
export class GitFailure extends Error {}

export class GitWriter {
  /** It is the user's own, even for a Session that works in a worktree. */
  readonly repository: Repository;
  readonly program: string;
  readonly #home: string;

  constructor(home: string, scope: Scope) {
    const repository = findProjectRepository(home, { ...scope, workspace: scope.origin });
    const program = findGit(scope);
    if (!repository || !program) throw refusal("deliveryNeedsGit", { workspace: scope.origin });
    // git would follow a link that a Run has put here, and write outside the repository.
    const objects = join(repository.common, "objects");
    const link = tryReaddir(objects).find((entry) => entry.isSymbolicLink());
    if (link) throw refusal("repositoryHasLink", { path: join(objects, link.name) });
    if (!tryLstat(objects)) throw refusal("deliveryNeedsGit", { workspace: scope.origin });
    this.repository = repository;
    this.program = program;
    this.#home = home;
  }

  /** Returns what git printed, and throws a GitFailure if it fails. */
  async run(args: string[], call: GitCall = {}): Promise<Buffer> {
    const { input = "", variables, workTree, timeoutMs = DEFAULT_TIMEOUT_MS } = call;
    const directory = makePrivateGitDirectory(this.#home, this.repository);
    const env = { ...variables, ...FIXED_VARIABLES, GIT_DIR: directory, GIT_WORK_TREE: workTree };
    const settings = FIXED_SETTINGS.flatMap((setting) => ["-c", setting]);
    const { stdout, stderr, failed, timedOut, shortMessage } = await execa(this.program, [...settings, ...args], {
      env,
      input,
      cwd: workTree ?? directory,
      extendEnv: false,
      reject: false,
      encoding: "buffer",
      stripFinalNewline: false,
      maxBuffer: Number.POSITIVE_INFINITY,
      timeout: timeoutMs,
      cancelSignal: call.signal,
    }).finally(() => rmSync(directory, { recursive: true, force: true }));
    call.signal?.throwIfAborted();
    if (!failed) return Buffer.from(stdout);
    const printed = Buffer.from(stderr ?? "")
      .toString()
      .replace(/^hint:.*\n/gm, "")
      .trim()
      .slice(-MAX_ERROR_CHARS);
    throw new GitFailure(timedOut ? `git ${args[0]} timed out.` : printed || (shortMessage ?? ""));
  }

  /** Returns the output as text, without its last line break. */
  async ask(args: string[], call?: GitCall): Promise<string> {
    return (await this.run(args, call)).toString().trimEnd();
  }

  /** Works like `ask`, for a question that git answers with no by failing. It then returns undefined. */
  async askOrNo(args: string[], call?: GitCall): Promise<string | undefined> {
    try {
      return await this.ask(args, call);
    } catch (error) {
      if (error instanceof GitFailure) return undefined;
      throw error;
    }
  }

  /** Returns an empty text if the repository has no commit of that name. */
  async findCommit(name: string): Promise<string> {
    return (await this.askOrNo(["rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`])) ?? "";
  }

  async isAncestor(ancestor: string, commit: string): Promise<boolean> {
    return (await this.askOrNo(["merge-base", "--is-ancestor", ancestor, commit])) !== undefined;
  }
}
