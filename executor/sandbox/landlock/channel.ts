// Passes the seccomp listener over a pair of sockets, from the launcher, which is a Landlock sandbox's first process,
// to the supervisor, which answers the syscalls that the filter stops.
import koffi from "koffi";
import { CLOSE_ON_EXEC, encodeIovec } from "../seccomp/linux-calls.ts";
import { AF_UNIX } from "../seccomp/stopped-call.ts";

const STREAM = 1;
const SOCKET_LEVEL = 1;
const RIGHTS_MESSAGE = 1;
/** MSG_CMSG_CLOEXEC | MSG_DONTWAIT. */
const RECEIVE_FLAGS = 0x40000040;
/** The size of `cmsghdr`, after which the descriptor follows. */
const CONTROL_HEADER_BYTES = 16;

export interface Handover {
  listener: number;
  /** The process that becomes the sandbox's shell. */
  pid: number;
}

/** `msghdr` points into the other buffers, which are kept beside it so that they are not garbage-collected. */
interface Message {
  header: Buffer;
  vector: Buffer;
  data: Buffer;
  control: Buffer;
}

export function openChannel(): { ours: number; theirs: number } {
  const socketpair = koffi.load(null).func("int socketpair(int domain, int type, int protocol, void *pair)");
  const pair = new Int32Array(2);
  if (socketpair(AF_UNIX, STREAM | CLOSE_ON_EXEC, 0, pair) !== 0)
    throw new Error("The executor has run out of file descriptors.");
  return { ours: pair[0] as number, theirs: pair[1] as number };
}

export function sendHandover(channel: number, { listener, pid }: Handover): boolean {
  const message = makeMessage();
  message.data.writeInt32LE(pid);
  message.control.writeUInt32LE(CONTROL_HEADER_BYTES + 4, 0);
  message.control.writeInt32LE(SOCKET_LEVEL, 8);
  message.control.writeInt32LE(RIGHTS_MESSAGE, 12);
  message.control.writeInt32LE(listener, CONTROL_HEADER_BYTES);
  const sendmsg = koffi.load(null).func("long sendmsg(int socket, void *message, int flags)");
  return sendmsg(channel, message.header, 0) === message.data.length;
}

/** Returns undefined if the launcher has ended without sending one. */
export function receiveHandover(channel: number): Handover | undefined {
  const message = makeMessage();
  const recvmsg = koffi.load(null).func("long recvmsg(int socket, void *message, int flags)");
  const isWhole = recvmsg(channel, message.header, RECEIVE_FLAGS) === message.data.length;
  if (!isWhole || message.control.readInt32LE(12) !== RIGHTS_MESSAGE) return undefined;
  return { listener: message.control.readInt32LE(CONTROL_HEADER_BYTES), pid: message.data.readInt32LE() };
}

function makeMessage(): Message {
  const data = Buffer.from(new ArrayBuffer(4));
  const control = Buffer.from(new ArrayBuffer(CONTROL_HEADER_BYTES + 8));
  const vector = encodeIovec(koffi.address(data), data.length);
  const header = Buffer.alloc(56);
  header.writeBigUInt64LE(koffi.address(vector), 16);
  header.writeUInt32LE(1, 24);
  header.writeBigUInt64LE(koffi.address(control), 32);
  header.writeUInt32LE(control.length, 40);
  return { header, vector, data, control };
}
