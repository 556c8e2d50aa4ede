// A path mask is a placeholder that is mounted over a file or directory that commands may not read, like a container's
// masked paths. Secrets in a command's output are masked separately, by `secrets/`.
//
// A "target" is a path inside the sandbox, and a "source" is the host path that backs it. The workspace's target is
// `scope.origin`, and its source is `scope.workspace`.

import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { withoutCredentials } from "../../proto/domain/credentials.ts";
import { maskOf } from "../../proto/domain/secrets.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Policy } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { platform } from "../../proto/sys/platform.ts";
import { quote } from "../../proto/sys/shell.ts";
import { MAX_LARGE_SECRET_FILE_BYTES } from "../base/limits.ts";
import { GitReader } from "../files/git/reader.ts";
import { findRepository, locateRepository, type Repository, type SourceLocator } from "../files/git/repository.ts";
import { readStagedVersions, type StagedVersion } from "../files/git/staged-versions.ts";
import { FILE_CLOCK_TICK_MS, readTextOrEmpty, rebasePath, stampOf, tryLstat, tryRealpath } from "../files/path-info.ts";
import { isHarmlessSample } from "../files/sensitive.ts";

export interface PathMask {
  target: string;
  /** A directory's mask has no content. */
  content?: Buffer;
  /** The mask has mode 000, so opening it fails. If it were merely empty, git would commit that as a change. */
  locked?: boolean;
  /** The `qi` flag with which the user can reveal the file. */
  flag?: string;
  /** The mask's content is the real file's, with its credentials removed. */
  stripped?: boolean;
}

export const WITHHELD_MARK: string = maskOf("withheld");
const KEY_FILE = /\.(pem|key|p12|pfx|jks|keystore)$/i;

/** Decides on the masks for one segment of a Run. */
export class PathMasks {
  readonly #home: string;
  readonly #scope: Scope;
  /**
   * Each target's version in git's index. "same" means that the file stays unmasked, so that commands can change it: it
   * equals the staged version, or the Run created it.
   */
  readonly #staged = new Map<string, StagedVersion | undefined>();
  /**
   * The sensitive files that stay unmasked, by source. `stamp` is the file's inode, ctime and size after the last
   * command. If that changes, the user has edited the file, and it is masked again.
   */
  readonly #unmasked = new Map<string, { target: string; stamp: string }>();
  /** The sensitive targets that an earlier layout has already seen. */
  readonly #seenTargets = new Set<string>();
  /** When the last command that could write ran, and its command line. */
  #lastWriter: { startMs: number; endMs: number; line: string } | undefined;

  constructor(home: string, scope: Scope) {
    this.#home = home;
    this.#scope = scope;
  }

  /**
   * Returns the masks for two lists of targets. The `withheld` ones may hold secrets, and get a readable placeholder or
   * their staged version. The `locked` ones cannot be opened at all.
   */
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
      if (!this.#seenTargets.has(target) && this.#wasMadeByLastCommand(sourceOf(target))) {
        this.leaveUnmasked(sourceOf(target));
      }
      this.#seenTargets.add(target);
    }
    const secretFiles = secrets.filter((target) => !isDirectory(target));
    const repositories = await this.#groupByRepository(secretFiles, sourceOf);
    const secretMasks = secrets.flatMap((target): PathMask[] => {
      const staged = this.#staged.get(target);
      if (staged === "same") return [];
      const flag = revealFlag(target, origin);
      // git may track the file, in which case a readable placeholder could be committed in its place.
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

  /**
   * Attributes any changes to the unmasked files to the command that just ended. Pass `line` only if it could write.
   */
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

  /** Resolves symlinks in the targets. A mount follows them, so it is the destination that has to be masked. */
  #followLinks(targets: readonly string[], sourceOf: SourceLocator): string[] {
    const { workspace, origin } = this.#scope;
    const destinations = targets.flatMap((target) => tryRealpath(sourceOf(target)) ?? []);
    return [...new Set(destinations.map((path) => (path === this.#home ? path : rebasePath(path, workspace, origin))))];
  }

  /**
   * Guesses from its timestamps whether the last command created a file. The user might have created it at the same
   * time, so the command line must also name it. Key files are exempt, since builds and tests generate them.
   */
  #wasMadeByLastCommand(source: string): boolean {
    const writer = this.#lastWriter;
    const stats = tryLstat(source);
    if (!writer || !stats || !isWithin(this.#scope.workspace, source)) return false;
    const wasCreatedDuringCommand =
      stats.birthtimeMs >= writer.startMs - FILE_CLOCK_TICK_MS && stats.ctimeMs <= writer.endMs + 1;
    return wasCreatedDuringCommand && (KEY_FILE.test(source) || writer.line.includes(basename(source)));
  }

  /** A link needs no mask if it leads to a sample file, a device or a directory of the project. */
  #isHarmlessLink(source: string): boolean {
    const destination = tryLstat(source)?.isSymbolicLink() && tryRealpath(source);
    if (!destination) return false;
    const stats = tryLstat(destination);
    return stats?.isDirectory()
      ? isWithin(this.#scope.workspace, destination)
      : !stats?.isFile() || isHarmlessSample(destination);
  }

  /** Groups files by repository, and caches the staged version of each file that has not been looked up yet. */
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
        const found = versions.get(relative(repository.top, file));
        // A committed file is shown because its secrets are masked, and those of so large a file are not collected.
        const size = Buffer.isBuffer(found) ? found.length : (tryLstat(sourceOf(file))?.size ?? 0);
        const version = found && size > MAX_LARGE_SECRET_FILE_BYTES ? "unknown" : found;
        this.#staged.set(file, version);
        if (version === "same") this.leaveUnmasked(sourceOf(file));
      }
    }
    return [...groups.values()];
  }

  /**
   * Overrides .git/info/exclude to ignore the untracked masked files, or `git add -A` would commit their placeholders.
   */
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

/**
 * Returns a mask with the credentials removed for each settings file that has any, so its other settings still apply.
 */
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

/**
 * The text is a comment in most formats, so a program that loads the file still runs. `maskHints` matches its ending.
 */
function placeholderText(flag: string): Buffer {
  return Buffer.from(
    `# ${WITHHELD_MARK} This file may hold secrets. Only the user can grant its content, with ${flag}\n`,
  );
}

/**
 * Lists the host's open Unix sockets that the sandbox shows. Each needs a mask, since a read-only mount allows
 * connecting.
 */
export function listHostSockets({ container }: Policy, shown: (path: string) => boolean): string[] {
  const table = platform.hasProcFiles ? readFileSync("/proc/net/unix", "utf8") : "";
  // The Docker engine's socket is added, since the table omits it if the engine is in another network namespace.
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
