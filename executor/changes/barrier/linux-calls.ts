// The few things that the barrier needs from Linux and that Node has no call for.
import { closeSync } from "node:fs";
import { constants } from "node:os";
import koffi from "koffi";

/** A call that waits at the barrier. */
export interface Notification {
  /** Linux's `seccomp_notif`. */
  raw: Buffer;
  process: number;
  number: number;
}

/** These are the ioctl requests to a seccomp listener. */
const RECEIVE = 0xc0502100;
const SEND = 0xc0182101;
const ID_VALID = 0x80082102;
const SET_FLAGS = 0x40082104;
const CONTINUE = 1;
const WAKE_ON_SAME_CPU = 1;
const NOTIFICATION_BYTES = 80;
const ARGUMENTS = 32;

const POLLIN = 1;
const OPENAT2 = 437;
export const AT_CWD = -100;
const PATH_ONLY = 0o10000000 | 0o2000000;
const RESOLVE_NO_SYMLINKS = 0x04;
const RESOLVE_IN_ROOT = 0x10;
const SET_SIGNAL = 10;
const SET_LEASE = 1024;
const READ_LEASE = 0;
export const MAX_PATH_BYTES = 4096;

export class LinuxCalls {
  readonly #libc = koffi.load(null);
  readonly #ioctl = this.#libc.func("int ioctl(int descriptor, unsigned long request, void *argument)");
  readonly #ppoll = this.#libc.func("int ppoll(void *descriptors, unsigned long count, void *timeout, void *mask)");
  readonly #fcntl = this.#libc.func("int fcntl(int descriptor, int command, long argument)");
  readonly #openat2 = this.#libc.func("long syscall(long number, long directory, void *path, void *how, long size)");
  readonly #close = this.#libc.func("int close(int descriptor)");
  readonly #readRemote = this.#libc.func("long process_vm_readv(int pid, void *local, long, void *remote, long, long)");
  readonly #memory: Buffer = Buffer.alloc(MAX_PATH_BYTES);
  readonly #local: Buffer = encodeIovec(koffi.address(this.#memory), MAX_PATH_BYTES);
  readonly #remote: Buffer = Buffer.alloc(16);
  readonly #reply: Buffer = Buffer.alloc(24);
  readonly #polled: Buffer = Buffer.alloc(8);
  readonly #timeout: Buffer = Buffer.alloc(16);
  /** koffi stops watching when a handle is collected. */
  readonly #handles: unknown[] = [];
  readonly #plainOpen: Buffer = encodeOpenHow(0);
  readonly #linklessOpen: Buffer = encodeOpenHow(RESOLVE_NO_SYMLINKS | RESOLVE_IN_ROOT);

  /** Calls `onReady` whenever a call waits. */
  watch(listener: number, onReady: () => void): void {
    // From Linux 6.6 this halves a call's wait. An older version declines it.
    this.#libc.func("int ioctl(int, unsigned long, long)")(listener, SET_FLAGS, WAKE_ON_SAME_CPU);
    const handle = koffi.node.poll(listener, { readable: true }, () => onReady());
    this.#handles.push(handle);
  }

  /** Returns undefined if no call comes within that time. */
  receive(listener: number, waitMicroseconds: number): Notification | undefined {
    this.#polled.writeInt32LE(listener, 0);
    this.#polled.writeInt32LE(POLLIN, 4);
    this.#timeout.writeInt32LE(waitMicroseconds * 1000, 8);
    if (this.#ppoll(this.#polled, 1, this.#timeout, null) < 1 || !(this.#polled.readInt16LE(6) & POLLIN)) {
      return undefined;
    }
    const raw = Buffer.allocUnsafe(NOTIFICATION_BYTES).fill(0);
    if (this.#ioctl(listener, RECEIVE, raw) < 0) return undefined;
    return { raw, process: raw.readUInt32LE(8), number: raw.readInt32LE(16) };
  }

  /** Whether the call still waits, so that what was read of its process is not a later one's. */
  isWaiting(listener: number, { raw }: Notification): boolean {
    return this.#ioctl(listener, ID_VALID, raw) === 0;
  }

  /** Lets the call go on, or else ends it with that error number, where 0 is success. */
  answer(listener: number, { raw }: Notification, error?: number): void {
    raw.copy(this.#reply, 0, 0, 8);
    this.#reply.writeInt32LE(-(error ?? 0), 16);
    this.#reply.writeUInt32LE(error === undefined ? CONTINUE : 0, 20);
    this.#ioctl(listener, SEND, this.#reply);
  }

  /**
   * Reads up to that many bytes at the address in an argument. The next read overwrites them. Throws if Linux refuses.
   */
  readMemory({ raw, process }: Notification, argument: number, length: number): Buffer {
    raw.copy(this.#remote, 0, ARGUMENTS + 8 * argument, ARGUMENTS + 8 * argument + 8);
    this.#remote.writeUInt32LE(length, 8);
    const count = this.#readRemote(process, this.#local, 1, this.#remote, 1, 0);
    if (count >= 0) return this.#memory.subarray(0, count);
    throw Object.assign(new Error("Linux does not let Qi read the command's memory"), { errno: -koffi.errno() });
  }

  /** Whether a symbolic link lies on an absolute path, as that process resolves it. Throws if Linux cannot tell. */
  hasLink(process: number, path: string): boolean {
    const root = this.#openat2(OPENAT2, AT_CWD, Buffer.from(`/proc/${process}/root\0`), this.#plainOpen, 24);
    if (root < 0) throw new Error(`Linux does not let Qi see the command's files (error ${koffi.errno()})`);
    const found = this.#openat2(OPENAT2, root, Buffer.from(`${path}\0`, "latin1"), this.#linklessOpen, 24);
    const error = found < 0 ? koffi.errno() : 0;
    this.#close(root);
    if (found >= 0) this.#close(found);
    return error !== 0 && error !== constants.errno.ENOENT;
  }

  /**
   * Whether some process may have the file open for writing, in which case Linux refuses a read lease. This closes the
   * descriptor.
   */
  isOpenForWriting(descriptor: number): boolean {
    // Whoever opens the file during the lease causes a signal, and this one is ignored.
    this.#fcntl(descriptor, SET_SIGNAL, constants.signals.SIGURG);
    const isLeased = this.#fcntl(descriptor, SET_LEASE, READ_LEASE) === 0;
    closeSync(descriptor);
    return !isLeased;
  }
}

export function integerArgument({ raw }: Notification, argument: number): number {
  return raw.readInt32LE(ARGUMENTS + 8 * argument);
}

export function isNullArgument({ raw }: Notification, argument: number): boolean {
  return raw.readBigUInt64LE(ARGUMENTS + 8 * argument) === 0n;
}

function encodeIovec(address: bigint, length: number): Buffer {
  const vector = Buffer.alloc(16);
  vector.writeBigUInt64LE(address, 0);
  vector.writeUInt32LE(length, 8);
  return vector;
}

/** Returns Linux's `open_how`, for a descriptor that only names a path. */
function encodeOpenHow(resolve: number): Buffer {
  const how = Buffer.alloc(24);
  how.writeUInt32LE(PATH_ONLY, 0);
  how.writeUInt32LE(resolve, 16);
  return how;
}
