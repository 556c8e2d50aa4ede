// Input that comes on stdin beside a prompt, as in `cat log | qi run "explain this log"`.

import { once } from "node:events";
import { fstatSync, statSync } from "node:fs";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { type Invocation, warn } from "./invocation.ts";

/** The wait is limited, because many programs start a command with a pipe that they neither write to nor close. */
const FIRST_BYTE_WAIT_MS = 3000;

/** These flags can name stdin, and so can `--config`. */
interface InputFlags {
  attach?: string[];
  outputSchema?: string;
}

/** Adds `--attach -` to the flags if stdin has input that nothing else takes. */
export async function attachPipedInput<Flags extends InputFlags>(
  invocation: Invocation<Flags>,
): Promise<Invocation<Flags>> {
  const { flags } = invocation;
  const found = await probeStdin(invocation);
  if (found === "silent")
    warn(
      `Nothing came on stdin in ${FIRST_BYTE_WAIT_MS / 1000} seconds, so it is not attached. To wait for it, add --attach -`,
    );
  if (found !== "input") return invocation;
  return { ...invocation, flags: { ...flags, attach: [...(flags.attach ?? []), "-"] } };
}

/** Waits for stdin's first byte, which stays in `process.stdin` for the next reader. */
export async function probeStdin({ flags }: Invocation<InputFlags>): Promise<"input" | "none" | "silent"> {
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
    // A pending read would keep the process alive, and take bytes that are meant for another reader.
    stdin.destroy();
    return "silent";
  }
}

/** A flag can name stdin by a path, such as /dev/stdin. */
function isStdin(path: string | undefined): boolean {
  if (!path) return false;
  try {
    const file = statSync(path);
    const stdin = fstatSync(0);
    return file.dev === stdin.dev && file.ino === stdin.ino;
  } catch {
    // The flag's own reader reports a path that cannot be used.
    return false;
  }
}
