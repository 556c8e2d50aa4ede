// Notes that tell the model how to use its tools, after a command that ran into one of their limits.
import { MAX_TIMEOUT_MS } from "../base/limits.ts";
import type { CommandEnding } from "../sandbox/resident-shell.ts";
import { splitCommands } from "../syntax/shell-words.ts";

/** The executor cannot tell whether the model's `shell` tool has `background`, so these words are true either way. */
const USE_BACKGROUND = "set background, if shell has that parameter, and leave out & and nohup";
const PATCH_PROGRAM = /^apply[_-]?patch$/;
const PATCH_PROGRAM_MISSING = /\bapply[_-]?patch\W+(command )?not found/;
/** Matches a stash that is popped only if the commands in between succeed. */
const POPS_ON_SUCCESS = /\bgit stash\b[^;\n]*&&\s*git stash (pop|apply)\b/;
const NOT_FOUND_EXIT_CODE = 127;

export function adviseOnCommand(ending: CommandEnding, line: string, output: string, timeoutMs: number): string[] {
  const advice = adviseOnPatching(ending, line, output);
  if (ending.survivors.length > 0) {
    advice.push(`[to keep a process running, ${USE_BACKGROUND}. Otherwise start it and use it in one command]`);
  }
  const hasSucceeded = ending.how === "exited" && ending.exitCode === 0;
  if (!hasSucceeded && POPS_ON_SUCCESS.test(line)) {
    advice.push(
      "[the stash may not have been popped, and it holds the user's uncommitted work too. See git stash list]",
    );
  }
  if (ending.how === "timedOut") {
    const forSlow = timeoutMs < MAX_TIMEOUT_MS ? `raise timeout_ms, up to ${MAX_TIMEOUT_MS}` : "split the work";
    advice.push(`[if it needs longer, ${forSlow}. If it never ends, as a server does, ${USE_BACKGROUND}]`);
  }
  return advice;
}

export function adviseOnTask(ending: CommandEnding, line: string, output: string): string[] {
  const advice = adviseOnPatching(ending, line, output);
  if (ending.survivors.length > 0) advice.push("[a task ends with its command, so leave out & and nohup]");
  return advice;
}

/** The shell's message may be in another language, so its exit code counts too. */
function adviseOnPatching(ending: CommandEnding, line: string, output: string): string[] {
  const lacksProgram = ending.how === "exited" && ending.exitCode === NOT_FOUND_EXIT_CODE;
  const isMissing =
    PATCH_PROGRAM_MISSING.test(output) ||
    (lacksProgram && splitCommands(line).some(({ words }) => PATCH_PROGRAM.test(words[0] ?? "")));
  if (!isMissing) return [];
  return [
    "[apply_patch is not a command. Call the apply_patch tool with the patch as its input, or edit if you have that]",
  ];
}
