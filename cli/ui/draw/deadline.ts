import { bounded } from "../../../proto/runtime/bounded.ts";

/** Nothing, if a parser fails or takes longer: the text is then shown plain. */
export function within<T>(ms: number, work: () => T): T | undefined {
  try {
    return bounded(work, ms);
  } catch {
    return undefined;
  }
}
