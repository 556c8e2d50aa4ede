import { messageOf, rethrowIfBug } from "../../../proto/sys/errors.ts";

const MAX_PROBLEM_CHARS = 2000;

/** Runs `read`. If it throws, this records a warning and returns undefined, so one invalid file does not stop a Run. */
export type TryReading = <T>(read: () => T) => T | undefined;

export function createTryReading(warn: (problem: string) => unknown): TryReading {
  return (read) => {
    try {
      return read();
    } catch (error) {
      rethrowIfBug(error);
      warn(`Left out: ${messageOf(error).slice(0, MAX_PROBLEM_CHARS).toWellFormed()}`);
      return undefined;
    }
  };
}
