// Waits for a background task's output. A wait also ends if the task exits or the tool call is cancelled.

import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { runWithTimeLimit } from "../../../proto/sys/time-limit.ts";
import { MATCH_TIMEOUT_MS, MAX_QUIET_WAIT_MS, QUIET_MS } from "../../base/limits.ts";
import type { CommandContext } from "../context.ts";
import type { LiveTask } from "./live-task.ts";

type Caller = Pick<CommandContext, "signal" | "onOutput">;

const POLL_MS = 25;
/** A search blocks the event loop, so the pause before the next one is this multiple of the time that it took. */
const SEARCH_PAUSE_FACTOR = 4;
/** An echoed line is recognised by this many characters at its end. */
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
 * Waits for `pattern` in the output. Returns undefined on a match, or else the reason for the model. `typed` is the
 * input that was just sent, whose terminal echo is excluded from the search.
 */
export async function waitForMatch(
  task: LiveTask,
  pattern: string,
  typed: string,
  timeoutMs: number,
  caller: Caller,
): Promise<string | undefined> {
  const expression = tryCompile(pattern);
  // The search returns undefined if the regular expression times out.
  const search = (): boolean | undefined => {
    const raw = stripVTControlCharacters(task.log.since(task.searchedTo).bytes.toString());
    const text = withoutEcho(raw.replace(/\r+\n/g, "\n"), typed, task.running);
    // The pattern is also tried literally, since the model often gives a prompt such as "$ " or "(Pdb)" unescaped.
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
      nextSearchMs = Date.now() + SEARCH_PAUSE_FACTOR * (Date.now() - startMs);
    }
    if (found === false) found = search();
  }
  // This gives the program time to print its prompt. Input that is sent before the prompt would be echoed twice.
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
    // The pattern is not a valid regular expression, so it is matched only literally.
    return undefined;
  }
}

/**
 * Removes the terminal's echo of `typed`. Lines are matched by their endings, since a line editor shows only the end of
 * a long line. With `mayContinue`, the last line may be a partial echo, and is then removed too.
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
