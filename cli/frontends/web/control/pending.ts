// Works out what the user can decide about a Session, and whether the flags of `qi web` permit a yes. The page shows
// this, and each command that the page sends is checked against it again.
import type { Remedy, SessionDetail, SessionSummary } from "../../../../proto/gen/qi/v1/kernel.ts";
import { type Question, RunOptions, Wants } from "../../../../proto/gen/qi/v1/types.ts";
import { required } from "../../../../proto/sys/errors.ts";
import type { Connection } from "../../../client/client.ts";
import { readStoredEvents } from "../../../client/sessions.ts";
import type { LaunchContext } from "../../../settings/flags.ts";
import { Timeline } from "../../../view/timeline.ts";
import type { Choice, Pending } from "../page-data.ts";
import { dropUnpermittedExtras, type Limits, limitHosts, listLackingFlags, readLimits } from "./limits.ts";

export interface PendingRun extends Pending {
  summary: SessionSummary;
  /** The options of the Run that a command would act on. */
  options: RunOptions;
  /** What a yes would add to those. */
  adds: Wants;
}

interface LastRun {
  timeline: Timeline;
  question: Question | undefined;
}

export async function readPending(qi: Connection, launch: LaunchContext, id: string): Promise<PendingRun> {
  const detail = await qi.retrying(() => qi.kernel.getSession({ session: id }));
  const summary = required(detail.summary, "summary");
  const limits = readLimits(launch, detail.lastRun?.worktree || summary.workspace);
  const isLive = summary.status === "running";
  const needsLog = isLive ? summary.asking : summary.reason === "question";
  const last = needsLog ? await readLastRun(qi, summary.id, detail.lastRunSeq) : undefined;
  const stored = (!isLive && summary.outcome?.remedy?.isGoal && detail.goalOptions) || detail.lastRun?.options;
  const options = (isLive && last?.timeline.run?.options) || stored || RunOptions.create();
  const isOnHost = options.sandbox === "host";

  let choice: Choice = { kind: "none" };
  if (!summary.parent && !summary.archived)
    choice = isLive ? chooseForLiveRun(last, limits, isOnHost) : await chooseForStoppedRun(qi, detail, last, limits);
  const adds = "adds" in choice ? choice.adds : Wants.create();
  const lackingFlags = new Set(listLackingFlags(adds, limits));
  // Even a few words to a Run that has no sandbox can make it do anything.
  if (isOnHost && !limits.mayLeaveSandbox) lackingFlags.add("--sandbox host");
  return { choice, seq: detail.seq, lackingFlags: [...lackingFlags], summary, options, adds };
}

async function readLastRun(qi: Connection, session: string, firstSeq: number): Promise<LastRun> {
  const last: LastRun = { timeline: new Timeline(session), question: undefined };
  for await (const { events } of readStoredEvents(qi, session, { after: Math.max(firstSeq - 1, 0) })) {
    for (const event of events) {
      last.timeline.add(event);
      if (event.body?.$case === "actionAsked") last.question = event.body.value.question;
    }
  }
  return last;
}

function chooseForLiveRun(last: LastRun | undefined, limits: Limits, isOnHost: boolean): Choice {
  const action = last?.timeline.awaitingAnswer;
  if (!action) return { kind: "steer" };
  if (action.asked?.question) return { kind: "question", action };
  const wants = action.asked?.wants ?? Wants.create();
  return { kind: "approval", action, adds: limitHosts(dropUnpermittedExtras(wants, limits), limits), isOnHost };
}

async function chooseForStoppedRun(
  qi: Connection,
  { summary, plan }: SessionDetail,
  last: LastRun | undefined,
  limits: Limits,
): Promise<Choice> {
  const { id, status, reason, goal, outcome } = required(summary, "summary");
  const remedy = outcome?.remedy;
  const isOver = !remedy || status === "completed" || (remedy.isGoal && goal?.status === "cancelled");
  if (isOver || remedy.unreconciled || reason === "delivery") return { kind: "none" };
  if (plan && remedy.awaitsPlanReview) return { kind: "plan", plan, adds: chooseGrants(remedy, limits) };
  if (reason === "review") {
    const { segments } = await qi.retrying(() => qi.kernel.outline({ session: id }));
    const checks = segments.findLast(({ userOperation }) => !userOperation)?.ended?.checks ?? [];
    return { kind: "review", checks, goal: remedy.isGoal ? goal : undefined };
  }
  if (reason === "question") return { kind: "parkedQuestion", question: last?.question };
  if (reason !== "denied") return { kind: "resume", adds: Wants.create() };
  // Only the terminal can lift a mode, --safe, or a limit other than a capability.
  const canBeLifted = remedy.lacking.length > 0 && !remedy.isSafe && !remedy.isModeReadOnly;
  return canBeLifted ? { kind: "resume", adds: chooseGrants(remedy, limits) } : { kind: "none" };
}

/** Returns the lacking capabilities that the flags permit. If they permit none, it returns all, to be refused. */
function chooseGrants({ lacking }: Remedy, limits: Limits): Wants {
  const permitted = lacking.filter((name) => limits.capabilities.includes(name));
  return limitHosts(Wants.create({ allow: permitted.length > 0 ? permitted : lacking }), limits);
}
