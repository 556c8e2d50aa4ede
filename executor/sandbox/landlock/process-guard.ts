// Keeps a Landlock sandbox from acting on the machine's other processes.
import { listProcessesInProc, readProcess, readProcFile } from "../process-tree.ts";
import { integerArgument, type Notification } from "../seccomp/linux-calls.ts";
import type { SyscallName } from "./filter.ts";

/** With this value as their first argument, these two calls act on one process, and not on a group or a user. */
const ONE_PROCESS = { setpriority: 0, ioprio_set: 1 };
const CREATOR_COLUMN = 4;

export class ProcessGuard {
  readonly #shell: number;

  constructor(shell: number) {
    this.#shell = shell;
  }

  /** Every process of the sandbox descends from its shell, which adopts those whose parent has ended. */
  isInside(pid: number): boolean {
    let ancestor = pid;
    while (ancestor > 1 && ancestor !== this.#shell) ancestor = readProcess(ancestor)?.parent ?? 0;
    return ancestor === this.#shell;
  }

  /** Whether all that the syscall acts on is the sandbox's own. */
  allows(name: SyscallName, notification: Notification): boolean {
    const first = integerArgument(notification, 0);
    if (name === "shmat" || name === "shmctl") return this.#ownsSharedMemory(first);
    if (name !== "setpriority" && name !== "ioprio_set") return this.#ownsTarget(first);
    return first === ONE_PROCESS[name] && this.#ownsTarget(integerArgument(notification, 1));
  }

  /** `target` is as for kill(2): a process, 0 for the caller or its group, -1 for all, or a group's negated id. */
  #ownsTarget(target: number): boolean {
    if (target >= 0) return target === 0 || this.isInside(target);
    const members = listProcessesInProc().filter(({ group }) => group === -target);
    return target !== -1 && members.every(({ pid }) => this.isInside(pid));
  }

  #ownsSharedMemory(id: number): boolean {
    const rows = (readProcFile("sysvipc/shm") ?? "").split("\n").map((line) => line.trim().split(/\s+/));
    return this.isInside(Number(rows.find((row) => row[1] === `${id}`)?.[CREATOR_COLUMN] ?? 0));
  }
}
