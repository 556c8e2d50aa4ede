import type { TestNames } from "../gen/qi/v1/checks.ts";
import { listSome } from "./list-some.ts";

/** Lists the first few tests for a sentence. Returns an empty text if there are none. */
export function listNames(tests: TestNames | undefined, most = 5): string {
  return listSome(tests?.names ?? [], most, tests?.count);
}
