// FFI bindings for inotify. `fs.watch` delivers events asynchronously, whereas reading the inotify queue directly
// returns every change that has been made so far.
import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import type Koffi from "koffi";

export const IN_MODIFY = 0x2;
export const IN_ATTRIB = 0x4;
export const IN_CLOSE_WRITE = 0x8;
export const IN_MOVED_FROM = 0x40;
export const IN_MOVED_TO = 0x80;
export const IN_CREATE = 0x100;
export const IN_DELETE = 0x200;
export const IN_DELETE_SELF = 0x400;
export const IN_MOVE_SELF = 0x800;
export const IN_Q_OVERFLOW = 0x4000;
export const IN_IGNORED = 0x8000;
export const IN_ONLYDIR = 0x100_0000;
export const IN_DONT_FOLLOW = 0x200_0000;
export const IN_MASK_ADD = 0x2000_0000;
export const IN_ISDIR = 0x4000_0000;

const IN_NONBLOCK = 0x800;
const IN_CLOEXEC = 0x8_0000;
const POLLPRI = 0x2;
const EAGAIN = 11;
const ENOSPC = 28;
/** An event is four 32-bit words, and then the name of the entry that it is about. */
const HEADER_WORDS = 4;
const BUFFER_WORDS = 16_384;

export interface InotifyEvent {
  watch: number;
  mask: number;
  /** The event is about an entry of the watched directory, and not about the directory itself. */
  hasName: boolean;
}

interface Calls {
  init(flags: number): number;
  add(queue: number, path: string, mask: number): number;
  remove(queue: number, watch: number): number;
  read(queue: number, buffer: Int32Array, bytes: number): number;
  poll(request: Int32Array, count: number, timeoutMs: number): number;
  errno(): number;
}

let calls: Calls | undefined;

export class Inotify {
  readonly #calls: Calls;
  readonly #queue: number;
  readonly #mountTable: number;
  readonly #buffer = new Int32Array(BUFFER_WORDS);

  /** Throws if the system has no inotify, or the user has no instance left. */
  constructor() {
    calls ??= loadCalls();
    this.#calls = calls;
    this.#mountTable = openSync("/proc/self/mountinfo", "r");
    this.#queue = calls.init(IN_NONBLOCK | IN_CLOEXEC);
    if (this.#queue >= 0) return;
    const errno = calls.errno();
    closeSync(this.#mountTable);
    throw new Error(`inotify_init1 failed with errno ${errno}.`);
  }

  /**
   * Returns the watch descriptor, which is the same for every path to one inode. "full" means that the user's watch
   * limit has been reached.
   */
  add(path: string, mask: number): number | "full" | "failed" {
    const watch = this.#calls.add(this.#queue, path, mask);
    if (watch >= 0) return watch;
    return this.#calls.errno() === ENOSPC ? "full" : "failed";
  }

  remove(watch: number): void {
    this.#calls.remove(this.#queue, watch);
  }

  /** Takes the next events from the queue, and none if it is empty. A read that fails counts as an overflow. */
  read(): InotifyEvent[] {
    const buffer = this.#buffer;
    const bytes = this.#calls.read(this.#queue, buffer, buffer.byteLength);
    if (bytes < 0) return this.#calls.errno() === EAGAIN ? [] : [{ watch: -1, mask: IN_Q_OVERFLOW, hasName: false }];
    const events: InotifyEvent[] = [];
    for (let offset = 0; offset < bytes / 4; ) {
      const nameBytes = buffer[offset + 3] ?? 0;
      events.push({ watch: buffer[offset] ?? -1, mask: buffer[offset + 1] ?? 0, hasName: nameBytes > 0 });
      offset += HEADER_WORDS + nameBytes / 4;
    }
    return events;
  }

  /**
   * True if anything was mounted or unmounted since the last call. inotify does not report a mount over a directory.
   */
  haveMountsChanged(): boolean {
    // This builds a `struct pollfd`: a 32-bit descriptor, then 16 bits each for `events` and `revents`.
    const request = Int32Array.of(this.#mountTable, 0);
    new Int16Array(request.buffer)[2] = POLLPRI;
    return this.#calls.poll(request, 1, 0) !== 0;
  }

  close(): void {
    closeSync(this.#queue);
    closeSync(this.#mountTable);
  }
}

function loadCalls(): Calls {
  const koffi: typeof Koffi = createRequire(import.meta.url)("koffi");
  const libc = koffi.load(null);
  return {
    init: libc.func("int inotify_init1(int flags)"),
    add: libc.func("int inotify_add_watch(int fd, const char *path, uint32_t mask)"),
    remove: libc.func("int inotify_rm_watch(int fd, int wd)"),
    read: libc.func("long read(int fd, void *buffer, size_t count)"),
    poll: libc.func("int poll(void *fds, unsigned long count, int timeout)"),
    errno: (): number => koffi.errno(),
  };
}
