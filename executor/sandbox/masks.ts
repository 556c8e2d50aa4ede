// A path mask is what commands find in the place of a file or directory that they may not read, as in a container's
// masked paths. Secrets in a command's output are masked separately, by `secrets/`.

import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { withoutCredentials } from "../../proto/domain/credentials.ts";
import { maskOf } from "../../proto/domain/secrets.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Policy } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { GitReader } from "../files/git/reader.ts";
import { findRepository, locateRepository, type Repository, type SourceLocator } from "../files/git/repository.ts";
import { readStagedVersions, type StagedVersion } from "../files/git/staged-versions.ts";
import { FILE_CLOCK_TICK_MS, readTextOrEmpty, rebasePath, stampOf, tryLstat, tryRealpath } from "../files/path-info.ts";
import { isHarmlessSample } from "../files/sensitive.ts";

export interface PathMask {
  target: string;
  /** A directory's mask has no content. */
  content?: Buffer;
  /** Opening the mask fails. Were it merely empty, git would commit that as a change. */
  locked?: boolean;
  /** The flag that would take the mask off. */
  flag?: string;
  /** The mask is the file itself, with its credentials taken out. */
  stripped?: boolean;
}

export const WITHHELD_MARK: string = maskOf("withheld");
const KEY_FILE = /\.(pem|key|p12|pfx|jks|keystore)$/i;

/** Decides on the masks for one segment of a Run. */
export class PathMasks {
  readonly #home: string;
  readonly #scope: Scope;
  /**
   * What git's index has for each target. A file that is the same there stays unmasked, so that a command can change
   * it.
   */
  readonly #staged = new Map<string, StagedVersion | undefined>();
  /**
   * The sensitive files that stay unmasked, by source, with their stamps after the last command. A change since then is
   * the user's, and brings the mask back.
   */
  readonly #unmasked = new Map<string, { target: string; stamp: string }>();
  /** The sensitive targets that an earlier layout has already seen. */
  readonly #known = new Set<string>();
  #lastWriter: { startMs: number; endMs: number; line: string } | undefined;

  constructor(home: string, scope: Scope) {
    this.#home = home;
    this.#scope = scope;
  }

  /** Returns the masks for the `withheld` and the `locked` targets. */
  async build(withheld: string[], locked: string[], sourceOf: SourceLocator): Promise<PathMask[]> {
    const { origin } = this.#scope;
    for (const [source, { target, stamp }] of this.#unmasked) {
      if (stampOf(tryLstat(source)) === stamp) continue;
      this.#unmasked.delete(source);
      this.#staged.delete(target);
    }
    const isDirectory = (target: string): boolean => tryLstat(sourceOf(target))?.isDirectory() ?? false;
    const secrets = this.#followLinks(
      withheld.filter((target) => !this.#isHarmlessLink(sourceOf(target))),
      sourceOf,
    );
    for (const target of secrets) {
      if (!this.#known.has(target) && this.#wasMadeByLastCommand(sourceOf(target))) {
        this.leaveUnmasked(sourceOf(target));
      }
      this.#known.add(target);
    }
    const secretFiles = secrets.filter((target) => !isDirectory(target));
    const repositories = await this.#groupByRepository(secretFiles, sourceOf);
    const secretMasks = secrets.flatMap((target): PathMask[] => {
      const staged = this.#staged.get(target);
      if (staged === "same") return [];
      const flag = revealFlag(target, origin);
      // git may track the file, and then any placeholder that opens would be committed in its place.
      if (staged === "unknown") return [{ target, flag, locked: true, content: Buffer.of() }];
      return [{ target, flag, content: isDirectory(target) ? undefined : (staged ?? placeholderText(flag)) }];
    });
    const excludeMasks = repositories.flatMap(([repository, files]) =>
      this.#maskExcludeFile(repository, files, sourceOf),
    );
    const lockedMasks = this.#followLinks(locked, sourceOf).map((target) => ({
      target,
      locked: true,
      content: isDirectory(target) ? undefined : Buffer.of(),
    }));
    const isAboveWorkspace = ({ target }: PathMask): boolean => isWithin(target, origin) && target !== origin;
    return [...secretMasks, ...excludeMasks, ...lockedMasks].filter((mask) => !isAboveWorkspace(mask));
  }

  /** Notes what a command may have done to the sensitive files. `line` is given for a command that could write. */
  commandEnded(startMs: number, line?: string): void {
    for (const [source, known] of this.#unmasked) known.stamp = stampOf(tryLstat(source));
    if (line !== undefined) this.#lastWriter = { startMs, endMs: Date.now(), line };
  }

  /** Leaves a file unmasked until someone else changes it. */
  leaveUnmasked(source: string): void {
    const target = rebasePath(source, this.#scope.workspace, this.#scope.origin);
    this.#staged.set(target, "same");
    this.#unmasked.set(source, { target, stamp: stampOf(tryLstat(source)) });
  }

  isLeftUnmasked(source: string): boolean {
    return this.#unmasked.get(source)?.stamp === stampOf(tryLstat(source));
  }

  /** A mount follows a link, so it is the link's end that has to be masked. */
  #followLinks(targets: readonly string[], sourceOf: SourceLocator): string[] {
    const { workspace, origin } = this.#scope;
    const ends = targets.flatMap((target) => tryRealpath(sourceOf(target)) ?? []);
    return [...new Set(ends.map((path) => (path === this.#home ? path : rebasePath(path, workspace, origin))))];
  }

  /**
   * The user might have made a file just while the last command ran, so a settings file counts only if the command
   * named it. A key file always counts, since builds and tests make keys unasked.
   */
  #wasMadeByLastCommand(source: string): boolean {
    const writer = this.#lastWriter;
    const stats = tryLstat(source);
    if (!writer || !stats || !isWithin(this.#scope.workspace, source)) return false;
    const isFromThatTime =
      stats.birthtimeMs >= writer.startMs - FILE_CLOCK_TICK_MS && stats.ctimeMs <= writer.endMs + 1;
    return isFromThatTime && (KEY_FILE.test(source) || writer.line.includes(basename(source)));
  }

  /** A link needs no mask if it leads to a sample file, a device or a directory of the project. */
  #isHarmlessLink(source: string): boolean {
    const end = tryLstat(source)?.isSymbolicLink() && tryRealpath(source);
    if (!end) return false;
    const stats = tryLstat(end);
    return stats?.isDirectory() ? isWithin(this.#scope.workspace, end) : !stats?.isFile() || isHarmlessSample(end);
  }

  /** Groups files by repository, and learns what git has of those that are new here. */
  async #groupByRepository(files: string[], sourceOf: SourceLocator): Promise<[Repository, string[]][]> {
    const groups = new Map<string, [Repository, string[]]>();
    for (const file of files.filter((each) => this.#staged.get(each) !== "same")) {
      const repository = findRepository(dirname(file), sourceOf);
      if (!repository) continue;
      const members = groups.get(repository.top)?.[1] ?? [];
      groups.set(repository.top, [repository, [...members, file]]);
    }
    for (const [repository, all] of groups.values()) {
      const fresh = all.filter((file) => !this.#staged.has(file));
      if (fresh.length === 0) continue;
      const real = locateRepository(repository, sourceOf);
      const names = fresh.map((file) => relative(repository.top, file));
      const versions = await readStagedVersions(new GitReader(this.#home, this.#scope, real), real.top, names);
      for (const file of fresh) {
        const version = versions.get(relative(repository.top, file));
        this.#staged.set(file, version);
        if (version === "same") this.leaveUnmasked(sourceOf(file));
      }
    }
    return [...groups.values()];
  }

  /** Makes git ignore the masked files, or `git add -A` would commit their masks. */
  #maskExcludeFile({ top, common }: Repository, files: string[], sourceOf: SourceLocator): PathMask[] {
    const untracked = files.filter(
      (file) => !Buffer.isBuffer(this.#staged.get(file)) && this.#staged.get(file) !== "same",
    );
    const target = join(common, "info/exclude");
    if (untracked.length === 0 || tryRealpath(sourceOf(target)) !== sourceOf(target)) return [];
    const lines = untracked.map((file) => `/${relative(top, file).replace(/[\\*?[ ]/g, "\\$&")}`);
    return [{ target, content: Buffer.from([readTextOrEmpty(sourceOf(target)), ...lines, ""].join("\n")) }];
  }
}

/** Returns masks for those settings files that hold a credential. A tool that needs none goes on working. */
export function stripCredentials(targets: string[], sourceOf: SourceLocator, origin: string): PathMask[] {
  return targets.flatMap((target) => {
    const text = readTextOrEmpty(sourceOf(target));
    const stripped = withoutCredentials(text);
    if (stripped === text) return [];
    return { target, flag: revealFlag(target, origin), stripped: true, content: Buffer.from(stripped) };
  });
}

export function revealFlag(target: string, origin: string): string {
  return `--reveal ${quote(isWithin(origin, target) ? relative(origin, target) : target)}`;
}

/** The text is a comment in most formats, so that a program that loads the file goes on without it. */
function placeholderText(flag: string): Buffer {
  return Buffer.from(
    `# ${WITHHELD_MARK} This file may hold secrets. Only the user can grant its content, with ${flag}\n`,
  );
}

/**
 * Lists the sockets that the host has open. Each needs a mask, because a read-only mount does not stop a connection.
 */
export function listHostSockets({ container }: Policy, shown: (path: string) => boolean): string[] {
  const table = process.platform === "linux" ? readFileSync("/proc/net/unix", "utf8") : "";
  // An engine in another network namespace is not in the table.
  const engine = /^unix:\/\/(.+)/.exec(container?.engine ?? "")?.slice(1) ?? [];
  const listed = [...table.matchAll(/^(?:\S+ +){7}(\/.*)$/gm)].map(([, path = ""]) => path);
  const paths = new Set([...listed, ...engine]);
  return [...paths].filter((path) => shown(path) && tryLstat(path)?.isSocket()).sort();
}

/** Makes the file or directory that is mounted over a mask's target. */
export function createMaskSource({ content, locked }: PathMask, path: string): string {
  if (content) writeFileSync(path, content);
  else mkdirSync(path);
  if (locked) chmodSync(path, 0);
  return path;
}
