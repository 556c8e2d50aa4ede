// Waits on a task's output. A wait also ends with the task, or when its call is cancelled.

import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { runWithTimeLimit } from "../../../proto/sys/time-limit.ts";
import { MATCH_TIMEOUT_MS, MAX_QUIET_WAIT_MS, QUIET_MS } from "../../base/limits.ts";
import type { CommandContext } from "../context.ts";
import type { LiveTask } from "./live-task.ts";

type Caller = Pick<CommandContext, "signal" | "onOutput">;

const POLL_MS = 25;
/** No output is read during a search, so this many times its duration passes before the next. */
const REST_PER_SEARCH = 4;
const ECHO_END_CHARS = 16;

/** Waits until there has been new output, and then none for a moment. */
export async function waitUntilQuiet(task: LiveTask, caller: Caller): Promise<void> {
  let lastMs = Infinity;
  for await (const grew of pollOutput(task, MAX_QUIET_WAIT_MS, caller)) {
    if (grew) lastMs = Date.now();
    else if (Date.now() - lastMs >= QUIET_MS) return;
  }
}

/**
 * Returns undefined after a match, and else why there was none. `typed` has just been sent, and its echo does not
 * count.
 */
export async function waitForMatch(
  task: LiveTask,
  pattern: string,
  typed: string,
  timeoutMs: number,
  caller: Caller,
): Promise<string | undefined> {
  const expression = tryCompile(pattern);
  const search = (): boolean | undefined => {
    const raw = stripVTControlCharacters(task.log.since(task.searchedTo).bytes.toString());
    const text = withoutEcho(raw.replace(/\r+\n/g, "\n"), typed, task.running);
    // A prompt such as "$ " or "(Pdb)" is often meant as it is written.
    return text.includes(pattern) || runWithTimeLimit(() => expression?.test(text) ?? false, MATCH_TIMEOUT_MS);
  };
  let found = search();
  if (found === false) {
    let hasNewOutput = false;
    let nextSearchMs = 0;
    for await (const grew of pollOutput(task, timeoutMs, caller)) {
      hasNewOutput ||= grew;
      const startMs = Date.now();
      if (!hasNewOutput || startMs < nextSearchMs) continue;
      found = search();
      if (found !== false) break;
      hasNewOutput = false;
      nextSearchMs = Date.now() + REST_PER_SEARCH * (Date.now() - startMs);
    }
    if (found === false) found = search();
  }
  // A prompt often follows, and input that came ahead of it would be echoed twice.
  if (found) await sleep(2 * POLL_MS);
  if (found === undefined) return "[wait_for takes too long to match; give a simpler pattern]";
  return found ? undefined : `[nothing matched wait_for${task.running ? ` within ${timeoutMs} ms` : ""}]`;
}

/** Yields at each poll whether there is more output. */
async function* pollOutput(task: LiveTask, timeoutMs: number, { signal, onOutput }: Caller): AsyncGenerator<boolean> {
  let seen = task.log.end;
  const deadline = Date.now() + timeoutMs;
  while (task.running && !signal.aborted && Date.now() < deadline) {
    await sleep(POLL_MS);
    const { bytes } = task.log.since(seen);
    seen = task.log.end;
    if (bytes.length > 0) onOutput(bytes);
    yield bytes.length > 0;
  }
}

function tryCompile(pattern: string): RegExp | undefined {
  try {
    return new RegExp(pattern, "m");
  } catch {
    // The pattern is no regular expression, so it is matched only as plain text.
    return undefined;
  }
}

/**
 * Removes the echo of what was typed. A line editor shows only the end of a long line, and while the output may
 * continue, it may stop in the middle of an echo.
 */
export function withoutEcho(text: string, typed: string, mayContinue: boolean): string {
  const lines = text.split("\n");
  let next = 0;
  for (const line of typed.split(/[\r\n]/).filter(Boolean)) {
    const end = line.slice(-ECHO_END_CHARS);
    const index = lines.findIndex((each, at) => at >= next && at < lines.length - 1 && each.endsWith(end));
    if (index < 0) {
      const unfinished = lines.at(-1)?.trim().slice(-ECHO_END_CHARS) ?? "";
      if (mayContinue && line.includes(unfinished)) lines.pop();
      break;
    }
    const echoed = lines[index] ?? "";
    lines[index] = echoed.endsWith(line) ? echoed.slice(0, -line.length) : "";
    next = index + 1;
  }
  return lines.join("\n");
}
