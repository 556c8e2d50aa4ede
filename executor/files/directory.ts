// One directory's entries as they were last read. While it has a watch, it is looked at again only after a
// notification. Without one, it is looked at each time, and read again if its time has moved.
import { readdirSync, type Stats, statSync } from "node:fs";
import { codeOf } from "../../proto/sys/errors.ts";
import { isShut, look } from "./places.ts";
import type { Change, Holder, Watches } from "./watches.ts";

/** A directory's entries by name. It is the same object until the directory is read again. */
export interface Listing {
  /** A sandbox cannot list it, so it is not read. */
  shut: boolean;
  directories: string[];
  files: string[];
  /** Links, sockets and the like. */
  others: string[];
}

/** What all directories share. */
export interface Registry {
  watches: Watches;
  byPath: Map<string, Directory>;
}

/** `stats` is absent once the file may have changed. */
interface WatchedFile extends Holder {
  stats?: Stats;
}

const EMPTY: Listing = { shut: false, directories: [], files: [], others: [] };
const SHUT: Listing = { ...EMPTY, shut: true };
const UNREACHABLE = ["ENOENT", "ENOTDIR", "EACCES", "ENAMETOOLONG", "ELOOP"];
/** A directory that changed this recently may change again without its time moving. */
const SETTLE_MS = 50;
const USER: number | undefined = process.getuid?.();

export class Directory implements Holder {
  readonly path: string;
  watch: number | undefined;
  /** It grows with each notification for this directory or for one below it. */
  revision = 0;
  /** Absent until a search has come here from above. */
  parent: Directory | undefined;
  readonly #registry: Registry;
  #listing = EMPTY;
  /** Those that a search has entered, by name. */
  #children: Map<string, Directory> | undefined;
  #files: Map<string, WatchedFile> | undefined;
  #device = 0;
  #inode = 0;
  /** NaN if the directory has to be read again whatever its time. */
  #changedMs = Number.NaN;
  #isNotified = false;
  #childrenMayDiffer = false;
  #isWatchable = true;

  constructor(path: string, registry: Registry) {
    this.path = path;
    this.#registry = registry;
    registry.byPath.set(path, this);
  }

  /** Whether its listing holds with no look at the disk, provided that its path still leads to it. */
  get isCurrent(): boolean {
    return this.watch !== undefined && !this.#isNotified;
  }

  notify(change: Change): void {
    this.#isNotified = true;
    if (change !== "unknown") this.#changedMs = Number.NaN;
    if (change === "subdirectories") this.#childrenMayDiffer = true;
    for (let each: Directory | undefined = this; each; each = each.parent) each.revision += 1;
  }

  /** Call it on the parent first, since that tells its children when their paths may lead elsewhere. */
  list(): Listing {
    return this.isCurrent ? this.#listing : this.check();
  }

  /** Like `list`, but it always looks at the disk. The top of a tree needs that, since nothing above it is watched. */
  check(): Listing {
    const { watches } = this.#registry;
    const earlierWatch = this.watch;
    // The watch comes first, so that no change falls between it and the reading.
    if (this.#isWatchable) watches.renew(this, this.path, "directory");
    if (this.watch === undefined || this.watch !== earlierWatch) this.#childrenMayDiffer = true;
    this.#isNotified = true;
    const earlier = this.#listing;
    try {
      this.#readIfChanged();
    } catch (error) {
      this.notify("subdirectories");
      if (!UNREACHABLE.includes(codeOf(error) ?? "")) throw error;
      this.#listing = isShut(this.path) ? SHUT : EMPTY;
      watches.release(this);
    }
    if (this.#listing !== earlier) this.#updateEntries();
    if (this.#listing !== earlier || this.watch !== earlierWatch) this.notify("unknown");
    this.#isNotified = false;
    this.#childrenMayDiffer = false;
    return this.#listing;
  }

  child(name: string): Directory {
    const known = this.#children?.get(name);
    if (known) return known;
    const path = pathIn(this.path, name);
    const child = this.#registry.byPath.get(path) ?? new Directory(path, this.#registry);
    // It may have been the top of another tree, and have been replaced since.
    child.notify("unknown");
    child.parent = this;
    this.#children ??= new Map();
    this.#children.set(name, child);
    return child;
  }

  /** Like `look`, with no call to the system while the file's own watch is quiet. The directory must be current. */
  lookAtFile(path: string): Stats | undefined {
    this.#files ??= new Map();
    const file = this.#files.get(path) ?? makeWatchedFile();
    if (file.stats) return file.stats;
    this.#files.set(path, file);
    this.#registry.watches.renew(file, path, "file");
    const stats = look(path);
    if (file.watch !== undefined && stats?.dev === this.#device) file.stats = stats;
    return stats;
  }

  /** Gives back its watches. A later search gets a new Directory for its path. */
  forget(): void {
    this.notify("unknown");
    this.#registry.watches.release(this);
    this.#registry.byPath.delete(this.path);
    this.#releaseFiles();
    if (this.parent) this.parent.#children?.delete(this.path.slice(this.path.lastIndexOf("/") + 1));
    for (const child of this.#children?.values() ?? []) child.parent = undefined;
  }

  #forgetTree(): void {
    for (const child of this.#children?.values() ?? []) child.#forgetTree();
    this.forget();
  }

  #readIfChanged(): void {
    const { watches } = this.#registry;
    const stats = statSync(this.path);
    this.#isWatchable = watches.isReliable(this.path, stats.dev);
    if (!this.#isWatchable) watches.release(this);
    const isReplaced = stats.ino !== this.#inode || stats.dev !== this.#device;
    if (isReplaced) this.#childrenMayDiffer = true;
    else if (stats.ctimeMs === this.#changedMs) return;
    const isSettled = Date.now() - stats.ctimeMs > SETTLE_MS;
    // On a local file system, the mode alone says what the owner may do.
    const isOpenToOwner = this.#isWatchable && stats.uid === USER && (stats.mode & 0o500) === 0o500;
    this.#listing = !isOpenToOwner && isShut(this.path) ? SHUT : readListing(this.path);
    this.#device = stats.dev;
    this.#inode = stats.ino;
    this.#changedMs = isSettled ? stats.ctimeMs : Number.NaN;
  }

  /** Brings what is known of its entries into line with a new listing. */
  #updateEntries(): void {
    this.#releaseFiles();
    if (!this.#children) return;
    const present = new Set(this.#listing.directories);
    for (const [name, child] of this.#children) {
      if (!present.has(name)) child.#forgetTree();
      else if (this.#childrenMayDiffer) child.notify("unknown");
    }
  }

  #releaseFiles(): void {
    for (const file of this.#files?.values() ?? []) this.#registry.watches.release(file);
    this.#files = undefined;
  }
}

export function pathIn(directory: string, name: string): string {
  return directory === "/" ? `/${name}` : `${directory}/${name}`;
}

function readListing(path: string): Listing {
  const listing: Listing = { shut: false, directories: [], files: [], others: [] };
  for (const entry of readdirSync(path, { withFileTypes: true })) {
    if (entry.isFile()) listing.files.push(entry.name);
    else if (entry.isDirectory()) listing.directories.push(entry.name);
    else listing.others.push(entry.name);
  }
  return listing;
}

function makeWatchedFile(): WatchedFile {
  const file: WatchedFile = {
    watch: undefined,
    notify(): void {
      file.stats = undefined;
    },
  };
  return file;
}
