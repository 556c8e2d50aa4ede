// Draws the end of a Run: how it ended, what it changed, and what the user can do next.
import { asKind } from "../../../../proto/domain/run-kinds.ts";
import type { WorkspaceDiff } from "../../../../proto/gen/qi/v1/types.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import type { RunEnding } from "../../../client/run-summary.ts";
import { describeOtherChanges, hasChanges, pickNamedChanges } from "../../../view/changes.ts";
import { describeDelivery } from "../../../view/delivery.ts";
import { markOf } from "../../../view/marks.ts";
import { formatDuration, oneLine } from "../../../view/text.ts";
import { describeChecks, describeVerdict } from "../../../view/verdict.ts";
import type { Word } from "../../../view/words/index.ts";
import { formatCost } from "../cost.ts";
import type { Formatter } from "./formatter.ts";

/** When a Run parks for one of these reasons, its message is shown too. "stagnation" is a lack of progress. */
const REASONS_WITH_MESSAGE = ["budget", "credentials", "delivery", "question", "stagnation"];
const PROBLEMS_WITH_MESSAGE = [
  "checkLacksGrant",
  "checkLacksProgram",
  "checkFailedBefore",
  "checkPassesNoTest",
  "checkStoppedEarly",
  "filesKeepChanging",
];

export function drawEnding(formatter: Formatter, ending: RunEnding): string[] {
  const notes = listNotes(formatter, ending).filter(Boolean);
  return [drawHeading(formatter, ending), ...notes.flatMap((note) => formatter.wrap(note, "  "))];
}

export function drawOtherChanges(formatter: Formatter, workspaceDiff: WorkspaceDiff | undefined): string[] {
  return describeOtherChanges(formatter.say, workspaceDiff).map(({ tone, text }) => formatter.paint(tone, text));
}

function drawHeading(formatter: Formatter, { ended, tookMs }: RunEnding): string {
  const { say } = formatter;
  const { status, reason, steps, usage, costUsd } = ended;
  const [mark, tone] = markOf(status);
  const outcome = reason === "no_reason" ? say(status) : `${say(status)}: ${say(reason)}`;
  const facts = [formatDuration(tookMs)];
  if (steps > 0) facts.push(say("steps", steps));
  if (usage?.input) facts.push(formatCost(say, costUsd));
  const head = formatter.paint(tone, `${mark} ${outcome}`);
  const tail = formatter.paint("quiet", `· ${facts.join(" · ")}`);
  return formatter.clip(`${head} ${tail}`);
}

function listNotes(formatter: Formatter, ending: RunEnding): string[] {
  const { say } = formatter;
  const { ended, workspaceDiff, hasOpenWorktree } = ending;
  const { status, reason, openTodos } = ended;
  const notes: string[] = [];
  if (workspaceDiff?.changed) notes.push(describeChangedFiles(formatter, workspaceDiff, ending.wasResumed));
  if (workspaceDiff?.problem) notes.push(say("changesUnknown", oneLine(workspaceDiff.problem, 300)));
  notes.push(...drawOtherChanges(formatter, workspaceDiff));
  notes.push(...describeChecks(say, ended.checks).map(({ tone, text }) => formatter.paint(tone, text)));
  // The verdict says whether the Run is verified. A delivery that the user started relies on an earlier Run's.
  const verdict = asKind(ending.started, "deliver") ? undefined : describeVerdict(ending);
  if (verdict) notes.push(formatter.paint(verdict.tone, say(...verdict.phrase)));
  notes.push(...describeDelivery(say, ended.delivery).map(({ tone, text }) => formatter.paint(tone, text)));
  if (openTodos.length > 0) {
    notes.push(formatter.paint("caution", say("openTodos", openTodos.length, oneLine(openTodos.join("; "), 300))));
  }
  if (
    status === "failed" ||
    REASONS_WITH_MESSAGE.includes(reason) ||
    PROBLEMS_WITH_MESSAGE.includes(ended.problem?.code ?? "")
  ) {
    const [, tone] = markOf(status);
    notes.push(formatter.paint(tone, oneLine(describeProblem(ended, formatter.style.language), 900)));
  }
  const hint = chooseHint(ending);
  if (hint) notes.push(formatter.paint("quiet", say(hint)));
  if (hasOpenWorktree && hasChanges(workspaceDiff)) notes.push(formatter.paint("quiet", say("worktreeHint")));
  return notes;
}

function describeChangedFiles({ say }: Formatter, workspaceDiff: WorkspaceDiff, wasResumed: boolean): string {
  const names = pickNamedChanges(workspaceDiff).map(({ path, kind }) =>
    kind === "added" || kind === "deleted" ? `${oneLine(path)} (${say(kind)})` : oneLine(path),
  );
  const ellipsis = workspaceDiff.changed > names.length ? ", …" : "";
  return say(wasResumed ? "changedSinceResumed" : "changed", workspaceDiff.changed, names.join(", ") + ellipsis);
}

function chooseHint({ started, ended, goal }: RunEnding): Word | undefined {
  if (ended.reason === "delivery") return started?.options?.pullRequest ? "delivery.hint.pr" : "delivery.hint.commit";
  if (ended.reason === "credentials") return "loginHint";
  if (ended.plan) return "planHint";
  const canResume = ended.status !== "completed" && ended.reason !== "denied" && goal?.status !== "cancelled";
  if (!canResume) return undefined;
  return goal ? "goalHint" : "resumeHint";
}
