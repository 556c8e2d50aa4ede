// Collects the secrets in the files that a Run is not shown, so that they are masked wherever else they turn up.
import { basename, join, relative } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { secretsIn, secretsInFile, secretsInSensitive } from "../../proto/runtime/credentials.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { isWithin } from "../../proto/runtime/paths.ts";
import { MAX_IGNORED_FILE_BYTES, MAX_IGNORED_FILES, MAX_SECRET_FILE_BYTES } from "../limits.ts";
import { catalogPlaces } from "../sandbox/view/catalog-places.ts";
import { type Finding, finderOf, mayHoldSettings } from "../workspace/finder.ts";
import { GitReader } from "../workspace/git.ts";
import { ancestors, linkedText, look, moved, resolved, stampOf } from "../workspace/places.ts";
import { gitDirectories, projectRepository, type Repository, repositoryOf } from "../workspace/repository.ts";
import { guardOf } from "../workspace/sensitive.ts";
import { listHistory, listTips, readStored } from "./history.ts";

/** A tool's settings in a project. They are read for secrets whether or not git ignores them. */
const TOOL_SETTINGS =
  /^(\.npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|pip\.conf|auth\.(json|toml)|token\.json|gradle\.properties|settings\.xml|nuget\.config|\.gitmodules)$/i;

const MIN_TOKEN_CHARS = 20;

interface Source {
  read: (text: string) => string[];
  stamp?: string;
}

/** By repository and policy, what was found in its history. Walking that takes a second in a large one. */
const histories = new Map<string, { tips: string[]; values: string[] }>();
const MAX_HISTORIES = 32;

export function isToolSettings(path: string): boolean {
  return TOOL_SETTINGS.test(basename(path));
}

/** For one Run. A value stays known even once its file has changed. */
export class Sources {
  readonly values: Set<string> = new Set();
  /** The repositories that were searched beside the project's own, such as its submodules. */
  repositories: string[] = [];
  readonly #home: string;
  readonly #files = new Map<string, Source>();
  /** By path, whether git ignores it. */
  readonly #ignored = new Map<string, boolean>();
  #revealed: string[] = [];
  #searched = false;
  #top: string | undefined;
  /** git could not list the history, and would take as long to fail again. */
  #historyFailed = false;

  constructor(home: string) {
    this.#home = home;
  }

  /** Looks at every file that could have come or changed, in the project and in the `others` directories. */
  async search(scope: Scope, others: readonly string[] = []): Promise<void> {
    const repository = this.#repository(scope);
    const beside = others.filter((root) => !this.#isInProject(scope, root));
    const roots = [...new Set([repository.top, scope.workspace, ...beside])];
    const outermost = roots.filter((root) => root !== scope.origin || root === repository.top);
    const findings = outermost.flatMap((root) => findBelow(root, scope));
    const named = (kind: Finding["kind"]): string[] =>
      findings.flatMap((each) => (each.kind === kind ? each.path : []));
    if (!this.#searched) this.#addHome(scope);
    this.#searched = true;
    this.#revealed = named("revealed");
    const tops = [...named("repository"), ...beside.flatMap((root) => repositoryOf(root)?.top ?? [])];
    this.repositories = [...new Set(tops)].filter((top) => top !== repository.top);
    for (const path of named("withheld")) this.#add(path, secretsInSensitive);
    for (const { common } of [repository, ...this.repositories.flatMap((top) => repositoryOf(top) ?? [])])
      for (const directory of gitDirectories(common)) this.#add(join(directory, "config"), secretsIn);
    const generated = new Set(named("generated"));
    const settings = named("settings").filter((path) => !ancestors(path).some((each) => generated.has(each)));
    for (const path of settings.filter(isToolSettings)) this.#add(path, secretsIn);
    const outside = settings.filter((path) => !this.#isInProject(scope, path));
    const ignored = [...(await this.#keepIgnored(scope, settings)), ...outside].slice(0, MAX_IGNORED_FILES);
    for (const path of ignored.filter((each) => !this.#files.has(each)))
      if ((look(path)?.size ?? 0) <= MAX_IGNORED_FILE_BYTES) this.#addOrdinary(path);
    this.#readChanged();
  }

  /** Looks at the files that a call names, and at those that are already known. */
  async examine(scope: Scope, paths: string[]): Promise<void> {
    if (!this.#searched) await this.search(scope);
    const settings = paths.filter((path) => mayHoldSettings(basename(path)));
    const own = settings.filter(
      (path) => isToolSettings(path) || /\/\.git\/(.*\/)?config$/.test(path) || !this.#isInProject(scope, path),
    );
    for (const path of [...own, ...(await this.#keepIgnored(scope, settings))]) this.#addOrdinary(path);
    this.#readChanged();
  }

  /** Reads the sensitive files that git has kept, which `git log -p` or `git stash show` would print. */
  async searchHistory(scope: Scope): Promise<void> {
    if (this.#historyFailed) return;
    const repository = this.#repository(scope);
    const git = new GitReader(this.#home, scope, repository);
    const { sensitive } = guardOf({ ...scope, workspace: scope.origin });
    const key = JSON.stringify([repository.common, scope.origin, scope.policy?.sensitive]);
    const known = histories.get(key) ?? { tips: [], values: [] };
    const tips = await listTips(git);
    const isWanted = (name: string): boolean => sensitive(join(repository.top, name)) || isToolSettings(name);
    const stored = await listHistory(git, isWanted, known.tips);
    this.#historyFailed = !stored;
    if (stored) {
      const settings = await readStored(
        git,
        stored.filter(({ name }) => isToolSettings(name)),
      );
      const others = await readStored(
        git,
        stored.filter(({ name }) => !isToolSettings(name)),
      );
      const values = [...new Set([...known.values, ...secretsIn(settings), ...secretsInSensitive(others)])];
      if (histories.size >= MAX_HISTORIES) histories.clear();
      histories.set(key, { tips, values });
    }
    for (const value of (histories.get(key) ?? known).values) this.values.add(value);
  }

  /** The content of the files that the user has revealed. */
  revealedTexts(scope: Scope, named: readonly string[]): string[] {
    const { revealed } = guardOf(scope);
    const isRevealed = (path: string): boolean => revealed(moved(path, scope.origin, scope.workspace));
    const paths = new Set([...this.#revealed, ...this.#files.keys(), ...named]);
    return [...paths].filter(isRevealed).map(linkedText);
  }

  /** The user's own. Outside git it is an empty one, so that a .gitignore still counts. */
  #repository(scope: Scope): Repository {
    const absent = join(scope.origin, ".git");
    const found = projectRepository(this.#home, { ...scope, workspace: scope.origin });
    return found ?? { top: scope.origin, gitDirectory: absent, common: absent };
  }

  #isInProject(scope: Scope, path: string): boolean {
    this.#top ??= this.#repository(scope).top;
    return isWithin(scope.workspace, path) || isWithin(this.#top, path);
  }

  #addHome(scope: Scope): void {
    for (const { path, kind } of catalogPlaces(scope)) {
      const real = (kind === "settings" || kind === "credentials") && resolved(path);
      if (real) this.#add(real, kind === "credentials" ? secretsInCredentials : secretsIn);
    }
  }

  #addOrdinary(path: string): void {
    this.#add(path, (text) => secretsInFile(basename(path), text));
  }

  #add(path: string, read: Source["read"]): void {
    if (!this.#files.has(path)) this.#files.set(path, { read });
  }

  #readChanged(): void {
    for (const [path, source] of this.#files) {
      const stats = look(path);
      const stamp = stampOf(stats);
      if (stamp === source.stamp || !stats || stats.size > MAX_SECRET_FILE_BYTES) continue;
      source.stamp = stamp;
      // PowerShell saves UTF-16, which has a NUL beside each ASCII character.
      const text = linkedText(path).replaceAll("\0", "");
      for (const value of source.read(text)) this.values.add(value);
    }
  }

  async #keepIgnored(scope: Scope, paths: string[]): Promise<string[]> {
    const repository = this.#repository(scope);
    const nameOf = (path: string): string => relative(repository.top, moved(path, scope.workspace, scope.origin));
    const fresh = paths.filter((path) => !this.#ignored.has(path));
    const names = fresh.map(nameOf).filter((name) => !name.startsWith("../"));
    if (names.length > 0) {
      const git = new GitReader(this.#home, scope, repository);
      const input = names.map((name) => `./${name}\0`).join("");
      const ignored = new Set(
        await git.list(["check-ignore", "--no-index", "-z", "--stdin"], { input, searches: true }),
      );
      for (const path of fresh) this.#ignored.set(path, ignored.has(`./${nameOf(path)}`));
    }
    return paths.filter((path) => this.#ignored.get(path));
  }
}

/** A file such as .git-credentials has users' and hosts' names beside its secrets, and those must stay readable. */
function secretsInCredentials(text: string): string[] {
  return [...secretsIn(text), ...secretsInSensitive(text).filter((value) => value.length >= MIN_TOKEN_CHARS)];
}

/** A tree that is too large to search gets no sandbox either, and its files are still read one by one. */
function findBelow(root: string, scope: Scope): Finding[] {
  const inOrigin = scope.workspace !== scope.origin && isWithin(root, scope.origin);
  try {
    return finderOf(guardOf(inOrigin ? { ...scope, workspace: scope.origin } : scope)).below(root);
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}
