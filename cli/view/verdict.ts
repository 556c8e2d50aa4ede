import type { Evidence } from "../../proto/gen/qi/v1/events.ts";
import type { RunEnding } from "../client/run-summary.ts";
import { oneLine, type Tone } from "./text.ts";
import type { Phrase, Word } from "./words/index.ts";

interface Verdict {
  tone: Tone;
  phrase: Phrase;
}

/**
 * Says whether the checks verified a Run. Returns undefined if it is not verified, no check failed and no file changed.
 */
export function describeVerdict({ ended, evidence, workspaceDiff }: RunEnding): Verdict | undefined {
  if (ended.verified) return { tone: "good", phrase: ["verified", evidence.map(nameCheck).join(", ")] };
  const failed = evidence.findLast(({ passed }) => !passed);
  if (failed) return { tone: "bad", phrase: [chooseFailureMessage(failed), nameCheck(failed), failed.exitCode ?? ""] };
  return workspaceDiff?.changed ? { tone: "caution", phrase: ["unchecked"] } : undefined;
}

function nameCheck({ command }: Evidence): string {
  return oneLine(command, 60);
}

/** A non-empty `putBack` means that the check failed once its own files, such as tests, were restored. */
function chooseFailureMessage({ putBack, exitCode }: Evidence): Word {
  if (putBack.length > 0) return "checkAltered";
  return exitCode === undefined ? "checkFailed" : "checkExited";
}
