import { isRefusal } from "../../proto/rpc/errors.ts";
import { describeError } from "../client/errors.ts";
import type * as Api from "./api.d.ts";

export class QiError extends Error implements Api.QiError {
  override readonly name = "QiError";
  readonly code: Api.QiError["code"];

  constructor(message: string, code: Api.QiError["code"] = "FAILED", cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
  }
}

export function toQiError(error: unknown): QiError {
  if (error instanceof QiError) return error;
  return isRefusal(error)
    ? new QiError(describeError(error), "USAGE")
    : new QiError(describeError(error), "FAILED", error);
}
