import type { Evidence } from "../../proto/gen/qi/v1/events.ts";
import type { RunEnding } from "../client/run-summary.ts";
import { oneLine, type Tone } from "./text.ts";
import type { Phrase, Word } from "./words/index.ts";

interface Verdict {
  tone: Tone;
  phrase: Phrase;
}

/** Says whether the checks verified a Run. Returns undefined if there was no result and no file changed. */
export function describeVerdict({ ended, evidence, workspaceDiff }: RunEnding): Verdict | undefined {
  if (ended.verified) return { tone: "good", phrase: ["verified", evidence.map(nameCheck).join(", ")] };
  const failed = evidence.findLast(({ passed }) => !passed);
  if (failed) return { tone: "bad", phrase: [chooseFailureWord(failed), nameCheck(failed), failed.exitCode ?? ""] };
  return workspaceDiff?.changed ? { tone: "caution", phrase: ["unchecked"] } : undefined;
}

function nameCheck({ command }: Evidence): string {
  return oneLine(command, 60);
}

function chooseFailureWord({ putBack, exitCode }: Evidence): Word {
  if (putBack.length > 0) return "checkAltered";
  return exitCode === undefined ? "checkFailed" : "checkExited";
}
