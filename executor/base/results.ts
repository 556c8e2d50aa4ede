import { failureResult } from "../../proto/domain/results.ts";
import { type FileVersion, Result } from "../../proto/gen/qi/v1/types.ts";

const MAX_MESSAGE_CHARS = 16_000;

/** An expected failure of a tool call. The message should let the model succeed in one more Step. */
export class ToolFailure extends Error {
  readonly result: Result;

  /**
   * `seen` has the versions of files that the failure shows to the model, which then counts as having read them.
   * `wantedFlags` are the command-line flags that would allow what was refused.
   */
  constructor(
    code: string,
    message: string,
    more: { outcome?: "denied" | "cancelled"; seen?: FileVersion[]; wantedFlags?: string[] } = {},
  ) {
    super(message);
    this.result = {
      ...failureResult(more.outcome ?? "failed", code, message.slice(0, MAX_MESSAGE_CHARS)),
      seen: more.seen ?? [],
      wantedFlags: more.wantedFlags ?? [],
    };
  }
}

export function completedResult(output: string, more: Partial<Result> = {}): Result {
  return Result.create({ outcome: "completed", output, ...more });
}
