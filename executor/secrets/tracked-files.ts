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

/**
 * Only content from before the Session's first call counts. Otherwise, a command that copies a secret into a tracked file
 * would unmask it, at once or in the next Run.
 */
export class TrackedFiles {
  readonly #home: string;
  readonly #startMs: number;
  /** The path of a copy of git's index from that time. It is used to search files changed since. */
  readonly #index: string | undefined;
  readonly #verdicts = new Map<string, boolean>();

  /** Construct it before the segment's first call. */
  constructor(home: string, scope: Scope) {
    this.#home = home;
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
  async filterInSource(scope: Scope, values: readonly string[], inner: readonly string[]): Promise<string[]> {
    const fresh = values.filter((value) => !this.#verdicts.has(value));
    const found = new Set<string>();
    const search = async (repository: Repository, sourceOf: SourceLocator, index?: string): Promise<void> => {
      const wanted = fresh.filter((value) => !found.has(value));
      if (wanted.length === 0) return;
      const git = new GitReader(this.#home, scope, locateRepository(repository, sourceOf));
      const printed = await git.run([...GREP, ...(index ? ["--cached"] : [])], {
        input: `${wanted.join("\n")}\n`,
        index,
        allowsNoMatch: true,
      });
      for (const [, name = "", value = ""] of String(printed ?? "").matchAll(/([^\0]+)\0(.*)\n/g)) {
        const path = sourceOf(join(repository.top, name));
        const predatesSession = index !== undefined || (tryLstat(path)?.ctimeMs ?? this.#startMs) < this.#startMs;
        if (!predatesSession || !this.#isOrdinary(scope, path)) continue;
        for (const each of wanted) {
          if (value.includes(each)) found.add(each);
        }
      }
    };
    const own = fresh.length > 0 ? findProjectRepository(this.#home, scope) : undefined;
    if (own) await search(own, makeSourceLocator(scope, own));
    if (own && this.#index) await search(own, makeSourceLocator(scope, own), this.#index);
    const others = inner.filter((top) => top !== scope.workspace).flatMap((top) => findRepository(top) ?? []);
    for (const repository of others) await search(repository, (path) => path);
    for (const value of fresh) this.#verdicts.set(value, found.has(value));
    return values.filter((value) => this.#verdicts.get(value));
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
