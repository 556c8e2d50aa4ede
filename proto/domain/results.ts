import { type ActionOutcome, Result } from "../gen/qi/v1/types.ts";

/** A Result for any outcome but completed. */
export function failureResult(
  outcome: Exclude<ActionOutcome, "completed" | "unsettled">,
  code: string,
  output: string,
): Result {
  return Result.create({ outcome, code, output });
}
