import { runInNewContext } from "node:vm";
import { codeOf } from "../proto/runtime/errors.ts";

/** For synchronous work on hostile input, since the executor serves every Session. */
export function withDeadline<T>(timeoutMs: number, work: () => T, otherwise: () => T): T {
  try {
    return runInNewContext("work()", { work }, { timeout: timeoutMs });
  } catch (error) {
    if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT" && !/timed out|call stack/.test(String(error))) throw error;
    return otherwise();
  }
}
