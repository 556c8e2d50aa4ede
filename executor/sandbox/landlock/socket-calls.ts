// FFI bindings for the syscalls on sockets that the executor makes on a Landlock sandbox's behalf.
import { constants as fileConstants } from "node:fs";
import koffi from "koffi";
import { CLOSE_ON_EXEC, PATH_ONLY } from "../seccomp/linux-calls.ts";

const SOCKET_LEVEL = 1;
const BIND_TO_DEVICE = 25;
const SHUT_WRITING = 1;
const POLLOUT = 4;
const POLLERR = 8;
const GET_FLAGS = 3;
const SET_FLAGS = 4;

export class SocketCalls {
  readonly #libc = koffi.load(null);
  readonly #socket = this.#libc.func("int socket(int domain, int type, int protocol)");
  readonly #connect = this.#libc.func("int connect(int socket, void *address, int length)");
  readonly #setOption = this.#libc.func("int setsockopt(int socket, int level, int name, const char *value, int size)");
  readonly #shutdown = this.#libc.func("int shutdown(int socket, int how)");
  readonly #fcntl = this.#libc.func("int fcntl(int descriptor, int command, long argument)");
  readonly #poll = this.#libc.func("int poll(void *descriptors, unsigned long count, int timeout)");
  readonly #open = this.#libc.func("int open(void *path, int flags)");
  readonly close: (descriptor: number) => number = this.#libc.func("int close(int descriptor)");

  /** Returns the descriptor, or the errno as a negative number. */
  create(domain: number, type: number, protocol: number): number {
    const descriptor = this.#socket(domain, type | CLOSE_ON_EXEC, protocol);
    return descriptor < 0 ? -koffi.errno() : descriptor;
  }

  /** Returns whether that worked. Only a privileged process can take it back. */
  keepToLoopback(socket: number): boolean {
    return this.#setOption(socket, SOCKET_LEVEL, BIND_TO_DEVICE, "lo", 2) === 0;
  }

  /** Linux reports an error for a UDP socket that is not connected, and shuts it all the same. */
  forbidSending(socket: number): void {
    this.#shutdown(socket, SHUT_WRITING);
  }

  isBlocking(socket: number): boolean {
    return !(this.#fcntl(socket, GET_FLAGS, 0) & fileConstants.O_NONBLOCK);
  }

  /** Returns the errno, or 0. It never waits, even for a blocking socket. */
  connect(socket: number, address: Buffer): number {
    const flags = this.#fcntl(socket, GET_FLAGS, 0);
    this.#fcntl(socket, SET_FLAGS, flags | fileConstants.O_NONBLOCK);
    const error = this.#connect(socket, address, address.length) === 0 ? 0 : koffi.errno();
    this.#fcntl(socket, SET_FLAGS, flags);
    return error;
  }

  /** This leaves a failure for the socket's process to read. */
  readConnectionState(socket: number): "connecting" | "connected" | "failed" {
    const polled = Int32Array.of(socket, POLLOUT);
    if (this.#poll(polled, 1, 0) < 1) return "connecting";
    return ((polled[1] ?? 0) >> 16) & POLLERR ? "failed" : "connected";
  }

  /** Returns a descriptor that only names the file at an encoded path, or a negative number. */
  openPath(path: string): number {
    return this.#open(Buffer.from(`${path}\0`, "latin1"), PATH_ONLY);
  }
}
