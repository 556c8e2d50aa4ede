// Reads a directory tree by encoded paths (see encoded-paths.ts), without following symlinks.

import { type BigIntStats, chmodSync, lstatSync, openSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { codeOf } from "../../../proto/sys/errors.ts";
import { foldCase, READ_FLAGS, resolveTrusted, withPinnedFile, withPinnedParentAsBytes } from "../pinned-paths.ts";
import { readAttributes } from "./attributes.ts";
import { ancestorsOf, childOf, decodePath, encodePath, parentOf } from "./encoded-paths.ts";
import type { Entry } from "./entry.ts";

const NOT_FOUND_CODES = ["ENOTDIR", "ENAMETOOLONG", "ELOOP"];
const MAX_PATH_BYTES = 4096;

export class FileTree {
  /**
   * Maps directories to the places where their content really is, as for a worktree's `node_modules`, which is an
   * overlay on the user's own that is mounted elsewhere.
   */
  readonly redirects: Map<string, string> = new Map();
  readonly #root: string;
  readonly #directories = new Map<string, boolean>();
  readonly #listings = new Map<string, string[]>();
  #ignoresCase: boolean | undefined;

  constructor(root: string) {
    this.#root = encodePath(resolveTrusted(root));
  }

  /** Clears the cached directory information. Call it before looking at files that may have changed. */
  refresh(): void {
    if (this.#directories.size > 0) this.#directories.clear();
    if (this.#listings.size > 0) this.#listings.clear();
  }

  /** Returns the absolute path. Whatever reads or changes a file there should go through `pinParent` or `pinFile`. */
  locate(path: string): Buffer {
    for (const [directory, real] of this.redirects) {
      if (path.startsWith(`${directory}/`) || path === directory) {
        return Buffer.from(real + path.slice(directory.length), "latin1");
      }
    }
    return Buffer.from(`${this.#root}/${path}`, "latin1");
  }

  /** See `withPinnedParentAsBytes`. */
  pinParent<T>(path: string, use: (pinned: Buffer) => T): T {
    return withPinnedParentAsBytes(this.locate(path), use);
  }

  /** See `withPinnedFile`. */
  pinFile<T>(path: string, use: (pinned: Buffer) => T): T {
    return withPinnedFile(this.locate(path), use);
  }

  /** Throws if the absolute path exceeds PATH_MAX. A command can still create such a file through relative paths. */
  checkLength(path: string): void {
    if (this.#root.length + 1 + path.length < MAX_PATH_BYTES) return;
    throw Object.assign(new Error("its path is too long. Use a shorter one"), { code: "ENAMETOOLONG" });
  }

  /**
   * Returns undefined if the path does not exist, has a symlink among its parents, or differs in case from the file.
   */
  stat(path: string): BigIntStats | undefined {
    if (!this.isDirectory(parentOf(path))) return undefined;
    const stats = this.lstat(path);
    return stats && this.canonicalCase(path) === path ? stats : undefined;
  }

  /** Works like `stat` without its checks, for a path that is known to have no link in it. */
  lstat(path: string): BigIntStats | undefined {
    try {
      return this.withAccess(parentOf(path), () =>
        lstatSync(this.locate(path), { bigint: true, throwIfNoEntry: false }),
      );
    } catch (error) {
      if (NOT_FOUND_CODES.includes(codeOf(error) ?? "")) return undefined;
      throw error;
    }
  }

  entryAt(path: string): Entry | undefined {
    const stats = this.stat(path);
    return stats && this.describe(path, stats);
  }

  describe(path: string, stats: BigIntStats): Entry {
    const entry: Entry = {
      mode: Number(stats.mode),
      size: stats.isFile() ? Number(stats.size) : 0,
      mtime: Number(stats.mtimeNs / 1000n),
      inode: Number(stats.ino),
      uid: Number(stats.uid),
      gid: Number(stats.gid),
    };
    if (stats.isSymbolicLink()) {
      entry.target = this.withAccess(parentOf(path), () => readlinkSync(this.locate(path), "latin1"));
    }
    const attributes = readAttributes(this.locate(path));
    if (attributes) entry.attributes = attributes;
    return entry;
  }

  isDirectory(path: string): boolean {
    if (path === "." || path === "..") return true;
    const known = this.#directories.get(path) ?? this.stat(path)?.isDirectory() ?? false;
    this.#directories.set(path, known);
    return known;
  }

  /** Lists the names in a directory. Returns none if it is missing or access is denied. */
  list(directory: string): string[] {
    try {
      return this.withAccess(directory, () => readdirSync(this.locate(directory), "latin1"));
    } catch (error) {
      if (["ENOENT", "EACCES", ...NOT_FOUND_CODES].includes(codeOf(error) ?? "")) return [];
      throw error;
    }
  }

  /**
   * Yields everything below a directory, parents first. It does not go into directories for which `enters` is false.
   */
  *walk(directory: string, enters: (path: string) => boolean = () => true): Generator<[string, BigIntStats]> {
    const directories = [directory];
    for (const parent of directories) {
      for (const name of this.list(parent)) {
        const path = childOf(parent, name);
        const stats = this.lstat(path);
        if (!stats) continue;
        yield [path, stats];
        if (stats.isDirectory() && enters(path)) directories.push(path);
      }
    }
  }

  /** Opens a file for reading. The caller closes it. */
  open(path: string): number {
    return this.withAccess(path, () => this.pinParent(path, (pinned) => openSync(pinned, READ_FLAGS)));
  }

  /** On a case-insensitive file system, returns the path as it is spelled on disk. */
  canonicalCase(path: string): string {
    if (path === "." || path === ".." || !this.#isCaseIgnored()) return path;
    const directory = this.canonicalCase(parentOf(path));
    const name = path.slice(path.lastIndexOf("/") + 1);
    const names = this.#listings.get(directory) ?? this.list(directory);
    this.#listings.set(directory, names);
    const listed = names.includes(name)
      ? name
      : names.find((each) => foldCase(decodePath(each)) === foldCase(decodePath(name)));
    return childOf(directory, listed ?? name);
  }

  /** Runs `use`. On EACCES, it temporarily gives the owner access to `path` and its parents, and retries. */
  withAccess<T>(path: string, use: () => T): T {
    try {
      return use();
    } catch (error) {
      if (codeOf(error) !== "EACCES") throw error;
    }
    const opened: { place: Buffer; mode: number }[] = [];
    try {
      for (const place of [".", ...ancestorsOf(path), path].map((each) => this.locate(each))) {
        const stats = lstatSync(place, { throwIfNoEntry: false });
        const rights = missingOwnerPermissions(stats);
        if (!stats || !rights) continue;
        withPinnedFile(place, (pinned) => chmodSync(pinned, stats.mode | rights));
        opened.unshift({ place, mode: stats.mode });
      }
      return use();
    } finally {
      for (const { place, mode } of opened) withPinnedFile(place, (pinned) => chmodSync(pinned, mode));
    }
  }

  /** Probes for a case-insensitive file system. An empty workspace has no name to probe with, so that is not cached. */
  #isCaseIgnored(): boolean {
    if (this.#ignoresCase !== undefined) return this.#ignoresCase;
    const names = this.list(".");
    const sample = names.find((name) => /[a-z]/i.test(name));
    if (!sample) return false;
    const swapped = sample.replace(/[a-z]/gi, (letter) => (letter < "a" ? letter.toLowerCase() : letter.toUpperCase()));
    this.#ignoresCase = !names.includes(swapped) && this.lstat(swapped) !== undefined;
    return this.#ignoresCase;
  }
}

/** Returns the stats as one text, which changes whenever a file is written or replaced, or its mode is changed. */
export function changeTokenOf(stats: BigIntStats | undefined): string {
  if (!stats) return "";
  return stats.isDirectory() ? `${stats.mode}` : `${stats.ino} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}`;
}

function missingOwnerPermissions(stats: Stats | undefined): number {
  if (!stats || stats.isSymbolicLink() || stats.uid !== process.getuid?.()) return 0;
  return (stats.isDirectory() ? 0o700 : 0o600) & ~stats.mode;
}
