// Attaches piped stdin to a prompt, as in `cat log | qi run "explain this log"`.

import { once } from "node:events";
import { fstatSync, readdirSync, statSync } from "node:fs";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { platform } from "../../../proto/sys/platform.ts";
import { type Invocation, warn } from "./invocation.ts";

/** A timeout is needed because many programs spawn commands with a stdin pipe that they never write to or close. */
const FIRST_BYTE_WAIT_MS = 3000;

/** These flags can refer to stdin, as can `--config`. */
interface InputFlags {
  attach?: string[];
  outputSchema?: string;
}

/** Adds `--attach -` to the flags if stdin has input that no other flag or argument consumes. */
export async function attachPipedInput<Flags extends InputFlags>(
  invocation: Invocation<Flags>,
): Promise<Invocation<Flags>> {
  const { flags } = invocation;
  const found = await probeStdin(invocation);
  if (found === "timeout")
    warn(
      `Nothing came on stdin in ${FIRST_BYTE_WAIT_MS / 1000} seconds, so it is not attached. To wait for it, add --attach -`,
    );
  if (found !== "input") return invocation;
  return { ...invocation, flags: { ...flags, attach: [...(flags.attach ?? []), "-"] } };
}

/**
 * Waits for stdin's first byte without consuming it. Returns "input" if there is data, "none" if stdin is empty, a
 * terminal or used by a flag, and "timeout" if it stays open with no data.
 */
export async function probeStdin({ flags }: Invocation<InputFlags>): Promise<"input" | "none" | "timeout"> {
  // A terminal and /dev/null are both character devices.
  if (fstatSync(0).isCharacterDevice()) return "none";
  const { attach = [], config, outputSchema } = flags;
  if (attach.includes("-") || [...attach, config, outputSchema].some(isStdin)) return "none";
  const { stdin } = process;
  // Stdin has already ended if the prompt was read from it.
  if (stdin.readableEnded) return "none";
  const timeout = AbortSignal.timeout(FIRST_BYTE_WAIT_MS);
  try {
    await once(stdin, "readable", { signal: timeout });
    return stdin.readableLength > 0 ? "input" : "none";
  } catch (error) {
    if (!timeout.aborted)
      throw new Refusal(`Stdin cannot be read: ${messageOf(error)}. To leave it out, add </dev/null`);
    if (followsCommandInPipeline()) return awaitSlowCommand();
    // A pending read would keep the process alive, and take bytes that are meant for another reader.
    stdin.destroy();
    return "timeout";
  }
}

async function awaitSlowCommand(): Promise<"input" | "none"> {
  warn("Waiting for the output of the command that is piped into Qi.");
  await once(process.stdin, "readable");
  return process.stdin.readableLength > 0 ? "input" : "none";
}

/**
 * Whether stdin is another process's stdout, and is meant for Qi alone, as in `npm test | tail | qi run`. In a loop that
 * reads a pipe, Qi's parent has the same stdin. Only Linux shows this, in /proc.
 */
function followsCommandInPipeline(): boolean {
  if (!platform.hasProcFiles || !fstatSync(0).isFIFO() || isStdin(`/proc/${process.ppid}/fd/0`)) return false;
  return readdirSync("/proc").some((name) => /^\d+$/.test(name) && isStdin(`/proc/${name}/fd/1`));
}

/** True if the path is the same file as stdin (same device and inode), as /dev/stdin is. */
function isStdin(path: string | undefined): boolean {
  if (!path) return false;
  try {
    const file = statSync(path);
    const stdin = fstatSync(0);
    return file.dev === stdin.dev && file.ino === stdin.ino;
  } catch {
    // A flag's bad path is reported later, by the code that reads it.
    return false;
  }
}
