import { messageOf, rethrowIfBug } from "../../../proto/sys/errors.ts";

const MAX_PROBLEM_CHARS = 2000;

/** Returns undefined if `work` fails, and notes why, because one file's mistake should not stop a Run. */
export type TryReading = <T>(work: () => T) => T | undefined;

export function createTryReading(note: (problem: string) => unknown): TryReading {
  return (work) => {
    try {
      return work();
    } catch (error) {
      rethrowIfBug(error);
      note(`Left out: ${messageOf(error).slice(0, MAX_PROBLEM_CHARS).toWellFormed()}`);
      return undefined;
    }
  };
}
