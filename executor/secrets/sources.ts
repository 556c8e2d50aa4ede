// Collects the secrets from files that are hidden from a Run, so that they can be masked wherever else they appear.
import type { Stats } from "node:fs";
import { basename, join } from "node:path";
import {
  findSecretValues,
  findSecretValuesInFile,
  findSecretValuesInSensitiveText,
  readsAsWords,
} from "../../proto/domain/credentials.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_IGNORED_FILE_BYTES, MAX_LARGE_SECRET_FILE_BYTES, MAX_SECRET_FILE_BYTES } from "../base/limits.ts";
import { GitReader } from "../files/git/reader.ts";
import { findProjectRepository, findRepository, listGitDirectories, type Repository } from "../files/git/repository.ts";
import { readLinkedText, readTextOrEmpty, rebasePath, stampOf, tryLstat, tryRealpath } from "../files/path-info.ts";
import { createProtectedPathFinder, type Finding, mayHoldSettings, type Subtree } from "../files/protected-paths.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { listToolchainPaths } from "../files/toolchains/paths.ts";
import { directoryCache } from "../files/watch/directory-cache.ts";
import { listHistory, listTips, readHistoryFiles } from "./history.ts";
import { isToolSettings, SettingsFiles } from "./settings-files.ts";

const MIN_TOKEN_CHARS = 20;

interface SecretFile {
  findSecrets: (text: string) => string[];
  /**
   * The file's name is not a sensitive one. There can be a thousand such files, so their stats are cached with inotify.
   */
  isOrdinary: boolean;
  /** The file's state when it was last read. */
  stats?: Stats;
}

/**
 * Caches the secrets in each repository's history, per policy, because walking a large history takes about a second.
 */
const histories = new Map<string, { tips: string[]; values: string[] }>();
const MAX_HISTORIES = 32;

/** Each segment of a Run has one of these. A value stays in `values` even after it is removed from its file. */
export class SecretSources {
  readonly values: Set<string> = new Set();
  /** The roots of the repositories that were searched besides the project's own, such as its submodules. */
  repositories: string[] = [];
  readonly #home: string;
  readonly #files = new Map<string, SecretFile>();
  /** Whether each path in the project is no part of its source. */
  readonly #isPrivate = new Map<string, boolean>();
  /** The private paths that git does not ignore. Such a file may be source that has yet to be added. */
  readonly #mayBeSource = new Set<string>();
  readonly #settings = new SettingsFiles();
  #revealed: string[] = [];
  #searched = false;
  #top: string | undefined;
  /** git failed to list the history. It is not retried, because it would take just as long to fail again. */
  #historyFailed = false;

  constructor(home: string) {
    this.#home = home;
  }

  /** Searches the new and changed files in the project and in the `others` directories. */
  async search(scope: Scope, others: readonly string[] = []): Promise<void> {
    const repository = this.#userRepository(scope);
    const outsideProject = others.filter((root) => !this.#isInProject(scope, root));
    const roots = [...new Set([repository.top, scope.workspace, ...outsideProject])];
    // The user's directory is dropped if it is inside the repository's root, whose search covers it.
    const outermost = roots.filter((root) => root !== scope.origin || root === repository.top);
    const trees = outermost.flatMap((root) => searchTree(root, scope) ?? []);
    const findings = trees.flatMap((tree) => tree.findings);
    const pathsOf = (kind: Finding["kind"]): string[] =>
      findings.flatMap((each) => (each.kind === kind ? each.path : []));
    if (!this.#searched) this.#addToolchainFiles(scope);
    this.#searched = true;
    this.#revealed = pathsOf("revealed");
    const tops = [...pathsOf("repository"), ...outsideProject.flatMap((root) => findRepository(root)?.top ?? [])];
    this.repositories = [...new Set(tops)].filter((top) => top !== repository.top);
    for (const path of pathsOf("withheld")) this.#add(path, findSecretValuesInSensitiveText);
    for (const { common } of [repository, ...this.repositories.flatMap((top) => findRepository(top) ?? [])]) {
      for (const directory of listGitDirectories(common)) this.#add(join(directory, "config"), findSecretValues);
    }
    const { toolConfigs, nearest } = await this.#settings.pick(trees, (paths) => this.#filterPrivate(scope, paths));
    for (const path of toolConfigs) this.#add(path, findSecretValues);
    const unread = nearest.filter((path) => !this.#files.has(path));
    const stats = directoryCache.statFiles(unread);
    for (const [index, path] of unread.entries()) {
      if ((stats[index]?.size ?? 0) <= MAX_IGNORED_FILE_BYTES) this.#addOrdinary(path);
    }
    this.#readChanged();
  }

  /** Searches only the given paths, and rereads the known files that have changed. */
  async examine(scope: Scope, paths: string[]): Promise<void> {
    if (!this.#searched) await this.search(scope);
    const settings = paths.filter((path) => mayHoldSettings(basename(path)));
    const own = settings.filter((path) => isToolSettings(path) || /\/\.git\/(.*\/)?config$/.test(path));
    for (const path of [...own, ...(await this.#filterPrivate(scope, settings))]) this.#addOrdinary(path);
    this.#readChanged();
  }

  /** Searches the sensitive files in git's history, which `git log -p` or `git stash show` would print. */
  async searchHistory(scope: Scope): Promise<void> {
    if (this.#historyFailed) return;
    const repository = this.#userRepository(scope);
    const git = new GitReader(this.#home, scope, repository);
    const { sensitive } = pathRulesOf({ ...scope, workspace: scope.origin });
    const key = JSON.stringify([repository.common, scope.origin, scope.policy?.sensitive]);
    const known = histories.get(key) ?? { tips: [], values: [] };
    const tips = await listTips(git);
    const isWanted = (name: string): boolean => sensitive(join(repository.top, name)) || isToolSettings(name);
    const stored = await listHistory(git, isWanted, known.tips);
    this.#historyFailed = !stored;
    if (stored) {
      const settingsFiles = stored.filter(({ name }) => isToolSettings(name));
      const sensitiveFiles = stored.filter(({ name }) => !isToolSettings(name));
      const settings = await readHistoryFiles(git, settingsFiles);
      const others = await readHistoryFiles(git, sensitiveFiles);
      const values = [
        ...new Set([
          ...known.values,
          ...findSecretValues(settings.small + others.large),
          ...findSecretValuesInSensitiveText(others.small),
        ]),
      ];
      if (histories.size >= MAX_HISTORIES) histories.clear();
      histories.set(key, { tips, values });
    }
    for (const value of (histories.get(key) ?? known).values) this.values.add(value);
  }

  /** Returns the content of the files that the user has revealed. */
  revealedTexts(scope: Scope, named: readonly string[]): string[] {
    const { revealed } = pathRulesOf(scope);
    const isRevealed = (path: string): boolean => revealed(rebasePath(path, scope.origin, scope.workspace));
    const paths = new Set([...this.#revealed, ...this.#files.keys(), ...named]);
    return [...paths].filter(isRevealed).map(readLinkedText);
  }

  /**
   * Returns the user's own repository, and not a worktree's copy. Outside git it is an empty one, so that a .gitignore
   * still counts.
   */
  #userRepository(scope: Scope): Repository {
    const absent = join(scope.origin, ".git");
    const found = findProjectRepository(this.#home, { ...scope, workspace: scope.origin });
    return found ?? { top: scope.origin, gitDirectory: absent, common: absent };
  }

  #isInProject(scope: Scope, path: string): boolean {
    this.#top ??= this.#userRepository(scope).top;
    return isWithin(scope.workspace, path) || isWithin(this.#top, path);
  }

  /** Adds the toolchains' config and credential files, such as ~/.npmrc. */
  #addToolchainFiles(scope: Scope): void {
    for (const { path, kind } of listToolchainPaths(scope)) {
      const real = (kind === "settings" || kind === "credentials") && tryRealpath(path);
      if (real) this.#add(real, kind === "credentials" ? secretsInCredentials : findSecretValues);
    }
  }

  #addOrdinary(path: string): void {
    const isSourceText = (value: string): boolean => this.#mayBeSource.has(path) && readsAsWords(value);
    const find = (text: string): string[] =>
      findSecretValuesInFile(basename(path), text).filter((value) => !isSourceText(value));
    this.#add(path, find, true);
  }

  #add(path: string, findSecrets: SecretFile["findSecrets"], isOrdinary = false): void {
    if (!this.#files.has(path)) this.#files.set(path, { findSecrets, isOrdinary });
  }

  #readChanged(): void {
    const ordinary: string[] = [];
    for (const [path, { isOrdinary }] of this.#files) {
      if (isOrdinary) ordinary.push(path);
      else this.#readIfChanged(path, tryLstat(path));
    }
    const stats = directoryCache.statFiles(ordinary);
    for (const [index, path] of ordinary.entries()) this.#readIfChanged(path, stats[index]);
  }

  #readIfChanged(path: string, stats: Stats | undefined): void {
    const source = this.#files.get(path);
    if (!source || !stats || stats === source.stats) return;
    if (source.isOrdinary && stats.size > MAX_SECRET_FILE_BYTES) return;
    const isUnchanged = stampOf(stats) === stampOf(source.stats);
    source.stats = stats;
    if (isUnchanged) return;
    // PowerShell saves UTF-16, which has a NUL beside each ASCII character.
    const text = readTextOrEmpty(tryRealpath(path) ?? path, MAX_LARGE_SECRET_FILE_BYTES).replaceAll("\0", "");
    const findSecrets = text.length > MAX_SECRET_FILE_BYTES ? findSecretValues : source.findSecrets;
    for (const value of findSecrets(text)) this.values.add(value);
  }

  /** Keeps the paths that are not the project's source, because git does not track them or they lie outside it. */
  async #filterPrivate(scope: Scope, paths: string[]): Promise<string[]> {
    const fresh = paths.filter((path) => !this.#isPrivate.has(path) && this.#isInProject(scope, path));
    if (fresh.length > 0) await this.#askGit(scope, fresh);
    return paths.filter((path) => this.#isPrivate.get(path) ?? !this.#isInProject(scope, path));
  }

  async #askGit(scope: Scope, paths: string[]): Promise<void> {
    const repository = this.#userRepository(scope);
    const prefix = join(repository.top, "/");
    const inOrigin = (path: string): string => rebasePath(path, scope.workspace, scope.origin);
    const inside = paths.filter((path) => inOrigin(path).startsWith(prefix));
    if (inside.length === 0) return;
    const names = inside.map((path) => inOrigin(path).slice(prefix.length));
    const git = new GitReader(this.#home, scope, repository);
    // Outside git nothing is tracked, and only a .gitignore tells private files from source.
    const isRepository = tryLstat(repository.common) !== undefined;
    const untracked = isRepository ? await listUntracked(git, names) : names;
    const ignored = new Set(untracked.length > 0 ? await listIgnored(git, untracked) : []);
    const privateNames = isRepository ? new Set(untracked) : ignored;
    for (const [index, path] of inside.entries()) {
      const name = names[index] ?? "";
      this.#isPrivate.set(path, privateNames.has(name));
      if (privateNames.has(name) && !ignored.has(name) && !isToolSettings(path)) this.#mayBeSource.add(path);
    }
  }
}

async function listUntracked(git: GitReader, names: string[]): Promise<string[]> {
  const input = names.map((name) => `:0:${name.replaceAll("\n", " ")}\n`).join("");
  const answers = (await git.run(["cat-file", "--batch-check=tracked"], { input }))?.toString().split("\n");
  return names.filter((_, index) => answers?.[index] !== "tracked");
}

async function listIgnored(git: GitReader, names: string[]): Promise<string[]> {
  const input = names.map((name) => `./${name}\0`).join("");
  const ignored = await git.list(["check-ignore", "--no-index", "-z", "--stdin"], { input, allowsNoMatch: true });
  return ignored?.map((name) => name.slice("./".length)) ?? [];
}

/**
 * A file such as .git-credentials also contains user and host names, which must not be masked, so short values are
 * skipped.
 */
function secretsInCredentials(text: string): string[] {
  return [
    ...findSecretValues(text),
    ...findSecretValuesInSensitiveText(text).filter((value) => value.length >= MIN_TOKEN_CHARS),
  ];
}

/**
 * Returns undefined for a tree that is too large to search. That is safe, because no sandbox starts on such a tree, and
 * file tools check its files one by one.
 */
function searchTree(root: string, scope: Scope): Subtree | undefined {
  const inOrigin = scope.workspace !== scope.origin && isWithin(root, scope.origin);
  try {
    return createProtectedPathFinder(pathRulesOf(inOrigin ? { ...scope, workspace: scope.origin } : scope)).search(
      root,
    );
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}
