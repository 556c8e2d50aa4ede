// Keeps the results of a project's checks across Sessions, so that a baseline is seldom run twice. A result is found by
// all that it depends on: the files' content, the command, the grants, the environment, the installed dependencies, and
// the project's files outside the workspace. A failure also depends on the workspace's ignored files. Those change too
// often to be asked of a pass, so the kernel confirms a known pass before it holds one against a Run.
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { policyDigest } from "../../proto/domain/digests.ts";
import type { Blocker, CheckRunFiles } from "../../proto/gen/qi/v1/checks.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Check, Result } from "../../proto/gen/qi/v1/types.ts";
import { required, rethrowIfBug } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { projectDirectory } from "../../proto/sys/paths.ts";
import { KNOWN_RESULT_LIFETIME_MS, MAX_KNOWN_RESULTS } from "../base/limits.ts";
import { isEmptySuite } from "../base/test-case.ts";
import { findProjectRepository } from "../files/git/repository.ts";
import { tryLstat, tryReaddir } from "../files/path-info.ts";
import { stampPaths } from "../files/stamp.ts";
import { pathDependenciesOf } from "../files/toolchains/path-dependencies.ts";
import type { ToolContext } from "../tools/tool.ts";
import type { TestReport } from "./reports/report.ts";

export interface KnownResult {
  report: TestReport;
  result: Pick<Result, "outcome" | "code" | "output" | "exitCode" | "tests">;
  blocker?: Blocker;
}

interface StoredResult extends KnownResult {
  /** Only a failure has this. */
  stampOfIgnoredFiles?: string;
}

type Context = Pick<ToolContext, "scope" | "sandbox" | "changes">;

/** A file in any other version of the format has another name, and so is never read. */
const SUFFIX = ".v1.json";
/** These differ from one terminal to the next, and no check depends on them. */
const OF_THE_TERMINAL =
  /^(_|SHLVL|(OLD)?PWD|COLUMNS|LINES|WINDOWID|STY|GPG_TTY|INVOCATION_ID|JOURNAL_STREAM|(SSH|TMUX|TERM|ITERM|KITTY|WEZTERM|ALACRITTY|VSCODE|ZELLIJ|STARSHIP|ATUIN|XDG_SESSION|GITHUB|RUNNER|QI).*)$/;
const VIRTUAL_ENVIRONMENTS = [".venv", "venv"];
/** Each package manager rewrites one of these at an install. */
const NODE_INSTALL_STATES = [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];

export class KnownResults {
  readonly #directory: string;
  readonly #check: Check;
  readonly #context: Context;
  /** If it is undefined, no result is kept, and so none is found. */
  readonly #surroundings: string | undefined;

  /** Call this before the check runs. */
  static async open(check: Check, context: Context): Promise<KnownResults> {
    return new KnownResults(check, context, await stampSurroundings(context.scope));
  }

  private constructor(check: Check, context: Context, surroundings: string | undefined) {
    this.#surroundings = surroundings;
    const { home, session } = context.scope;
    this.#directory = join(projectDirectory(home, required(session, "session").project), "results");
    this.#check = check;
    this.#context = context;
  }

  async find(snapshot: string, files: CheckRunFiles): Promise<KnownResult | undefined> {
    const stored = this.#read(snapshot);
    if (!stored || stored.report.passed) return stored;
    return stored.stampOfIgnoredFiles && stored.stampOfIgnoredFiles === (await this.#stampIgnored(files))
      ? stored
      : undefined;
  }

  /**
   * A check that failed before its tests ran may only have lacked something that the user will install. Such a result is
   * kept for this segment of the Run alone.
   */
  async keep(snapshot: string, files: CheckRunFiles, known: KnownResult): Promise<void> {
    if (this.#surroundings === undefined) return;
    const { passed, tests, isBlocked } = known.report;
    const hasFailedSuite = tests?.some(({ isSuite, status }) => isSuite && status === "failed");
    const didNotLoad = !passed && (tests?.every(isEmptySuite) || hasFailedSuite === true);
    const path = this.#pathOf(snapshot, Boolean(isBlocked) || didNotLoad);
    const stored: StoredResult = passed ? known : { ...known, stampOfIgnoredFiles: await this.#stampIgnored(files) };
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    const draft = `${path}.${this.#context.scope.session?.id}`;
    writeFileSync(draft, JSON.stringify(stored));
    renameSync(draft, path);
    this.#dropOldest();
  }

  #read(snapshot: string): StoredResult | undefined {
    const path = [this.#pathOf(snapshot, false), this.#pathOf(snapshot, true)].find(
      (each) => Date.now() - (tryLstat(each)?.mtimeMs ?? 0) < KNOWN_RESULT_LIFETIME_MS,
    );
    try {
      return path === undefined ? undefined : JSON.parse(readFileSync(path, "utf8"));
    } catch {
      // The file has just been dropped, or a power cut has left it incomplete.
      return undefined;
    }
  }

  #stampIgnored(files: CheckRunFiles): Promise<string | undefined> {
    const { scope, changes } = this.#context;
    return changes.call(scope, "stampIgnoredFiles", [scope, files]);
  }

  #pathOf(snapshot: string, isForSegment: boolean): string {
    const { scope, sandbox } = this.#context;
    const variables = Object.entries(scope.environment).filter(([name]) => !OF_THE_TERMINAL.test(name));
    const key = [
      snapshot,
      [this.#check.command, this.#check.reports, scope.checkFiles?.reports],
      [sandbox.kind, sandbox.network, policyDigest(scope.policy)],
      variables.sort(),
      // A worktree's dependencies are the user's, until it installs its own.
      listDependencies(scope.origin),
      scope.workspace === scope.origin ? [] : listDependencies(scope.workspace),
      isForSegment && scope.segment,
      this.#surroundings,
    ];
    return join(this.#directory, sha256(JSON.stringify(key)) + SUFFIX);
  }

  #dropOldest(): void {
    const paths = tryReaddir(this.#directory).map(({ name }) => join(this.#directory, name));
    if (paths.length <= MAX_KNOWN_RESULTS) return;
    const newestFirst = paths
      .map((path) => ({ path, timeMs: tryLstat(path)?.mtimeMs ?? 0 }))
      .sort((a, b) => b.timeMs - a.timeMs);
    for (const { path } of newestFirst.slice(MAX_KNOWN_RESULTS)) rmSync(path, { force: true });
  }
}

/**
 * Stamps what a check can read of the project beside the workspace: the rest of its repository, built files included,
 * its path dependencies and its mounts. Returns undefined if there is too much of that.
 */
async function stampSurroundings(scope: Scope): Promise<string | undefined> {
  const { home, origin, policy } = scope;
  const top = findProjectRepository(home, { ...scope, workspace: origin })?.top ?? origin;
  const others = [...pathDependenciesOf(home, scope), ...(policy?.mounts.map(({ path }) => path) ?? [])];
  const paths = top === origin ? others : [top, ...others];
  if (paths.length === 0) return "";
  try {
    return JSON.stringify([await stampPaths(paths, origin), top === origin || listDependencies(top)]);
  } catch (error) {
    rethrowIfBug(error);
    return undefined;
  }
}

/** Lists what is installed in the workspace, closely enough that an install or an upgrade changes the list. */
function listDependencies(workspace: string): unknown[] {
  const namesIn = (directory: string): string[] =>
    tryReaddir(directory)
      .map(({ name }) => name)
      .sort();
  const modules = join(workspace, "node_modules");
  const pythonPackages = VIRTUAL_ENVIRONMENTS.flatMap((name) => {
    const lib = join(workspace, name, "lib");
    return namesIn(lib).flatMap((version) => namesIn(join(lib, version, "site-packages")));
  });
  return [
    ...namesIn(modules).filter((name) => !name.startsWith(".")),
    ...NODE_INSTALL_STATES.flatMap((name) => tryLstat(join(modules, name))?.mtimeMs ?? []),
    ...pythonPackages.filter((name) => name !== "__pycache__"),
  ];
}
