// The worker thread that starts sandboxes behind the write barrier. A seccomp filter applies only to the thread that
// installs it and to its children, so the rest of the executor is unaffected. This thread must not write to any file.

import { type StdioOptions, spawn } from "node:child_process";
import { type MessagePort, parentPort } from "node:worker_threads";
import koffi from "koffi";
import { logIfBug } from "../../base/bugs.ts";
import { buildFilter } from "./filter.ts";
import { isSupportedArchitecture } from "./syscalls.ts";

/** The thread's first message: the seccomp listener's descriptor, or why the filter could not be installed. */
export type InstallResult = { listener: number } | { problem: string };

export interface SpawnRequest {
  command: string[];
  env: Record<string, string | undefined>;
  stdio: StdioOptions;
  /** Shared memory for the child's pid, or 0 on failure. The sender blocks on it before closing its descriptors. */
  pid: Int32Array;
  /** This port gets a message when the process has exited. */
  exit: MessagePort;
}

/** The number of the `seccomp` syscall. */
const SECCOMP = { x64: 317, arm64: 277 };
const SET_MODE_FILTER = 1;
const SET_NO_NEW_PRIVILEGES = 38;
/** This flag turns off the Spectre mitigation with which older versions of Linux slow down filtered processes. */
const SPEC_ALLOW = 4;
const NEW_LISTENER = 8;
/** With this flag (Linux 5.19 and later), only a fatal signal interrupts a syscall that the barrier has received. */
const WAIT_KILLABLE = 32;

function install(): InstallResult {
  const { arch } = process;
  if (!isSupportedArchitecture(arch)) return { problem: `Qi has no table of system calls for ${arch}` };
  const libc = koffi.load(null);
  const prctl = libc.func("int prctl(int option, long, long, long, long)");
  const syscall = libc.func("long syscall(long number, long operation, long flags, void *program)");
  const filter = buildFilter(arch);
  const program = Buffer.alloc(16);
  program.writeUInt16LE(filter.length / 8);
  program.writeBigUInt64LE(koffi.address(filter), 8);
  prctl(SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0);
  // Older versions of Linux reject WAIT_KILLABLE, so the second attempt omits it.
  for (const flags of [WAIT_KILLABLE, 0]) {
    const listener = syscall(SECCOMP[arch], SET_MODE_FILTER, SPEC_ALLOW | NEW_LISTENER | flags, program);
    // Reading `filter.length` keeps the buffer from being garbage-collected during the syscall.
    if (listener >= 0 && filter.length > 0) return { listener };
  }
  return { problem: `seccomp refused a listener, with error ${koffi.errno()}` };
}

function start({ command: [program = "", ...args], env, stdio, pid, exit }: SpawnRequest): void {
  const report = (): void => exit.postMessage("exited");
  let id = 0;
  try {
    id = spawn(program, args, { env, stdio }).on("error", report).on("exit", report).pid ?? 0;
  } catch (error) {
    logIfBug(error);
    report();
  }
  Atomics.store(pid, 0, id);
  Atomics.notify(pid, 0);
}

parentPort?.on("message", start).postMessage(install());
