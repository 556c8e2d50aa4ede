import { createContext, Script } from "node:vm";

let context: { work?: () => unknown } | undefined;
const script = new Script("work()");

/** Nothing, if it fails or takes longer. Some small texts take a parser minutes, during which no key would be read. */
export function within<T>(ms: number, work: () => T): T | undefined {
  context ??= createContext({});
  context.work = work;
  try {
    return script.runInContext(context, { timeout: ms });
  } catch {
    return undefined;
  }
}
