// What commands find in the place of a file that they may not read.
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { withoutCredentials } from "../../proto/domain/credentials.ts";
import { maskOf } from "../../proto/domain/secrets.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Policy } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { GitReader } from "../files/git.ts";
import { look, moved, resolved, smallText, stampOf, TICK_MS } from "../files/places.ts";
import { located, type Repository, repositoryOf } from "../files/repository.ts";
import { isSpecimen } from "../files/sensitive.ts";
import { type Staged, stagedVersions } from "../files/staged.ts";

export interface Cover {
  target: string;
  /** Absent for a directory. */
  content?: Buffer;
  /** Opening it fails. Were it merely empty, git would commit that as a change. */
  locked?: boolean;
  /** The flag that would take it off. */
  flag?: string;
  /** It is the file itself, with its credentials taken out. */
  stripped?: boolean;
}

export const WITHHELD: string = maskOf("withheld");
const GENERATED = /\.(pem|key|p12|pfx|jks|keystore)$/i;

/** The covers for one stretch of a Run. */
export class Covers {
  readonly #home: string;
  readonly #scope: Scope;
  /** By path. A file that was committed stays uncovered, so that a command can change it. */
  readonly #staged = new Map<string, Staged | undefined>();
  /** Those, and the ones that the Run made, by source, and as the last command left them. A change since is the user's. */
  readonly #open = new Map<string, { target: string; stamp: string }>();

  readonly #known = new Set<string>();
  #lastWriter: { startMs: number; endMs: number; line: string } | undefined;

  constructor(home: string, scope: Scope) {
    this.#home = home;
    this.#scope = scope;
  }

  /** All are targets, and `at` gives a target's source. */
  async over(withheld: string[], locked: string[], at: (target: string) => string): Promise<Cover[]> {
    const { workspace, origin } = this.#scope;
    for (const [source, { target, stamp }] of this.#open) {
      if (stampOf(look(source)) === stamp) continue;
      this.#open.delete(source);
      this.#staged.delete(target);
    }
    // A mount follows a link, so it is the link's end that is covered.
    const real = (targets: string[]): string[] => [
      ...new Set(
        targets
          .flatMap((target) => resolved(at(target)) ?? [])
          .map((path) => (path === this.#home ? path : moved(path, workspace, origin))),
      ),
    ];
    const isDirectory = (target: string): boolean => look(at(target))?.isDirectory() ?? false;
    const secrets = real(withheld.filter((target) => !this.#harmlessLink(at(target))));
    for (const target of secrets) if (!this.#known.has(target) && this.#isOwnWork(at(target))) this.adopt(at(target));
    for (const target of secrets) this.#known.add(target);
    const repositories = await this.#sort(
      secrets.filter((target) => !isDirectory(target)),
      at,
    );
    return [
      ...secrets.flatMap((target): Cover[] => {
        const staged = this.#staged.get(target);
        if (staged === "same") return [];
        const flag = revealFlag(target, origin);
        // If git tracks it, any stand-in that opens would be committed in its place.
        if (staged === "unknown") return [{ target, flag, locked: true, content: Buffer.of() }];
        return [{ target, flag, content: isDirectory(target) ? undefined : (staged ?? standIn(flag)) }];
      }),
      ...repositories.flatMap(([repository, files]) => this.#exclusion(repository, files, at)),
      ...real(locked).map((target) => ({
        target,
        locked: true,
        content: isDirectory(target) ? undefined : Buffer.of(),
      })),
    ].filter(({ target }) => !isWithin(target, origin) || target === origin);
  }

  /** `line` is given for a command that could write. */
  commandEnded(startMs: number, line?: string): void {
    for (const [source, known] of this.#open) known.stamp = stampOf(look(source));
    if (line !== undefined) this.#lastWriter = { startMs, endMs: Date.now(), line };
  }

  /** Leaves a file uncovered until someone else changes it. */
  adopt(source: string): void {
    const target = moved(source, this.#scope.workspace, this.#scope.origin);
    this.#staged.set(target, "same");
    this.#open.set(source, { target, stamp: stampOf(look(source)) });
  }

  leavesOpen(source: string): boolean {
    return this.#open.get(source)?.stamp === stampOf(look(source));
  }

  /**
   * A file that was born while the last command ran. The user might have made it just then, so a
   * file of settings counts only if the command named it. Builds and tests make keys unasked.
   */
  #isOwnWork(source: string): boolean {
    const [writer, stats] = [this.#lastWriter, look(source)];
    if (!writer || !stats || !isWithin(this.#scope.workspace, source)) return false;
    const then = stats.birthtimeMs >= writer.startMs - TICK_MS && stats.ctimeMs <= writer.endMs + 1;
    return then && (GENERATED.test(source) || writer.line.includes(basename(source)));
  }

  /** A link to a specimen, a device or a directory of the project hides nothing. */
  #harmlessLink(source: string): boolean {
    const end = look(source)?.isSymbolicLink() && resolved(source);
    if (!end) return false;
    const stats = look(end);
    return stats?.isDirectory() ? isWithin(this.#scope.workspace, end) : !stats?.isFile() || isSpecimen(end);
  }

  /** Groups files by repository, and learns what git has of those that are new here. */
  async #sort(files: string[], at: (target: string) => string): Promise<[Repository, string[]][]> {
    const groups = new Map<string, [Repository, string[]]>();
    for (const file of files.filter((each) => this.#staged.get(each) !== "same")) {
      const repository = repositoryOf(dirname(file), at);
      if (repository) groups.set(repository.top, [repository, [...(groups.get(repository.top)?.[1] ?? []), file]]);
    }
    for (const [repository, all] of groups.values()) {
      const fresh = all.filter((file) => !this.#staged.has(file));
      if (fresh.length === 0) continue;
      const real = located(repository, at);
      const names = fresh.map((file) => relative(repository.top, file));
      const versions = await stagedVersions(new GitReader(this.#home, this.#scope, real), real.top, names);
      for (const file of fresh) {
        const version = versions.get(relative(repository.top, file));
        this.#staged.set(file, version);
        if (version === "same") this.adopt(at(file));
      }
    }
    return [...groups.values()];
  }

  /** Has git ignore the covered files, or `git add -A` would commit their covers. */
  #exclusion({ top, common }: Repository, files: string[], at: (target: string) => string): Cover[] {
    const untracked = files.filter(
      (file) => !Buffer.isBuffer(this.#staged.get(file)) && this.#staged.get(file) !== "same",
    );
    const target = join(common, "info/exclude");
    if (untracked.length === 0 || resolved(at(target)) !== at(target)) return [];
    const lines = untracked.map((file) => `/${relative(top, file).replace(/[\\*?[ ]/g, "\\$&")}`);
    return [{ target, content: Buffer.from([smallText(at(target)), ...lines, ""].join("\n")) }];
  }
}

/** The covers for those files of settings that hold a credential. A tool that needs none goes on working. */
export function strippedCovers(targets: string[], at: (target: string) => string, origin: string): Cover[] {
  return targets.flatMap((target) => {
    const text = smallText(at(target));
    const stripped = withoutCredentials(text);
    if (stripped === text) return [];
    return { target, flag: revealFlag(target, origin), stripped: true, content: Buffer.from(stripped) };
  });
}

export function revealFlag(target: string, origin: string): string {
  return `--reveal ${quote(isWithin(origin, target) ? relative(origin, target) : target)}`;
}

/** A comment in most formats, so that a program that loads the file goes on without it. */
function standIn(flag: string): Buffer {
  return Buffer.from(`# ${WITHHELD} This file may hold secrets. Only the user can grant its content, with ${flag}\n`);
}

/** A read-only mount does not stop a connection, so each socket that the host has open is covered. */
export function hostSockets({ container }: Policy, shown: (path: string) => boolean): string[] {
  const table = process.platform === "linux" ? readFileSync("/proc/net/unix", "utf8") : "";
  // An engine in another network namespace is not in the table.
  const engine = /^unix:\/\/(.+)/.exec(container?.engine ?? "")?.slice(1) ?? [];
  const paths = new Set([...[...table.matchAll(/^(?:\S+ +){7}(\/.*)$/gm)].map(([, path = ""]) => path), ...engine]);
  return [...paths].filter((path) => shown(path) && look(path)?.isSocket()).sort();
}

/** Makes the file or directory that is mounted over a cover's target. */
export function materialize({ content, locked }: Cover, path: string): string {
  if (content) writeFileSync(path, content);
  else mkdirSync(path);
  if (locked) chmodSync(path, 0);
  return path;
}
