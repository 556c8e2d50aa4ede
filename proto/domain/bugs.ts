import type { Result } from "../gen/qi/v1/types.ts";
import { errorMessage, logError } from "../rpc/errors.ts";
import { failureResult } from "./results.ts";

/** Logs a programming error that ended a call, and returns a result that does not blame the call for it. */
export function reportBug(error: unknown): Result {
  logError(error);
  const message = `This call met a bug in Qi, which has been logged: ${errorMessage(error)}\nIt may have done part of its work. Try another way.`;
  return failureResult("failed", "INTERNAL_ERROR", message);
}
