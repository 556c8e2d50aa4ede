import { runInNewContext } from "node:vm";
import { codeOf } from "../proto/runtime/errors.ts";

/**
 * A text can be built to take a parser for ever, and the executor serves every Session.
 * Gives nothing if the work runs out of time or of stack.
 */
export function bounded<T>(work: () => T, timeoutMs: number): T | undefined {
  try {
    return runInNewContext("work()", { work }, { timeout: timeoutMs });
  } catch (error) {
    if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT" && !/timed out|call stack/.test(String(error))) throw error;
    return undefined;
  }
}
