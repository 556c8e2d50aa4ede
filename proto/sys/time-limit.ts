import { createContext, Script } from "node:vm";
import { codeOf } from "./errors.ts";

let context: { work?: () => unknown } | undefined;

/**
 * A small text can take a parser for ever, while the executor serves every Session and the client reads keys.
 * Gives nothing if the work runs out of time or of stack.
 */
export function runWithTimeLimit<T>(work: () => T, timeoutMs: number): T | undefined {
  context ??= createContext({});
  context.work = work;
  try {
    return new Script("work()").runInContext(context, { timeout: timeoutMs });
  } catch (error) {
    if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT" && !/timed out|call stack/.test(String(error))) throw error;
    return undefined;
  } finally {
    delete context.work;
  }
}
