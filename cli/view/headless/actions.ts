// Draws an Action as lines of plain text.

import type { Result } from "../../../proto/gen/qi/v1/types.ts";
import {
  type ActionView,
  isExplainedByTests,
  isHook,
  isOnOldCode,
  runsCommand,
  startsTask,
} from "../../client/actions.ts";
import { MARKS } from "../marks.ts";
import { describePort } from "../ports.ts";
import { formatDuration, type Line, oneLine, plain } from "../text.ts";
import { sayInEnglish } from "../words/index.ts";

const FAILURE_TAIL_LINES = 6;
const DIFF_LINES = 8;
const MAX_LINE_CHARS = 160;
const CHECK_LABELS: Record<ActionView["files"], string> = {
  final: "check",
  original: "check (your tests as they were)",
  baseline: "check (before the changes)",
  proof: "check (new tests, old code)",
};

export function labelAction(action: ActionView): string {
  const name = nameAction(action);
  return action.prepared ? `${name} ${oneLine(action.prepared.summary)}` : name;
}

/** `↳` marks a call that the model's JavaScript program made. */
export function nameAction({ check, files, tool, by, delivery }: ActionView): string {
  if (check) return CHECK_LABELS[files];
  if (delivery) return delivery === "check" ? "check (on the commit)" : "deliver:";
  return by === "program" ? `↳ ${oneLine(tool, 40)}` : oneLine(tool, 40);
}

/** Only commands are announced, because they can take long. */
export function drawActionStart(action: ActionView): Line[] {
  return runsCommand(action) && !isHook(action) ? [{ tone: "normal", text: `▸ ${labelAction(action)}` }] : [];
}

export function drawActionResult(action: ActionView): Line[] {
  const { result } = action;
  if (!result) return [];
  const ports = result.ports.map(
    (port): Line => ({
      tone: port.state === "forwarded" ? "good" : "caution",
      text: sayInEnglish(...describePort(port)),
    }),
  );
  return [...drawOutcome(action, result), ...ports];
}

function drawOutcome(action: ActionView, result: Result): Line[] {
  const [mark, markTone] = MARKS[result.outcome];
  const tone = markTone === "good" ? "normal" : markTone;
  const heading = `${mark} ${labelAction(action)}`;
  if (startsTask(action) && result.outcome === "completed") {
    // The executor reports a background task's state on a line such as "[t1 …]".
    const taskStates = result.output.match(/^\[t\d+ .*\]$/gm) ?? [];
    return [{ tone, text: `  ${mark} ${oneLine(taskStates.join(" "))}` }];
  }
  if (isHook(action)) {
    const details = result.diff ? drawDiff(result.diff) : drawOutput(result);
    return [{ tone, text: heading }, ...details];
  }
  if (runsCommand(action) && action.startedAtMs !== undefined) {
    // A command can fail with the exit code 0, as when Qi takes its work back.
    const isToldByExitCode = Boolean(result.exitCode) || (result.exitCode === 0 && result.outcome === "completed");
    const exitStatus = isToldByExitCode ? `exit ${result.exitCode}` : `${result.outcome} (${result.code})`;
    const isProof = action.files === "proof" && result.tests?.failures.length;
    const ending = isProof ? `${exitStatus}, as it should without the change` : `${mark} ${exitStatus}`;
    const text = `  ${ending} · ${formatDuration(action.tookMs ?? 0)}`;
    return [...drawFailedTests(action, result), ...drawOutput(result), { tone: isProof ? "normal" : tone, text }];
  }
  if (result.outcome === "completed") return [{ tone, text: heading }, ...drawDiff(result.diff)];
  const [reason = ""] = result.output.split("\n");
  return [{ tone, text: `${heading} · ${result.outcome}: ${oneLine(reason, 200)}` }];
}

function drawFailedTests(action: ActionView, { tests }: Result): Line[] {
  const { failures = [], counts } = tests ?? {};
  const texts = failures.flatMap(({ name, assertion }) => {
    const details = assertion && !isOnOldCode(action) ? plain(assertion).split("\n") : [];
    return [`✗ ${oneLine(name)}`, ...details.map((line) => `  ${line}`)];
  });
  const unlisted = (counts?.failed ?? 0) - failures.length;
  if (unlisted > 0) texts.push(`… ${unlisted} more failed`);
  return texts.map((text) => ({ tone: "quiet", text: `  │ ${clip(text)}` }));
}

/**
 * Shows the tail of a failed command's output, unless its tests say what failed. Otherwise it shows only the executor's
 * notes. The patterns match the bracketed notes from executor/process/command.ts and executor/sandbox/hints/hint.ts.
 */
function drawOutput(result: Result): Line[] {
  const { outcome, output } = result;
  const lines = plain(output)
    .split("\n")
    .filter((line) => line.trim() && !/^\[exit code \d+\]$/.test(line));
  const shown =
    outcome === "completed" || isExplainedByTests(result)
      ? lines.filter((line) => /^\[(left running|sandbox:)/.test(line))
      : lines.slice(-FAILURE_TAIL_LINES);
  // A sandbox hint ends with the flag to add, so it gets a much higher length limit.
  return shown.map((line) => ({
    tone: "quiet",
    text: `  │ ${line.startsWith("[sandbox:") ? oneLine(line, 1000) : clip(line)}`,
  }));
}

function drawDiff(diff: string): Line[] {
  const changed = plain(diff)
    .split("\n")
    .filter((line) => /^[+-]/.test(line) && !/^(---|\+\+\+) ("?[ab]\/|\/dev\/null)/.test(line));
  const lines = changed
    .slice(0, DIFF_LINES)
    .map((line): Line => ({ tone: line[0] === "+" ? "good" : "bad", text: `  ${clip(line)}` }));
  if (changed.length > DIFF_LINES) lines.push({ tone: "quiet", text: `  … ${changed.length - DIFF_LINES} more lines` });
  return lines;
}

function clip(line: string): string {
  return line.length > MAX_LINE_CHARS ? `${line.slice(0, MAX_LINE_CHARS - 1).toWellFormed()}…` : line;
}
