// What the runtime tells the model of its checks.

import { listNames } from "../../../proto/domain/test-names.ts";
import type { RunEnded, RunStarted } from "../../../proto/gen/qi/v1/events.ts";
import type { Check, Result } from "../../../proto/gen/qi/v1/types.ts";
import { hasOnlyOldFailures, ranNoTest } from "../gate.ts";
import { fromRuntime } from "../notes-to-model.ts";
import type { RunState } from "../state.ts";
import { isModelsToFix } from "../stops.ts";
import { currentResult, progressOf } from "./runs.ts";

const MAX_NAMED_TESTS = 20;
/** The baseline's failures are only background, so the model gets less of them than of a final run's. */
const MAX_BASELINE_CHARS = 2000;

export const TRY_YOUR_WORK: string = fromRuntime(
  "You have run nothing since your last edit, and this Run has no check. If there is a way to try your change, try it. Then give your whole answer again.",
);

/** Returns an empty text if the baseline could not be started. */
export function noteOnBaseline({ command }: Check, { check: outcome, output }: Result): string {
  if (!outcome) return "";
  const before = `Before any change of yours, \`${command}\``;
  if (outcome.passed) return fromRuntime(`${before} passed.`);
  const named = outcome.tests?.failed ? output.slice(0, MAX_BASELINE_CHARS) : output.slice(-MAX_BASELINE_CHARS);
  return fromRuntime(`${before} already failed:\n\n${named.toWellFormed()}`);
}

/** `isRepeated` means that the model has been told of this same run before. */
export function noteOnFailedCheck(run: RunState, check: Check, isRepeated: boolean): string {
  const subject = `The check \`${check.command}\``;
  const { final, findings } = progressOf(run, check);
  if (isRepeated) return fromRuntime(`${subject} still fails, since nothing has changed. The work is not done.`);
  const output = final?.output ?? "";
  if (final?.outcome?.passed && ranNoTest(final))
    return fromRuntime(`${subject} ran no test, so the work is not checked.\n\n${output}`);
  if (hasOnlyOldFailures(run, check)) {
    const advice = "If that is part of your task, fix it. If it is not, change nothing and say so.";
    return fromRuntime(
      `${subject} fails, and only in tests that also failed before your changes. ${advice}\n\n${output}`,
    );
  }
  const old = listNames(findings?.alreadyFailing, MAX_NAMED_TESTS);
  const hasFailedBefore = !final?.outcome?.tests && currentResult(run, check, "baseline")?.outcome?.passed === false;
  const lines = [`${subject} failed, so the work is not done. Fix the cause.`];
  if (old) lines.push(`These also failed before your changes: ${old}.`);
  if (hasFailedBefore) lines.push("It also failed before your changes.");
  return fromRuntime(`${lines.join(" ")}\n\n${output}`);
}

/** Returns what the model has to know of the checks if the Run is carried on, or an empty text. */
export function noteOnEnding(run: RunState, { reason, message, checks, problem }: RunEnded): string {
  const check = run.settings.checks.find(({ command }) => command === problem?.values.command);
  if (!check || checks.length === 0) return "";
  if (reason === "review") {
    const output = currentResult(run, check, "original")?.output ?? "";
    return fromRuntime(`${message}\nSo it proves nothing yet.\n\n${output}`.trimEnd());
  }
  return isModelsToFix({ reason, problem }) ? noteOnFailedCheck(run, check, false) : "";
}

/** Returns an empty text unless the resumed Run had parked for a review, which the user has now accepted. */
export function noteOnAcceptance(earlier: RunState | undefined, { acceptsChanges }: RunStarted): string {
  const isAccepted = acceptsChanges && earlier?.ended?.reason === "review";
  return isAccepted ? fromRuntime("The user has reviewed those changes, and has accepted them.") : "";
}
