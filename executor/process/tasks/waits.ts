// Waiting on a task's output. A wait ends with the task, or when its call is cancelled.
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { runWithTimeLimit } from "../../../proto/sys/time-limit.ts";
import { MATCH_TIMEOUT_MS, MAX_SETTLE_MS, QUIET_MS } from "../../base/limits.ts";
import type { Context } from "../../tools/tool.ts";
import type { LiveTask } from "./live.ts";

type Caller = Pick<Context, "signal" | "onOutput">;

const POLL_MS = 25;
/** No output is read during a search, so this many times its duration passes before the next. */
const REST_PER_SEARCH = 4;
const ECHO_END_CHARS = 16;

/** Until there has been new output, and then none for a moment. */
export async function untilQuiet(task: LiveTask, caller: Caller): Promise<void> {
  let lastMs = Infinity;
  for await (const grew of polls(task, MAX_SETTLE_MS, caller)) {
    if (grew) lastMs = Date.now();
    else if (Date.now() - lastMs >= QUIET_MS) return;
  }
}

/** `typed` has just been sent, and its echo is no match. Returns why there was none, if so. */
export async function untilMatch(
  task: LiveTask,
  pattern: string,
  typed: string,
  timeoutMs: number,
  caller: Caller,
): Promise<string | undefined> {
  const expression = compile(pattern);
  const search = (): boolean | undefined => {
    const raw = stripVTControlCharacters(task.log.since(task.searchedTo).bytes.toString());
    const text = withoutEcho(raw.replace(/\r+\n/g, "\n"), typed, task.running);
    // A prompt such as "$ " or "(Pdb)" is often meant as it is written.
    return text.includes(pattern) || runWithTimeLimit(() => expression?.test(text) ?? false, MATCH_TIMEOUT_MS);
  };
  let found = search();
  if (found === false) {
    let [unsearched, dueMs] = [false, 0];
    for await (const grew of polls(task, timeoutMs, caller)) {
      unsearched ||= grew;
      const startMs = Date.now();
      if (!unsearched || startMs < dueMs) continue;
      found = search();
      if (found !== false) break;
      [unsearched, dueMs] = [false, Date.now() + REST_PER_SEARCH * (Date.now() - startMs)];
    }
    if (found === false) found = search();
  }
  // A prompt often follows, and input that came ahead of it would be echoed twice.
  if (found) await sleep(2 * POLL_MS);
  if (found === undefined) return "[wait_for takes too long to match; give a simpler pattern]";
  return found ? undefined : `[nothing matched wait_for${task.running ? ` within ${timeoutMs} ms` : ""}]`;
}

/** Says each time whether there is more output. */
async function* polls(task: LiveTask, timeoutMs: number, { signal, onOutput }: Caller): AsyncGenerator<boolean> {
  let seen = task.log.end;
  for (const deadline = Date.now() + timeoutMs; task.running && !signal.aborted && Date.now() < deadline; ) {
    await sleep(POLL_MS);
    const { bytes } = task.log.since(seen);
    seen = task.log.end;
    if (bytes.length > 0) onOutput(bytes);
    yield bytes.length > 0;
  }
}

function compile(pattern: string): RegExp | undefined {
  try {
    return new RegExp(pattern, "m");
  } catch {
    return undefined;
  }
}

/** A line editor shows only the end of a long line. While `more` may come, the text may stop in the middle of an echo. */
function withoutEcho(text: string, typed: string, more: boolean): string {
  const lines = text.split("\n");
  let next = 0;
  for (const line of typed.split(/[\r\n]/).filter(Boolean)) {
    const end = line.slice(-ECHO_END_CHARS);
    const at = lines.findIndex((each, index) => index >= next && index < lines.length - 1 && each.endsWith(end));
    if (at >= 0) {
      const echoed = lines[at] ?? "";
      [lines[at], next] = [echoed.endsWith(line) ? echoed.slice(0, -line.length) : "", at + 1];
    } else {
      if (more && line.includes(lines.at(-1)?.trim().slice(-ECHO_END_CHARS) ?? "")) lines.pop();
      break;
    }
  }
  return lines.join("\n");
}
