import type { RunEnding } from "../client/run-summary.ts";
import { oneLine, type Tone } from "./text.ts";
import type { Phrase } from "./words/index.ts";

/** What the checks say of a Run. Nothing, if none ran and nothing changed. */
export function verdictOf({
  ended: { verified },
  evidence,
  workspaceDiff,
}: RunEnding): { tone: Tone; phrase: Phrase } | undefined {
  const failed = evidence.findLast(({ passed }) => !passed);
  const commands = (failed && !verified ? [failed] : evidence).map(({ command }) => oneLine(command, 60)).join(", ");
  if (verified) return { tone: "good", phrase: ["verified", commands] };
  if (!failed) return workspaceDiff?.changed ? { tone: "caution", phrase: ["unchecked"] } : undefined;
  const word =
    failed.putBack.length > 0 ? "checkAltered" : failed.exitCode === undefined ? "checkFailed" : "checkExited";
  return { tone: "bad", phrase: [word, commands, failed.exitCode ?? ""] };
}
