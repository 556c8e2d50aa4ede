// The store holds each package under its digest. A package appears by a single rename, and a lock names it only
// afterwards.

import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { join } from "node:path";
import { syncDirectory, writeDurably } from "../../../proto/sys/disk.ts";
import { messageOf, Refusal, rethrowIfBug } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { tryLock } from "../../../proto/sys/sqlite.ts";
import { READERS } from "../extensions/read.ts";
import { readText } from "../file.ts";
import { type Lock, readLock, type Source, serializeLock, storePath, userLockPath } from "./lock.ts";
import { listManifestResources, MANIFEST, type Manifest, parseManifest } from "./manifest.ts";
import { type FetchOptions, fetchPackage, type PackageRequest } from "./sources.ts";
import { readDirectoryTree } from "./tree.ts";

const LOCK_WAIT_MS = 60_000;

export interface StagedPackage {
  manifest: Manifest;
  source: Source;
  directory: string;
}

/** Only one process at a time has the store open. */
export class PackageStore {
  readonly #home: string;
  readonly #staging: string;
  /** This directory has a link to each lock file that has used the store. */
  readonly #lockLinks: string;
  readonly #unlock: () => void;

  constructor(home: string) {
    this.#home = home;
    this.#staging = join(home, "packages/staging");
    this.#lockLinks = join(home, "packages/users");
    for (const directory of [storePath(home), this.#lockLinks]) mkdirSync(directory, { recursive: true, mode: 0o700 });
    const unlock = tryLock(join(home, "packages/store.lock"), LOCK_WAIT_MS);
    if (!unlock) throw new Refusal("Another qi is installing a package. Try again when it has ended.");
    this.#unlock = unlock;
  }

  /** Fetches a package and checks it, without changing the store. */
  async stage(wanted: PackageRequest, options: Omit<FetchOptions, "staging">): Promise<StagedPackage> {
    mkdirSync(this.#staging, { recursive: true, mode: 0o700 });
    const staging = mkdtempSync(`${this.#staging}/`);
    const { tree, resolved, integrity } = await fetchPackage(wanted, { ...options, staging });
    if (!tree.files.has(MANIFEST))
      throw new Refusal(`${resolved} has no ${MANIFEST} at its top, so it is not a package for Qi.`);
    const directory = join(staging, "tree");
    try {
      tree.writeTo(directory);
      const manifest = parseManifest(readText(join(directory, MANIFEST)), MANIFEST);
      for (const resource of listManifestResources(directory, manifest, "user")) READERS[resource.kind](resource);
      return { manifest, directory, source: { ...wanted, resolved, integrity, digest: tree.digest } };
    } catch (error) {
      rethrowIfBug(error);
      throw new Refusal(`${resolved} was not installed. ${messageOf(error).replaceAll(`${directory}/`, "")}`);
    }
  }

  /** Tells whether the package is in the store, with every byte as it should be. */
  holds(digest: string): boolean {
    try {
      return readDirectoryTree(storePath(this.#home, digest)).digest === digest;
    } catch (error) {
      rethrowIfBug(error);
      return false;
    }
  }

  /** Moves the staged packages into the store. Then it writes `next`, if given, as the lock at `path`. */
  commit(path: string, staged: readonly StagedPackage[], next?: Lock): void {
    const link = join(this.#lockLinks, sha256(path).slice(0, 32));
    rmSync(link, { force: true });
    symlinkSync(path, link);
    for (const { directory, source } of staged.filter(({ source }) => !this.holds(source.digest))) {
      this.#discard(source.digest);
      renameSync(directory, storePath(this.#home, source.digest));
    }
    syncDirectory(storePath(this.#home));
    if (next) writeDurably(path, Buffer.from(serializeLock(next)));
  }

  /**
   * Removes the packages that no lock names. If a lock cannot be read it removes none, since that lock may name any.
   */
  sweep(): void {
    let named: string[];
    try {
      const linked = readdirSync(this.#lockLinks).map((name) => readlinkSync(join(this.#lockLinks, name)));
      const locks = [userLockPath(this.#home), ...linked].map(readLock);
      named = locks.flatMap(({ packages }) => Object.values(packages).map(({ source }) => source.digest));
    } catch (error) {
      rethrowIfBug(error);
      return;
    }
    for (const digest of readdirSync(storePath(this.#home))) if (!named.includes(digest)) this.#discard(digest);
  }

  /** Unlocks the store and removes the staged files, including those that a killed install has left. */
  close(): void {
    rmSync(this.#staging, { recursive: true, force: true });
    this.#unlock();
  }

  /** Removes a package by a rename, so that the store never holds half of one. */
  #discard(digest: string): void {
    if (!existsSync(storePath(this.#home, digest))) return;
    mkdirSync(this.#staging, { recursive: true, mode: 0o700 });
    renameSync(storePath(this.#home, digest), join(mkdtempSync(`${this.#staging}/`), "old"));
  }
}
