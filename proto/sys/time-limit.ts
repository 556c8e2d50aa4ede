import { createContext, Script } from "node:vm";

let runner: { context: { work?: () => unknown }; script: Script } | undefined;

/**
 * Runs synchronous work, and returns undefined if it runs out of time or of stack. A small text can keep a parser busy
 * for ever, which would stop the executor for every Session, or the client from reading keystrokes.
 */
export function runWithTimeLimit<T>(work: () => T, timeoutMs: number): T | undefined {
  runner ??= { context: createContext({}), script: new Script("work()") };
  const { context, script } = runner;
  context.work = work;
  try {
    return script.runInContext(context, { timeout: timeoutMs, displayErrors: false });
  } catch (error) {
    // The error may come from the other context, so `instanceof` cannot tell its class.
    const isLate = Object(error).code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
    if (isLate || /^RangeError: .*call stack/.test(String(error))) return undefined;
    throw error;
  } finally {
    delete context.work;
  }
}
