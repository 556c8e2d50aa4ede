import { reportBug } from "../../proto/domain/bugs.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { codeOf, isProgrammingError, messageOf, Refusal } from "../../proto/sys/errors.ts";
import { ToolFailure } from "./results.ts";

/** Maps errno names to the error codes of tool results. */
const SYSTEM_CODES: Record<string, string> = {
  ENOENT: "NOT_FOUND",
  EACCES: "PERMISSION_DENIED",
  EPERM: "PERMISSION_DENIED",
  EROFS: "PERMISSION_DENIED",
  EISDIR: "NOT_A_FILE",
  ENOTDIR: "NOT_A_DIRECTORY",
  EEXIST: "ALREADY_EXISTS",
  ENOTEMPTY: "NOT_EMPTY",
  ENOSPC: "DISK_FULL",
};

/** Converts an exception into a tool call's result. A programming error is logged and reported as a bug in Qi. */
export function resultOfError(error: unknown): Result {
  if (error instanceof ToolFailure) {
    return error.cause instanceof Refusal ? { ...error.result, problem: error.cause.problem } : error.result;
  }
  if (isProgrammingError(error)) return reportBug(error);
  const code = SYSTEM_CODES[codeOf(error) ?? ""] ?? "TOOL_ERROR";
  return new ToolFailure(code, messageOf(error)).result;
}
