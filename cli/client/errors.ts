import { errorMessage, problemOf } from "../../proto/rpc/errors.ts";
import { describeProblem, type Language } from "./problem-words/index.ts";

/** Returns what a person is told of an error, whether a service sent it or it was thrown here. */
export function describeError(error: unknown, language: Language = "en"): string {
  return describeProblem({ message: errorMessage(error), problem: problemOf(error) }, language);
}
