import { messageOf } from "../../proto/runtime/errors.ts";

/** Gives nothing if `work` fails, and notes why. One file's mistake should not stop a Run. */
export type Attempt = <T>(work: () => T) => T | undefined;

export function attempting(note: (problem: string) => unknown): Attempt {
  return (work) => {
    try {
      return work();
    } catch (error) {
      return void note(`Left out: ${messageOf(error)}`);
    }
  };
}
