import type { TestNames } from "../gen/qi/v1/checks.ts";

/** Lists the first few tests for a sentence. Returns an empty text if there are none. */
export function listNames(tests: TestNames | undefined, most = 5): string {
  const names = tests?.names.slice(0, most) ?? [];
  const others = (tests?.count ?? 0) - names.length;
  return others > 0 ? `${names.join(", ")} and ${others} more` : names.join(", ");
}
