import { failureResult } from "../../proto/domain/results.ts";
import type { FileVersion, Result } from "../../proto/gen/qi/v1/types.ts";
import { codeOf, messageOf } from "../../proto/sys/errors.ts";

const MAX_MESSAGE_CHARS = 16_000;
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

/** A call that did not work out. The message should let the model succeed in one more Step. */
export class ToolFailure extends Error {
  readonly result: Result;

  constructor(
    code: string,
    message: string,
    more: { outcome?: "denied" | "cancelled"; seen?: FileVersion[]; wanted?: string[] } = {},
  ) {
    super(message);
    this.result = {
      ...failureResult(more.outcome ?? "failed", code, message.slice(0, MAX_MESSAGE_CHARS)),
      seen: more.seen ?? [],
      wantedFlags: more.wanted ?? [],
    };
  }
}

export function resultOf(error: unknown): Result {
  if (error instanceof ToolFailure) return error.result;
  return new ToolFailure(SYSTEM_CODES[codeOf(error) ?? ""] ?? "TOOL_ERROR", messageOf(error)).result;
}
