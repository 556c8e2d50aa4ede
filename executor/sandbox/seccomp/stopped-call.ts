// Decodes a suspended syscall: what it would do, and to which paths, resolved as the calling process would resolve
// them.
import { type BigIntStats, constants, lstatSync, readlinkSync, statSync } from "node:fs";
import { posix } from "node:path";
import { codeOf } from "../../../proto/sys/errors.ts";
import { WRITE_FLAGS } from "./filter.ts";
import {
  AT_CWD,
  integerArgument,
  isNullArgument,
  type LinuxCalls,
  MAX_PATH_BYTES,
  type Notification,
  OPEN_HOW_BYTES,
} from "./linux-calls.ts";
import type { PathArguments, Syscall } from "./syscalls.ts";

/** What a syscall is about to do. Paths are absolute sandbox paths, with symlinks resolved, decoded as latin1. */
export type CallIntent = ChangeIntent | { access: "read"; resolvePath(): string | undefined; flags: number };

export type ChangeIntent =
  // If the file exists, an `open` with these flags only reads it.
  | { access: "create"; path: string | undefined; readFlags: number | undefined }
  | { access: "create" | "write" | "metadata" | "times" | "remove"; path: string | undefined }
  | { access: "move" | "exchange" | "link"; path: string | undefined; to: string | undefined };

export const AT_NO_FOLLOW = 0x100;
const AT_FOLLOW = 0x400;
const RENAME_EXCHANGE = 2;
const RESOLVE_IN_ROOT = 0x10;
export const AF_UNIX = 1;
export const MAX_SOCKET_ADDRESS_BYTES = 110;
const MAX_LINKS = 40;
/** Most paths fit in this many bytes, and a short read is faster. */
const SHORT_PATH_BYTES = 512;

/** Linux appends this to the target of a /proc/PID/fd link if the open file has been unlinked. */
const DELETED_SUFFIX = " (deleted)";
/** Matches such a link, in this process's /proc or in the sandbox's. */
const DESCRIPTOR_LINK = /^\/proc\/\d+(\/root(\/run\/qi)?\/proc\/\d+)?(\/task\/\d+)?\/fd\/\d+$/;

export class StoppedCall {
  /**
   * `read` sets this if the syscall reaches a file through a descriptor, and the name by which the file was opened has
   * since been unlinked. The file may still have other hard links.
   */
  unlinkedFile: BigIntStats | undefined;
  readonly #linux: LinuxCalls;
  readonly #notification: Notification;
  readonly #procDirectory: string;

  constructor(linux: LinuxCalls, notification: Notification) {
    this.#linux = linux;
    this.#notification = notification;
    this.#procDirectory = `/proc/${notification.pid}`;
  }

  /** Returns undefined for a syscall that is about no file. Throws if the process's memory cannot be read. */
  read({ does, path, to = {}, flags: position, actsOnSymlink }: Syscall): CallIntent | undefined {
    const flags = position === undefined ? 0 : integerArgument(this.#notification, position);
    switch (does) {
      case "open":
        return this.#readOpen(path, flags);
      case "open-how": {
        // The third argument of `openat2` points to `struct open_how`, which has three 64-bit fields: flags, mode and
        // resolve.
        const how = this.#linux.readMemory(this.#notification, 2, OPEN_HOW_BYTES);
        return this.#readOpen(path, how.readUInt32LE(0), (how.readUInt32LE(16) & RESOLVE_IN_ROOT) !== 0);
      }
      case "truncate":
        return { access: "write", path: this.resolve(path, true) };
      case "create":
      case "remove":
        return { access: does, path: this.resolve(path, false) };
      case "metadata":
      case "times":
        return { access: does, path: this.resolve(path, !actsOnSymlink && !(flags & AT_NO_FOLLOW)) };
      case "move": {
        const access = flags & RENAME_EXCHANGE ? "exchange" : "move";
        return { access, path: this.resolve(path, false), to: this.resolve(to, false) };
      }
      case "link":
        return { access: does, path: this.resolve(path, (flags & AT_FOLLOW) !== 0), to: this.resolve(to, false) };
      case "bind":
        return this.#readBind();
    }
  }

  /** Resolves a path as the process would, from its working directory. */
  resolveText(text: string): string | undefined {
    return this.#follow(text, AT_CWD, true, false);
  }

  #readOpen(path: PathArguments, flags: number, isInRoot = false): CallIntent {
    const isExclusive = Boolean(flags & constants.O_CREAT && flags & constants.O_EXCL);
    const resolvePath = (): string | undefined =>
      this.resolve(path, !isExclusive && !(flags & constants.O_NOFOLLOW), isInRoot);
    if (!(flags & WRITE_FLAGS)) return { access: "read", resolvePath, flags };
    if (!isExclusive && (flags & WRITE_FLAGS) !== constants.O_CREAT) return { access: "write", path: resolvePath() };
    return { access: "create", path: resolvePath(), readFlags: isExclusive ? undefined : flags };
  }

  /** `bind` creates a file only for a Unix socket with a path. */
  #readBind(): CallIntent | undefined {
    const length = Math.min(integerArgument(this.#notification, 2), MAX_SOCKET_ADDRESS_BYTES);
    if (length <= 2) return undefined;
    const address = this.#linux.readMemory(this.#notification, 1, length);
    const [name] = address.toString("latin1", 2).split("\0");
    if (address.readUInt16LE(0) !== AF_UNIX || !name) return undefined;
    return { access: "create", path: this.#follow(name, AT_CWD, false, false) };
  }

  resolve({ directory, name }: PathArguments, follows: boolean, isInRoot = false): string | undefined {
    const descriptor = directory === undefined ? AT_CWD : integerArgument(this.#notification, directory);
    const text = name === undefined || isNullArgument(this.#notification, name) ? "" : this.#readText(name);
    return text ? this.#follow(text, descriptor, follows, isInRoot) : this.#pathOf(descriptor);
  }

  #readText(argument: number): string {
    let bytes = this.#linux.readMemory(this.#notification, argument, SHORT_PATH_BYTES);
    if (!bytes.includes(0)) bytes = this.#linux.readMemory(this.#notification, argument, MAX_PATH_BYTES);
    return bytes.toString("latin1", 0, bytes.includes(0) ? bytes.indexOf(0) : bytes.length);
  }

  /** Returns undefined for a descriptor that is closed or has no path, such as a pipe's. */
  #pathOf(descriptor: number): string | undefined {
    try {
      const path = this.#readLink(`${this.#procDirectory}/${descriptor === AT_CWD ? "cwd" : `fd/${descriptor}`}`);
      return path.startsWith("/") ? path : undefined;
    } catch (error) {
      if (codeOf(error) === "ENOENT") return undefined;
      throw error;
    }
  }

  /**
   * Resolves a path relative to a directory descriptor. With `isInRoot` (RESOLVE_IN_ROOT), that directory acts as "/".
   */
  #follow(text: string, descriptor: number, followsLast: boolean, isInRoot: boolean): string | undefined {
    const start = text.startsWith("/") && !isInRoot ? "/" : this.#pathOf(descriptor);
    if (!start) return undefined;
    const full = `${start}/${text}`;
    // Linux gives `start` with its symlinks resolved, so one more name that is not followed cannot add any.
    const isOneName = !followsLast && !text.includes("/");
    if (!isInRoot && (isOneName || !this.#linux.hasLink(this.#notification.pid, full))) return posix.resolve(full);
    return this.#walk(start, text, followsLast, isInRoot ? start : "/");
  }

  /** Resolves symlinks one component at a time, because the executor's root directory is not the sandbox's. */
  #walk(start: string, text: string, followsLast: boolean, root: string): string | undefined {
    const names = namesIn(text);
    let resolved = start;
    let links = 0;
    for (let name = names.shift(); name !== undefined; name = names.shift()) {
      const next = name === ".." && resolved === root ? resolved : posix.join(resolved, name);
      const target = names.length > 0 || followsLast ? this.#linkAt(next) : undefined;
      if (target === undefined) {
        resolved = next;
        continue;
      }
      links += 1;
      if (links > MAX_LINKS) return undefined;
      if (target.startsWith("/")) resolved = root;
      names.unshift(...namesIn(target));
    }
    return resolved;
  }

  /** Returns a symlink's target, or undefined for anything else. `self` in /proc, or in a container's /proc (see proc-mount.ts), is the calling process. */
  #linkAt(path: string): string | undefined {
    const [own, rest] = /^(?:\/run\/qi)?\/proc\/(?:self|thread-self)(\/.*)?$/s.exec(path) ?? [];
    if (own && !rest) return undefined;
    const procPath = Buffer.from(own ? this.#procDirectory + rest : `${this.#procDirectory}/root${path}`, "latin1");
    try {
      return lstatSync(procPath).isSymbolicLink() ? this.#readLink(procPath) : undefined;
    } catch {
      // The syscall itself will fail on this path.
      return undefined;
    }
  }

  #readLink(procPath: string | Buffer): string {
    const target = readlinkSync(procPath, "latin1");
    // Any other link, and any directory, may have such a name and lead on to a file that is still there.
    if (target.endsWith(DELETED_SUFFIX) && DESCRIPTOR_LINK.test(procPath.toString("latin1"))) {
      const stats = statSync(procPath, { bigint: true, throwIfNoEntry: false });
      if (!stats?.isDirectory()) this.unlinkedFile ??= stats;
    }
    return target;
  }
}

function namesIn(path: string): string[] {
  return path.split("/").filter((name) => name !== "" && name !== ".");
}
