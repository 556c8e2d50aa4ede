// Keeps a Landlock sandbox from the machine's Unix sockets, and from the network unless that is granted. This guard
// makes each socket, keeps a copy of its descriptor, and connects it itself. So a process cannot change the address
// after it has been judged. The copy goes once the socket is connected or listening, since it would keep that open.
import { fstatSync, readlinkSync } from "node:fs";
import { constants } from "node:os";
import { readTextOrEmpty } from "../../files/path-info.ts";
import { encodePath } from "../../files/tree/encoded-paths.ts";
import { integerArgument, type LinuxCalls, type Notification } from "../seccomp/linux-calls.ts";
import { AF_UNIX, MAX_SOCKET_ADDRESS_BYTES, type StoppedCall } from "../seccomp/stopped-call.ts";
import { tryReadlink } from "../view/links.ts";
import type { Confinement } from "./confinement.ts";
import { isOnlyListener, loopbackPortOf } from "./loopback.ts";
import type { PathGuard } from "./path-guard.ts";
import { SocketCalls } from "./socket-calls.ts";

const { EACCES, EAFNOSUPPORT, EAGAIN, EALREADY, ECONNREFUSED, EINPROGRESS, EINVAL } = constants.errno;
const { EISCONN, EMFILE, ENETUNREACH, ENOENT, EPROTONOSUPPORT } = constants.errno;
const INTERNET_FAMILIES = [2, 10];
const AF_NETLINK = 16;
const NETLINK_ROUTE = 0;
const TYPE_BITS = 0xf;
const STREAM = 1;
const DATAGRAM = 2;
const SEQUENCED_PACKETS = 5;
/** These are the default protocol, TCP and UDP. */
const LOOPBACK_PROTOCOLS = [0, 6, 17];
const STILL_CONNECTING = [EINPROGRESS, EALREADY, EAGAIN];
const LONGEST_RETRY_MS = 50;
/** Reading the table of listeners takes many milliseconds, so what it said of a port is believed for this long. */
const OWN_PORT_MS = 1000;
const SWEEP_MS = 1000;
/** The executor's descriptors are shared by all Sessions. */
const MAX_HELD_SOCKETS = 512;

/** A socket that may yet be connected. */
interface HeldSocket {
  descriptor: number;
  isUnix: boolean;
  /** It is not a datagram socket. */
  hasConnection: boolean;
  /** The link in /proc that names the socket for as long as its process has it open. */
  link: string;
}

/** The sandboxes that this thread supervises. */
const guards = new Set<SocketGuard>();

/** Whether one of the group's sandboxes has made a Unix socket at that path. */
export function isOwnSocket(group: string, path: string): boolean {
  return [...guards].some((guard) => guard.hasBound(group, encodePath(path)));
}

/** A socket is known by its name in /proc, such as "socket:[123]". */
export class SocketGuard {
  readonly #calls = new SocketCalls();
  readonly #linux: LinuxCalls;
  readonly #listener: number;
  readonly #confinement: Confinement;
  readonly #paths: PathGuard;
  readonly #held = new Map<string, HeldSocket>();
  readonly #listening = new Set<string>();
  readonly #boundPaths = new Set<string>();
  /** When each port was last found to be the group's own. */
  readonly #ownPorts = new Map<number, number>();
  readonly #sweeper = setInterval(() => this.releaseClosed(), SWEEP_MS);

  constructor(linux: LinuxCalls, listener: number, confinement: Confinement, paths: PathGuard) {
    this.#linux = linux;
    this.#listener = listener;
    this.#confinement = confinement;
    this.#paths = paths;
    guards.add(this);
  }

  close(): void {
    guards.delete(this);
    clearInterval(this.#sweeper);
    for (const name of [...this.#held.keys()]) this.#release(name);
  }

  /** A Unix datagram socket can send to any path without `connect`, so there are none. */
  judgePair(notification: Notification): number | undefined {
    const type = integerArgument(notification, 1) & TYPE_BITS;
    return integerArgument(notification, 0) === AF_UNIX && isConnectionType(type) ? undefined : EACCES;
  }

  create(notification: Notification): number | "answered" | undefined {
    const [domain = 0, flaggedType = 0, protocol = 0] = [0, 1, 2].map((at) => integerArgument(notification, at));
    const isUnix = domain === AF_UNIX;
    const hasConnection = isConnectionType(flaggedType & TYPE_BITS);
    const isKeptToLoopback = !isUnix && !this.#confinement.hasNetwork;
    // Programs list the machine's addresses through this one.
    if (domain === AF_NETLINK && protocol === NETLINK_ROUTE) return undefined;
    if (!isUnix && !INTERNET_FAMILIES.includes(domain)) return EAFNOSUPPORT;
    const isRaw = (flaggedType & TYPE_BITS) > DATAGRAM;
    if (isUnix ? !hasConnection : isRaw) return EACCES;
    if (isKeptToLoopback && !LOOPBACK_PROTOCOLS.includes(protocol)) return EPROTONOSUPPORT;
    this.releaseClosed();
    if (this.#held.size >= MAX_HELD_SOCKETS) return EMFILE;

    const descriptor = this.#calls.create(domain, flaggedType, protocol);
    if (descriptor < 0) return -descriptor;
    const name = `socket:[${fstatSync(descriptor).ino}]`;
    const socket = { descriptor, isUnix, hasConnection, link: "" };
    this.#held.set(name, socket);
    if (isKeptToLoopback && !this.#calls.keepToLoopback(descriptor)) return EACCES;
    // A datagram could reach a resolver on the loopback, which would pass a name on to the world.
    if (isKeptToLoopback && !hasConnection) this.#calls.forbidSending(descriptor);
    const [, process] = /^Tgid:\s*(\d+)/m.exec(readTextOrEmpty(`/proc/${notification.pid}/status`)) ?? [];
    const theirs = this.#linux.answerWithDescriptor(this.#listener, notification, descriptor, flaggedType);
    socket.link = `/proc/${process}/fd/${theirs}`;
    return "answered";
  }

  noteBinding(path: string): void {
    this.#boundPaths.add(path);
  }

  hasBound(group: string, path: string): boolean {
    return this.#confinement.group === group && this.#boundPaths.has(path);
  }

  noteListening(notification: Notification): void {
    const name = nameSocket(notification);
    if (this.#held.has(name)) this.#listening.add(name);
    this.#release(name);
  }

  connect(call: StoppedCall, notification: Notification): number | "answered" {
    const name = nameSocket(notification);
    const socket = this.#held.get(name);
    if (!socket) return EISCONN;
    const length = Math.min(integerArgument(notification, 2), MAX_SOCKET_ADDRESS_BYTES);
    if (length < 2) return EINVAL;
    const address = Buffer.from(this.#linux.readMemory(notification, 1, length));
    const refusal = socket.isUnix ? undefined : this.#judgeAddress(socket, address);
    if (refusal) return refusal;
    const [text = ""] = address.toString("latin1", 2).split("\0");
    const path = socket.isUnix && text ? call.resolveText(text) : undefined;
    const attempt = (): number =>
      socket.isUnix ? this.#connectToPath(socket, path) : this.#calls.connect(socket.descriptor, address);
    this.#finishConnecting(notification, name, attempt);
    return "answered";
  }

  /** Our copy of a socket that its process has closed would keep its port taken. */
  releaseClosed(): void {
    for (const [name, { link }] of this.#held) {
      if (tryReadlink(link) !== name) this.#release(name);
    }
  }

  #judgeAddress({ hasConnection }: HeldSocket, address: Buffer): number | undefined {
    const { hasNetwork, ports, group } = this.#confinement;
    if (hasNetwork) return undefined;
    const port = loopbackPortOf(address);
    if (port === undefined || !hasConnection) return ENETUNREACH;
    if (ports.includes(port) || Date.now() - (this.#ownPorts.get(port) ?? 0) < OWN_PORT_MS) return undefined;
    const peers = [...guards].filter((guard) => guard.#confinement.group === group);
    const isOwn = (name: string): boolean => peers.some((guard) => guard.#listening.has(name));
    if (!isOnlyListener(port, isOwn)) return ECONNREFUSED;
    this.#ownPorts.set(port, Date.now());
    return undefined;
  }

  /** The file is opened first, so that what is judged is what is reached. An abstract socket has no path. */
  #connectToPath(socket: HeldSocket, path: string | undefined): number {
    const file = path === undefined ? -1 : this.#calls.openPath(path);
    if (file < 0) return ENOENT;
    const link = `/proc/self/fd/${file}`;
    const real = readlinkSync(link, "latin1");
    const isAllowed = this.#paths.isWritable(real) || this.#confinement.sockets.map(encodePath).includes(real);
    const address = Buffer.concat([Buffer.of(AF_UNIX, 0), Buffer.from(link)]);
    const error = isAllowed ? this.#calls.connect(socket.descriptor, address) : ENOENT;
    this.#calls.close(file);
    return error;
  }

  /** A blocking socket's call stays suspended until the connection is made. The thread never waits for that. */
  #finishConnecting(notification: Notification, name: string, attempt: () => number, waitMs = 1): void {
    const socket = this.#held.get(name);
    if (!guards.has(this) || !this.#linux.isWaiting(this.#listener, notification)) return;
    const error = socket ? attempt() : EISCONN;
    if (socket && STILL_CONNECTING.includes(error) && this.#calls.isBlocking(socket.descriptor)) {
      setTimeout(() => this.#finishConnecting(notification, name, attempt, lengthen(waitMs)), waitMs);
      return;
    }
    if (socket?.hasConnection && (error === 0 || error === EINPROGRESS)) this.#releaseOnceConnected(name);
    this.#linux.answer(this.#listener, notification, error);
  }

  /** A socket that has failed is kept, since its process may call `connect` again to learn why. */
  #releaseOnceConnected(name: string, waitMs = 1): void {
    const socket = this.#held.get(name);
    const state = socket && this.#calls.readConnectionState(socket.descriptor);
    if (state === "connected") this.#release(name);
    else if (state === "connecting") setTimeout(() => this.#releaseOnceConnected(name, lengthen(waitMs)), waitMs);
  }

  #release(name: string): void {
    const socket = this.#held.get(name);
    if (socket) this.#calls.close(socket.descriptor);
    this.#held.delete(name);
  }
}

function lengthen(waitMs: number): number {
  return Math.min(2 * waitMs, LONGEST_RETRY_MS);
}

function isConnectionType(type: number): boolean {
  return type === STREAM || type === SEQUENCED_PACKETS;
}

/** Names the socket in a syscall's first argument. */
function nameSocket(notification: Notification): string {
  return tryReadlink(`/proc/${notification.pid}/fd/${integerArgument(notification, 0)}`) ?? "";
}
