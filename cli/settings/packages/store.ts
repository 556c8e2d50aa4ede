// The store holds each package under its digest. One appears by a single rename, and a lock names it only afterwards.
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
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { tryLock } from "../../../proto/sys/sqlite.ts";
import { READERS } from "../extensions/read.ts";
import { readText } from "../file.ts";
import { type Lock, lockText, readLock, type Source, storePath, userLock } from "./lock.ts";
import { MANIFEST, type Manifest, parseManifest, resourcesIn } from "./manifest.ts";
import { type FetchOptions, fetchPackage, type PackageRequest } from "./sources.ts";
import { fromDirectory } from "./tree.ts";

const LOCK_WAIT_MS = 60_000;

export interface StagedPackage {
  manifest: Manifest;
  source: Source;
  directory: string;
}

/** One process at a time has it open. */
export class PackageStore {
  readonly #home: string;
  readonly #staging: string;
  /** A link to each lock that has used it. */
  readonly #users: string;
  readonly #unlock: () => void;

  constructor(home: string) {
    this.#home = home;
    this.#staging = join(home, "packages/staging");
    this.#users = join(home, "packages/users");
    for (const directory of [storePath(home), this.#users]) mkdirSync(directory, { recursive: true, mode: 0o700 });
    const unlock = tryLock(join(home, "packages/store.lock"), LOCK_WAIT_MS);
    if (!unlock) throw new Refusal("Another qi is installing a package. Try again when it has ended.");
    this.#unlock = unlock;
  }

  /** Fetches it and checks it. The store is as it was. */
  async stage(wanted: PackageRequest, fetching: Omit<FetchOptions, "staging">): Promise<StagedPackage> {
    mkdirSync(this.#staging, { recursive: true, mode: 0o700 });
    const staging = mkdtempSync(`${this.#staging}/`);
    const { tree, resolved, integrity } = await fetchPackage(wanted, { ...fetching, staging });
    if (!tree.files.has(MANIFEST))
      throw new Refusal(`${resolved} has no ${MANIFEST} at its top, so it is not a package for Qi.`);
    const directory = join(staging, "tree");
    try {
      tree.writeTo(directory);
      const manifest = parseManifest(readText(join(directory, MANIFEST)), MANIFEST);
      for (const resource of resourcesIn(directory, manifest, "user")) READERS[resource.kind](resource);
      return { manifest, directory, source: { ...wanted, resolved, integrity, digest: tree.digest } };
    } catch (error) {
      throw new Refusal(`${resolved} was not installed. ${messageOf(error).replaceAll(`${directory}/`, "")}`);
    }
  }

  /** It is there, with every byte as it should be. */
  holds(digest: string): boolean {
    try {
      return fromDirectory(storePath(this.#home, digest)).digest === digest;
    } catch {
      return false;
    }
  }

  /** Publishes what was staged for the lock at `path`, and then writes that, if there is a new one. */
  commit(path: string, staged: readonly StagedPackage[], next?: Lock): void {
    const link = join(this.#users, sha256(path).slice(0, 32));
    rmSync(link, { force: true });
    symlinkSync(path, link);
    for (const { directory, source } of staged.filter(({ source }) => !this.holds(source.digest))) {
      this.#discard(source.digest);
      renameSync(directory, storePath(this.#home, source.digest));
    }
    syncDirectory(storePath(this.#home));
    if (next) writeDurably(path, Buffer.from(lockText(next)));
  }

  /** Removes what no lock names. A lock that cannot be read may name anything. */
  sweep(): void {
    let named: string[];
    try {
      const linked = readdirSync(this.#users).map((name) => readlinkSync(join(this.#users, name)));
      const locks = [userLock(this.#home), ...linked].map(readLock);
      named = locks.flatMap(({ packages }) => Object.values(packages).map(({ source }) => source.digest));
    } catch {
      return;
    }
    for (const digest of readdirSync(storePath(this.#home))) if (!named.includes(digest)) this.#discard(digest);
  }

  /** With whatever an install that was killed has left. */
  close(): void {
    rmSync(this.#staging, { recursive: true, force: true });
    this.#unlock();
  }

  /** By a rename, so that half a package is never there. */
  #discard(digest: string): void {
    if (!existsSync(storePath(this.#home, digest))) return;
    mkdirSync(this.#staging, { recursive: true, mode: 0o700 });
    renameSync(storePath(this.#home, digest), join(mkdtempSync(`${this.#staging}/`), "old"));
  }
}
