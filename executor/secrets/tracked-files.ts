// Finds which candidate secrets appear in the project's tracked source, such as a test's fake token. Those are not
// masked.

import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { required, rethrowIfBug } from "../../proto/sys/errors.ts";
import { sessionDirectory } from "../../proto/sys/paths.ts";
import { GitReader } from "../files/git/reader.ts";
import {
  findProjectRepository,
  findRepository,
  locateRepository,
  makeSourceLocator,
  type Repository,
  type SourceLocator,
} from "../files/git/repository.ts";
import { tryLstat } from "../files/path-info.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { isToolSettings } from "./settings-files.ts";

const GREP = ["grep", "--fixed-strings", "--only-matching", "--null", "-I", "-f", "-"];

/** A text that was found in the file at that real path. */
export interface FoundText {
  path: string;
  text: string;
}

/** Leaves out the texts that a Run has put into their files, in changes that the user has not accepted or committed. */
export type UsersTextFilter = (scope: Scope, found: FoundText[]) => Promise<FoundText[]>;

/** A repository's tracked files: as they are on disk, or as that `index` has them. */
interface Place {
  repository: Repository;
  sourceOf: SourceLocator;
  index?: string;
}

/**
 * Only content from before the Session's first call counts. Otherwise, a command that copies a secret into a tracked file
 * would unmask it. For a value that is withheld from the Run, the work of other Sessions does not count either. For any
 * other it does, since their models may have written that value, as a fake token in a test.
 */
export class TrackedFiles {
  readonly #home: string;
  readonly #filterUsersTexts: UsersTextFilter;
  readonly #startMs: number;
  /** The path of a copy of git's index from that time. It is used to search files changed since. */
  readonly #index: string | undefined;
  readonly #verdicts = new Map<string, boolean>();

  /** Construct it before the segment's first call. */
  constructor(home: string, scope: Scope, filterUsersTexts: UsersTextFilter) {
    this.#home = home;
    this.#filterUsersTexts = filterUsersTexts;
    const repository = findProjectRepository(home, scope);
    const index = repository && makeSourceLocator(scope, repository)(join(repository.gitDirectory, "index"));
    const copy = join(sessionDirectory(home, required(scope.session, "session")), "index.cache");
    const earlierCopy = tryLstat(copy);
    this.#startMs = earlierCopy?.mtimeMs ?? Date.now();
    if (!earlierCopy) copyIfPossible(index, copy);
    this.#index = tryLstat(copy)?.size ? copy : undefined;
  }

  /**
   * Returns the values that appear in a tracked, non-sensitive file. `inner` lists the roots of other repositories to
   * search.
   */
  async filterInSource(
    scope: Scope,
    values: readonly string[],
    inner: readonly string[],
    isWithheld: (value: string) => boolean,
  ): Promise<string[]> {
    const fresh = values.filter((value) => !this.#verdicts.has(value));
    const inSource = new Set<string>();
    for (const place of fresh.length > 0 ? this.#listPlaces(scope, inner) : []) {
      const wanted = fresh.filter((value) => !inSource.has(value));
      const found = wanted.length > 0 ? await this.#search(scope, place, wanted) : [];
      const doubted = found.filter(({ text }) => isWithheld(text));
      const confirmed = doubted.length > 0 ? await this.#filterUsersTexts(scope, doubted) : [];
      for (const { text } of [...found.filter(({ text }) => !isWithheld(text)), ...confirmed]) inSource.add(text);
    }
    for (const value of fresh) this.#verdicts.set(value, inSource.has(value));
    return values.filter((value) => this.#verdicts.get(value));
  }

  #listPlaces(scope: Scope, inner: readonly string[]): Place[] {
    const own = findProjectRepository(this.#home, scope);
    const workingTree = own && { repository: own, sourceOf: makeSourceLocator(scope, own) };
    const others = inner.filter((top) => top !== scope.workspace).flatMap((top) => findRepository(top) ?? []);
    return [
      ...(workingTree ? [workingTree] : []),
      ...(workingTree && this.#index ? [{ ...workingTree, index: this.#index }] : []),
      ...others.map((repository) => ({ repository, sourceOf: (path: string): string => path })),
    ];
  }

  /** Finds the values in the place's ordinary files from before the Session. */
  async #search(scope: Scope, { repository, sourceOf, index }: Place, values: readonly string[]): Promise<FoundText[]> {
    const git = new GitReader(this.#home, scope, locateRepository(repository, sourceOf));
    const options = { input: `${values.join("\n")}\n`, index, allowsNoMatch: true };
    const printed = await git.run([...GREP, ...(index ? ["--cached"] : [])], options);
    const lines = new Set(String(printed ?? "").match(/[^\0]+\0.*\n/g));
    return [...lines].flatMap((line) => {
      const [name = "", match = ""] = line.split("\0");
      const path = sourceOf(join(repository.top, name));
      const predatesSession = index !== undefined || (tryLstat(path)?.ctimeMs ?? this.#startMs) < this.#startMs;
      if (!predatesSession || !this.#isOrdinary(scope, path)) return [];
      return values.filter((value) => match.includes(value)).map((text) => ({ path, text }));
    });
  }

  #isOrdinary(scope: Scope, path: string): boolean {
    const { sensitive, unreadable } = pathRulesOf(scope);
    return !sensitive(path) && !unreadable(path) && !isToolSettings(path);
  }
}

/** With no index, the copy is empty, and only its time counts. */
function copyIfPossible(source: string | undefined, copy: string): void {
  try {
    mkdirSync(dirname(copy), { recursive: true, mode: 0o700 });
    if (source && tryLstat(source)?.isFile()) copyFileSync(source, copy);
    else writeFileSync(copy, "");
  } catch (error) {
    rethrowIfBug(error);
    // A full disk must not make a read fail. Without the copy more values are masked, never fewer.
  }
}
