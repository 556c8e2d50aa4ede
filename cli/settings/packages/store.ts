// The content-addressed store of extension packages. A package is moved in by one atomic rename before any lock file
// refers to it, so a crash never leaves a partial install.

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
import { readText } from "../../../proto/sys/settings-file.ts";
import { tryLock } from "../../../proto/sys/sqlite.ts";
import { READERS } from "../extensions/read.ts";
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

/** The constructor takes an exclusive lock on the store, and `close` releases it. */
export class PackageStore {
  readonly #home: string;
  readonly #staging: string;
  /** This directory has a symlink to each package lock file that has used the store. They are the roots for `sweep`. */
  readonly #lockFileLinks: string;
  readonly #unlock: () => void;

  constructor(home: string) {
    this.#home = home;
    this.#staging = join(home, "packages/staging");
    this.#lockFileLinks = join(home, "packages/users");
    for (const directory of [storePath(home), this.#lockFileLinks])
      mkdirSync(directory, { recursive: true, mode: 0o700 });
    const unlock = tryLock(join(home, "packages/store.lock"), LOCK_WAIT_MS);
    if (!unlock) throw new Refusal("Another qi is installing a package. Try again when it has ended.");
    this.#unlock = unlock;
  }

  /** Fetches a package into the staging directory and validates it, without changing the store. */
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
      // Each resource is parsed only to validate it.
      for (const resource of listManifestResources(directory, manifest, "user")) {
        // A warning does not stop an installation, and is given when the package is used.
        READERS[resource.kind](resource, () => {});
      }
      return { manifest, directory, source: { ...wanted, resolved, integrity, digest: tree.digest } };
    } catch (error) {
      rethrowIfBug(error);
      throw new Refusal(`${resolved} was not installed. ${messageOf(error).replaceAll(`${directory}/`, "")}`);
    }
  }

  /** True if the package is in the store, and its content still matches its digest. */
  holds(digest: string): boolean {
    try {
      return readDirectoryTree(storePath(this.#home, digest)).digest === digest;
    } catch (error) {
      rethrowIfBug(error);
      return false;
    }
  }

  /** Moves the staged packages into the store, and then writes `newLock`, if given, to `lockPath`. */
  commit(lockPath: string, staged: readonly StagedPackage[], newLock?: Lock): void {
    const link = join(this.#lockFileLinks, sha256(lockPath).slice(0, 32));
    rmSync(link, { force: true });
    symlinkSync(lockPath, link);
    for (const { directory, source } of staged.filter(({ source }) => !this.holds(source.digest))) {
      this.#discard(source.digest);
      renameSync(directory, storePath(this.#home, source.digest));
    }
    syncDirectory(storePath(this.#home));
    if (newLock) writeDurably(lockPath, Buffer.from(serializeLock(newLock)));
  }

  /**
   * Removes the packages that no lock file refers to. If a lock file is unreadable it removes nothing, since that file
   * might refer to any of them.
   */
  sweep(): void {
    let referenced: string[];
    try {
      const linked = readdirSync(this.#lockFileLinks).map((name) => readlinkSync(join(this.#lockFileLinks, name)));
      const locks = [userLockPath(this.#home), ...linked].map(readLock);
      referenced = locks.flatMap(({ packages }) => Object.values(packages).map(({ source }) => source.digest));
    } catch (error) {
      rethrowIfBug(error);
      return;
    }
    for (const digest of readdirSync(storePath(this.#home))) if (!referenced.includes(digest)) this.#discard(digest);
  }

  /** Unlocks the store and removes the staged files, including those that a killed install has left. */
  close(): void {
    rmSync(this.#staging, { recursive: true, force: true });
    this.#unlock();
  }

  /** Moves a package out atomically, so that the store never has a partial one. `close` deletes the files. */
  #discard(digest: string): void {
    if (!existsSync(storePath(this.#home, digest))) return;
    mkdirSync(this.#staging, { recursive: true, mode: 0o700 });
    renameSync(storePath(this.#home, digest), join(mkdtempSync(`${this.#staging}/`), "old"));
  }
}
