// Runs a command in a sandbox, and turns its output and its outcome into a Result.
import { failureResult } from "../../proto/domain/results.ts";
import type { Blocker } from "../../proto/gen/qi/v1/checks.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { completedResult } from "../base/results.ts";
import { listTouchedFiles } from "../files/touched-files.ts";
import { formatHint } from "../sandbox/hints/hint.ts";
import { findHints } from "../sandbox/hints/index.ts";
import type { Layout } from "../sandbox/layout.ts";
import type { CommandOutcome } from "../sandbox/running-sandbox.ts";
import type { IsolatedSandbox, Placement } from "../sandbox/sandboxes.ts";
import { describeFullTmp } from "../sandbox/tmp-guard.ts";
import { adviseOnCommand } from "./advice.ts";
import type { CommandContext } from "./context.ts";
import { Masker } from "./masker.ts";
import { OutputCapture } from "./output.ts";

/** Matches the flags whose access the model can also ask the user for, with the `needs` argument of a `shell` call. */
const FLAG_LIKE_NEEDS = /^--(allow network|allow-domain|add-dir|writable-dir|allow-socket|reveal)\b/;
const HOW_TO_ASK = "[sandbox: the user is here. To ask them, send the command again with needs]";

interface CommandRunContext extends CommandContext {
  /** This is used to warn, in a check's result, that a background task could have changed files during the check. */
  tasks: { listWritersOf(workspace: string): string[] };
}

export interface CommandOptions {
  variables?: Record<string, string>;
  /** The command is the model's own, so its result may say how to send it differently. */
  advises?: boolean;
  /** It is called when the command has ended, with what its sandbox showed. It returns the result to report. */
  amendResult?(result: Result, layout: Layout): Promise<Result>;
}

/**
 * Runs a command line, and returns its masked and trimmed output with notes for the model. `where` chooses the sandbox:
 * "session" is the long-lived one that a Session's commands share, and any other value gives a separate one.
 */
export async function runCommand(
  commandLine: string,
  timeoutMs: number,
  where: Placement | { isolated: IsolatedSandbox },
  context: CommandRunContext,
  { variables, advises, amendResult }: CommandOptions = {},
): Promise<Result> {
  const { scope, sandbox, sandboxes, signal } = context;
  const capture = new OutputCapture();
  const masker = new Masker(scope.secrets, (chunk) => {
    capture.add(chunk);
    context.onOutput(chunk);
  });
  const startMs = Date.now();
  const writers = where === "session" ? [] : context.tasks.listWritersOf(scope.workspace);
  const command = { line: commandLine, variables, timeoutMs, signal, onOutput: masker.add };
  const hasOwnSandbox = typeof where === "object" && "isolated" in where;
  const outcome = await (hasOwnSandbox ? where.isolated.run(command) : sandboxes.run(scope, sandbox, where, command));
  const maskedInStream = masker.finish();
  const { output, artifact, masked } = await capture.finish(context);
  const statusResult = resultOfOutcome(outcome, timeoutMs);
  const { remarks, wantedFlags, blocked, blocker } = explainOutcome(outcome, commandLine, output, context);
  if (writers.length > 0) remarks.push(`[sandbox: meanwhile, files could be changed by task ${writers.join(", ")}]`);
  if (advises && scope.canAsk && FLAG_LIKE_NEEDS.test(blocker?.flag ?? "")) remarks.push(HOW_TO_ASK);
  if (advises) remarks.push(...adviseOnCommand(outcome, commandLine, output, timeoutMs));
  const result: Result = {
    ...statusResult,
    artifact,
    masked: maskedInStream + masked,
    blocked,
    blocker,
    touched: where === "session" ? listTouchedFiles(commandLine, startMs, scope) : [],
    wantedFlags,
    output: [output, ...remarks, statusResult.output].filter(Boolean).join("\n"),
  };
  return amendResult ? amendResult(result, outcome.layout) : result;
}

/**
 * Explains how the sandbox affected a command. `remarks` are notes for the model, `wantedFlags` are the flags that
 * would lift the restrictions, and `blocked` is true if the sandbox seems to have stopped something.
 * `blocker` is the first of those restrictions that the user can lift.
 */
export function explainOutcome(
  outcome: CommandOutcome,
  commandLine: string,
  output: string,
  { scope, sandbox }: Pick<CommandContext, "scope" | "sandbox">,
): { remarks: string[]; wantedFlags: string[]; blocked: boolean; blocker?: Blocker } {
  const { survivors, reverted, editedPackageFiles, removedSettings = [] } = outcome;
  const hints = findHints(outcome, commandLine, output, sandbox, scope);
  const remarks: string[] = [];
  if (survivors.length > 0) remarks.push(`[left running, and stopped: ${[...new Set(survivors)].join(", ")}]`);
  remarks.push(...hints.map(formatHint));
  for (const path of removedSettings) {
    remarks.push(`[sandbox: a command had made ${path}, which was removed before this check]`);
  }
  if (reverted.length > 0) remarks.push(`[sandbox: commands may not make or change ${reverted.join(", ")}]`);
  if (editedPackageFiles.length > 0) {
    const paths = editedPackageFiles.join(", ");
    remarks.push(`[sandbox: an edit to an installed package would not reach the user, so Qi put back ${paths}]`);
  }
  const liftable = hints.find(({ flag, isIncidental }) => flag && !isIncidental);
  return {
    remarks,
    blocker: liftable && { cause: liftable.text, flag: liftable.flag ?? "" },
    wantedFlags: hints.flatMap(({ flag }) => flag ?? []),
    blocked: sandbox.kind !== "host" && hints.length + reverted.length > 0,
  };
}

export function resultOfOutcome(outcome: CommandOutcome, timeoutMs: number): Result {
  if (outcome.fullTmp && outcome.how !== "unconfirmed") {
    return failureResult("failed", "DISK_FULL", `[${describeFullTmp(outcome.fullTmp)}]`);
  }
  switch (outcome.how) {
    case "exited": {
      const { exitCode, reverted } = outcome;
      if (reverted.length > 0) return { ...failureResult("failed", "PROTECTED_PATH_CHANGED", ""), exitCode };
      if (exitCode === 0) return completedResult("", { exitCode });
      return { ...failureResult("failed", "NONZERO_EXIT", `[exit code ${exitCode}]`), exitCode };
    }
    case "timedOut":
      return failureResult("failed", "TIMEOUT", `[timed out after ${timeoutMs} ms, and was stopped]`);
    case "cancelled":
      return failureResult("cancelled", "CANCELLED", "[cancelled; it may have partly run]");
    case "sandboxLost":
      return failureResult("failed", "SANDBOX_LOST", "[the sandbox ended under this command; it may have partly run]");
    case "unconfirmed":
      return failureResult("indeterminate", "STOP_UNCONFIRMED", "[it was told to stop, and may still be running]");
  }
}
