// The seccomp filter of a Landlock sandbox. It stops all that the write barrier's does, and also what Landlock cannot
// judge: reads, sockets, and calls that act on another process.
import { constants } from "node:os";
import {
  ALLOW,
  buildFilter,
  chooseByBits,
  chooseByValue,
  type Instruction,
  NOTIFY,
  REFUSE,
  returnError,
} from "../seccomp/filter.ts";
import type { Architecture } from "../seccomp/syscalls.ts";

const FAST_OPEN = 0x20000000;
/** With this flag, a call is about an open file. */
const EMPTY_PATH = 0x1000;
const SET_DUMPABLE = 4;
export const NUMBERS = {
  open: { x64: 2, arm64: undefined },
  openat: { x64: 257, arm64: 56 },
  stat: { x64: 4, arm64: undefined },
  lstat: { x64: 6, arm64: undefined },
  newfstatat: { x64: 262, arm64: 79 },
  statx: { x64: 332, arm64: 291 },
  access: { x64: 21, arm64: undefined },
  faccessat: { x64: 269, arm64: 48 },
  faccessat2: { x64: 439, arm64: 439 },
  prlimit64: { x64: 302, arm64: 261 },
  sched_setaffinity: { x64: 203, arm64: 122 },
  sched_setparam: { x64: 142, arm64: 118 },
  sched_setscheduler: { x64: 144, arm64: 119 },
  sched_setattr: { x64: 314, arm64: 274 },
  setpriority: { x64: 141, arm64: 140 },
  ioprio_set: { x64: 251, arm64: 30 },
  shmat: { x64: 30, arm64: 196 },
  shmctl: { x64: 31, arm64: 195 },
  semget: { x64: 64, arm64: 190 },
  semop: { x64: 65, arm64: 193 },
  semtimedop: { x64: 220, arm64: 192 },
  semctl: { x64: 66, arm64: 191 },
  msgget: { x64: 68, arm64: 186 },
  msgsnd: { x64: 69, arm64: 189 },
  msgrcv: { x64: 70, arm64: 188 },
  msgctl: { x64: 71, arm64: 187 },
  socket: { x64: 41, arm64: 198 },
  socketpair: { x64: 53, arm64: 199 },
  bind: { x64: 49, arm64: 200 },
  listen: { x64: 50, arm64: 201 },
  connect: { x64: 42, arm64: 203 },
  sendto: { x64: 44, arm64: 206 },
  sendmsg: { x64: 46, arm64: 211 },
  sendmmsg: { x64: 307, arm64: 269 },
  prctl: { x64: 157, arm64: 167 },
  add_key: { x64: 248, arm64: 217 },
  request_key: { x64: 249, arm64: 218 },
  keyctl: { x64: 250, arm64: 219 },
  kill: { x64: 62, arm64: 129 },
  tkill: { x64: 200, arm64: 130 },
  tgkill: { x64: 234, arm64: 131 },
  rt_sigqueueinfo: { x64: 129, arm64: 138 },
  rt_tgsigqueueinfo: { x64: 297, arm64: 240 },
  pidfd_send_signal: { x64: 424, arm64: 424 },
};

export type SyscallName = keyof typeof NUMBERS;
type Rules = Partial<Record<SyscallName, Instruction[]>>;

/** A pid of 0 means the calling process. */
const UNLESS_ABOUT_ITSELF: Instruction[] = chooseByValue(0, 0, ALLOW, NOTIFY);
const RULES: Rules = {
  open: [NOTIFY],
  openat: [NOTIFY],
  stat: [NOTIFY],
  lstat: [NOTIFY],
  newfstatat: chooseByBits(3, EMPTY_PATH, ALLOW, NOTIFY),
  statx: chooseByBits(2, EMPTY_PATH, ALLOW, NOTIFY),
  access: [NOTIFY],
  faccessat: [NOTIFY],
  faccessat2: [NOTIFY],
  socket: [NOTIFY],
  socketpair: [NOTIFY],
  listen: [NOTIFY],
  connect: [NOTIFY],
  // TCP Fast Open connects without `connect`.
  sendto: refuseFastOpen(3),
  sendmsg: refuseFastOpen(2),
  sendmmsg: refuseFastOpen(3),
  prlimit64: UNLESS_ABOUT_ITSELF,
  sched_setaffinity: UNLESS_ABOUT_ITSELF,
  sched_setparam: UNLESS_ABOUT_ITSELF,
  sched_setscheduler: UNLESS_ABOUT_ITSELF,
  sched_setattr: UNLESS_ABOUT_ITSELF,
  setpriority: [NOTIFY],
  ioprio_set: [NOTIFY],
  shmat: [NOTIFY],
  shmctl: [NOTIFY],
  // Nothing tells whose a System V semaphore or queue is.
  semget: [REFUSE],
  semop: [REFUSE],
  semtimedop: [REFUSE],
  semctl: [REFUSE],
  msgget: [REFUSE],
  msgsnd: [REFUSE],
  msgrcv: [REFUSE],
  msgctl: [REFUSE],
  // PR_SET_DUMPABLE only seems to succeed. Otherwise supervisor.ts could no longer read the paths that the process
  // opens.
  prctl: chooseByValue(0, SET_DUMPABLE, returnError(0), ALLOW),
  // The user's keyrings can hold tickets and passwords.
  add_key: [REFUSE],
  request_key: [REFUSE],
  keyctl: [REFUSE],
};

const SIGNAL_RULES: Rules = {
  kill: [NOTIFY],
  tkill: [NOTIFY],
  tgkill: [NOTIFY],
  rt_sigqueueinfo: [NOTIFY],
  rt_tgsigqueueinfo: [NOTIFY],
  pidfd_send_signal: [REFUSE],
};

export function buildLandlockFilter(architecture: Architecture, stopsSignals: boolean): Buffer {
  const wanted: Rules = stopsSignals ? { ...RULES, ...SIGNAL_RULES } : RULES;
  const rules = new Map<number, Instruction[]>();
  for (const [number, name] of nameSyscalls(architecture)) {
    const rule = wanted[name];
    if (rule) rules.set(number, rule);
  }
  return buildFilter(architecture, rules);
}

export function nameSyscalls(architecture: Architecture): Map<number, SyscallName> {
  const names = new Map<number, SyscallName>();
  for (const [name, { [architecture]: number }] of Object.entries(NUMBERS)) {
    if (number !== undefined) names.set(number, name as SyscallName);
  }
  return names;
}

function refuseFastOpen(flagsArgument: number): Instruction[] {
  return chooseByBits(flagsArgument, FAST_OPEN, returnError(constants.errno.EOPNOTSUPP), ALLOW);
}
