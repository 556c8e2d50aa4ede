import type { Result } from "../proto/gen/qi/v1/types.ts";
import { unmet } from "../proto/runtime/results.ts";
import { Capture } from "./output.ts";
import type { Ending } from "./sandbox/runner.ts";
import type { Placement } from "./sandbox/sandboxes.ts";
import { type Context, completed } from "./tools/tool.ts";

/** Runs a command line in a sandbox, and says how it went in the model's terms. */
export async function runCommand(line: string, timeoutMs: number, where: Placement, context: Context): Promise<Result> {
  const { scope, sandbox, sandboxes, artifacts, signal } = context;
  const capture = new Capture();
  const onOutput = (chunk: Buffer): void => {
    capture.add(chunk);
    context.onOutput(chunk);
  };
  const ending = await sandboxes.use(scope, sandbox, where, signal, (runner) =>
    runner.run({ line, timeoutMs, signal, onOutput }),
  );
  const { output, artifact } = capture.finish(artifacts);
  const verdict = judge(ending, timeoutMs);
  const survivors =
    ending.survivors.length > 0 && `[left running, and stopped: ${[...new Set(ending.survivors)].join(", ")}]`;
  return { ...verdict, artifact, output: [output, survivors, verdict.output].filter(Boolean).join("\n") };
}

function judge(ending: Ending, timeoutMs: number): Result {
  switch (ending.how) {
    case "exited": {
      const { exitCode } = ending;
      if (exitCode === 0) return completed("", { exitCode });
      return { ...unmet("failed", "NONZERO_EXIT", `[exit code ${exitCode}]`), exitCode };
    }
    case "timedOut":
      return unmet("failed", "TIMEOUT", `[timed out after ${timeoutMs} ms, and was stopped]`);
    case "cancelled":
      return unmet("cancelled", "CANCELLED", "[cancelled; it may have partly run]");
    case "sandboxLost":
      return unmet("failed", "SANDBOX_LOST", "[the sandbox ended under this command; it may have partly run]");
    case "unconfirmed":
      return unmet("indeterminate", "STOP_UNCONFIRMED", "[it was told to stop, and may still be running]");
  }
}
