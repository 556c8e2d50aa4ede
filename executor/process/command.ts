import { failureResult } from "../../proto/domain/results.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { touchedBy } from "../files/touched.ts";
import { tell } from "../sandbox/hints/hint.ts";
import { hintsFor } from "../sandbox/hints/index.ts";
import type { Outcome } from "../sandbox/instance.ts";
import type { Apart, Placement } from "../sandbox/sandboxes.ts";
import { type Context, completed } from "../tools/tool.ts";
import { Capture, Masker } from "./output.ts";

/** Runs a command line in a sandbox, and says how it went in the model's terms. */
export async function runCommand(
  line: string,
  timeoutMs: number,
  where: Placement | Apart,
  context: Context,
  variables?: Record<string, string>,
): Promise<Result> {
  const { scope, sandbox, sandboxes, signal } = context;
  const capture = new Capture();
  const masker = new Masker(scope.secrets, (chunk) => {
    capture.add(chunk);
    context.onOutput(chunk);
  });
  const startMs = Date.now();
  const writers = where === "session" ? [] : context.tasks.writersOf(scope.workspace);
  const command = { line, variables, timeoutMs, signal, onOutput: masker.add };
  const outcome = await (typeof where === "object"
    ? where.run(command)
    : sandboxes.run(scope, sandbox, where, command));
  const maskedKeys = masker.finish();
  const { output, artifact, masked } = await capture.finish(context);
  const verdict = judge(outcome, timeoutMs);
  const { remarks, wanted, blocked } = remarksOn(outcome, line, output, context);
  if (writers.length > 0) remarks.push(`[sandbox: meanwhile, files could be changed by task ${writers.join(", ")}]`);
  return {
    ...verdict,
    artifact,
    masked: maskedKeys + masked,
    blocked,
    touched: where === "session" ? touchedBy(line, startMs, scope) : [],
    wantedFlags: wanted,
    output: [output, ...remarks, verdict.output].filter(Boolean).join("\n"),
  };
}

/** What the sandbox did about a command, and the flags that would have let it through. */
export function remarksOn(
  outcome: Outcome,
  line: string,
  output: string,
  { scope, sandbox }: Pick<Context, "scope" | "sandbox">,
): { remarks: string[]; wanted: string[]; blocked: boolean } {
  const { survivors, reverted, removedSettings = [] } = outcome;
  const hints = hintsFor(outcome, line, output, sandbox, scope);
  return {
    remarks: [
      ...(survivors.length > 0 ? [`[left running, and stopped: ${[...new Set(survivors)].join(", ")}]`] : []),
      ...hints.map(tell),
      ...removedSettings.map((path) => `[sandbox: a command had made ${path}, which was removed before this check]`),
      ...(reverted.length > 0 ? [`[sandbox: commands may not make or change ${reverted.join(", ")}]`] : []),
    ],
    wanted: hints.flatMap(({ flag }) => flag ?? []),
    blocked: sandbox.kind !== "host" && hints.length + reverted.length > 0,
  };
}

export function judge(outcome: Outcome, timeoutMs: number): Result {
  switch (outcome.how) {
    case "exited": {
      const { exitCode, reverted } = outcome;
      if (reverted.length > 0) return { ...failureResult("failed", "PROTECTED_PATH_CHANGED", ""), exitCode };
      if (exitCode === 0) return completed("", { exitCode });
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
