import { createContext, Script } from "node:vm";
import { codeOf } from "./errors.ts";

let context: { work?: () => unknown } | undefined;

/**
 * Runs synchronous work, and returns undefined if it runs out of time or of stack. A small text can keep a parser busy
 * for ever, which would stop the executor for every Session, or the client from reading keys.
 */
export function runWithTimeLimit<T>(work: () => T, timeoutMs: number): T | undefined {
  context ??= createContext({});
  context.work = work;
  try {
    return new Script("work()").runInContext(context, { timeout: timeoutMs });
  } catch (error) {
    const hitLimit = codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT" || /timed out|call stack/.test(String(error));
    if (hitLimit) return undefined;
    throw error;
  } finally {
    delete context.work;
  }
}
