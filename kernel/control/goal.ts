// A goal carries on across Runs until each assertion has evidence. One Run's end and the next one's
// start are one commit, so a crash can neither lose a Run nor start one twice.
import { Pursuit, type RunEnded, type RunStarted, type RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import { type Authority, type Check, Goal, type GoalAssertion, Usage } from "../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import { briefing, RESUME_PROMPT } from "../context/prompt.ts";
import { addCost, addUsage } from "../core/apply.ts";
import { decide, type Transition } from "../core/decide.ts";
import { stands } from "../core/gate.ts";
import { overspent, parked } from "../core/loop.ts";
import type { Body, RunState } from "../core/state.ts";
import type { Session } from "../session.ts";
import type { Opening } from "../start.ts";

/** Runs in a row that may end on files that an earlier one ended on. */
const MAX_STALE_RUNS = 3;
const REMEMBERED_SNAPSHOTS = 8;

/** The request that a Run belongs to. A goal's Runs share one. */
export function ownerOf({ pursuit, request }: RunStarted): string {
  return pursuit?.owner || request;
}

export function goalOf(body: Body): Goal | undefined {
  const { $case } = body;
  return $case === "goalStarted" || $case === "goalContinued" || $case === "goalStopped" || $case === "goalResumed"
    ? body.value
    : undefined;
}

export function isOpen(goal: Goal | undefined): goal is Goal {
  return goal !== undefined && goal.status !== "completed" && goal.status !== "cancelled";
}

export function openGoal({ summary: { goal, id } }: Session): Goal {
  if (!goal) throw new Refusal(`Session ${id} has no goal. To see those that do: qi goal list`);
  const { status } = goal;
  if (!isOpen(goal)) throw new Refusal(`Goal ${id} is ${status}. To set another: qi goal start TEXT --session ${id}`);
  return goal;
}

/** To resume a goal's Run is to resume the goal. */
export function asGoal({ state, summary, history }: Session, request: DriveRequest): DriveRequest {
  const { resume, goal, options } = request;
  if (!resume || !options || !(goal || (state.run?.settings.pursuit && isOpen(summary.goal)))) return request;
  // Its checks can be replaced, and never just left out.
  const verify = options.verify.length > 0 ? options.verify : (history.pursuing?.options?.verify ?? []);
  return { ...request, goal: { assertions: [] }, options: { ...options, verify } };
}

/** Starts the Session's goal, or takes it up again with new budgets. */
export function pursuing(session: Session, request: DriveRequest, authority: Authority, found: Check[]): Opening {
  const { prompt, resume, accept, options } = request;
  const { id, goal: earlier } = session.summary;
  if (authority.mode !== "agent") throw new Refusal("A goal needs agent mode. Pass --mode agent.");
  if (!resume && isOpen(earlier))
    throw new Refusal(`Session ${id} still has a goal. Resume that, or first: qi goal cancel ${id}`);
  const before = resume ? openGoal(session) : Goal.create({ objective: prompt, costUsd: 0 });
  // A check that Qi found by itself may have passed all along, so it does not show the objective met.
  const given = request.goal?.assertions.length || options?.verify.length ? request.goal?.assertions : [prompt];
  const said = resume ? before.assertions.flatMap(({ text, check }) => (check ? [] : text)) : (given ?? []);
  const checks = found.map((check) => ({ ...check, always: true }));
  const assertions = [
    ...checks.map(({ command }) => ({ text: command, check: true, met: false })),
    ...said.map((text) => ({ text, check: false, met: false })),
  ];
  const goal: Goal = { ...before, assertions, status: "active", reason: "no_reason", snapshot: "" };
  return {
    prompt,
    resume: false,
    events: [{ $case: resume ? "goalResumed" : "goalStarted", value: goal }],
    note: noteOf(goal, resume),
    settings: {
      checks,
      pursuit: Pursuit.create({ owner: request.request, accepted: accept }),
      // Accepting does not stand in for a check: they all run again, on the files as they are now.
      ...(accept && { lead: { calls: [] }, accepts: isDoubted(session) }),
    },
  };
}

/** The goal has just paused over changes to its checks' own files, so those are what the person has been shown. */
function isDoubted({ state: { run } }: Session): boolean {
  return Boolean(run?.settings.pursuit && run.ended?.reason === "review" && !run.ended.verified);
}

/** If a goal's Run ends in this transition, adds what becomes of the goal. */
export function pursued(stored: Goal | undefined, transition: Transition): Transition {
  const { state, events } = transition;
  const { run } = state;
  if (!run?.ended || !run.settings.pursuit || events.at(-1)?.value !== run.ended) return transition;
  const before = required(events.map(goalOf).findLast(Boolean) ?? stored, "the goal");
  const pursuit = carried(run.settings.pursuit, run);
  const goal = tallied(before, run, run.ended);
  const how = stopOf(goal, run, run.ended, pursuit);
  const ended = { ...run.ended, ...how, continues: !how };
  const after = { ...state, run: { ...run, ended } };
  const closing = (first: Body): Body[] => [...events.slice(0, -1), first, { $case: "runEnded", value: ended }];
  if (how)
    return { ...transition, state: after, events: closing({ $case: "goalStopped", value: stopped(goal, ended) }) };
  const { options, checks } = run.settings;
  const settings = {
    ...run.settings,
    ...{ attachments: [], images: [], memories: [], recalled: "" },
    request: `${pursuit.owner}.${pursuit.runs}`,
    prompt: RESUME_PROMPT,
    briefing: briefing(required(options, "options"), options, checks, noteOf(goal, true)),
    pursuit,
  };
  const next = decide(after, { kind: "start", settings, resume: false, preamble: [] });
  return { ...next, events: [...closing({ $case: "goalContinued", value: goal }), ...next.events] };
}

function carried(pursuit: Pursuit, { survey, spentUsd = 0, spentTokens }: RunState): Pursuit {
  const snapshot = survey?.snapshot ?? pursuit.snapshots.at(-1) ?? "";
  return {
    ...pursuit,
    runs: pursuit.runs + 1,
    spentUsd,
    spentTokens,
    snapshots: [...pursuit.snapshots.slice(1 - REMEMBERED_SNAPSHOTS), snapshot],
    // With no snapshot, anything may have changed.
    stale: !survey?.problem && pursuit.snapshots.includes(snapshot) ? pursuit.stale + 1 : 0,
  };
}

function tallied(goal: Goal, run: RunState, { verified, status, steps, usage, costUsd }: RunEnded): Goal {
  const plain = !run.survey?.altered.length && !run.survey?.problem;
  const holds = ({ text, check }: GoalAssertion): boolean =>
    check
      ? verified || (plain && run.settings.checks.some((each) => each.command === text && stands(run, each)))
      : status === "completed" && Boolean(run.settings.pursuit?.accepted);
  return {
    ...goal,
    assertions: goal.assertions.map((each) => ({ ...each, met: holds(each) })),
    snapshot: run.survey?.snapshot ?? "",
    runs: goal.runs + (run.lead ? 0 : 1),
    steps: goal.steps + steps,
    usage: addUsage(goal.usage ?? Usage.create(), usage),
    costUsd: addCost(goal.costUsd, costUsd),
  };
}

/** Nothing, if another Run is due: the last one only ran out of tries or of Steps. */
function stopOf(goal: Goal, run: RunState, ended: RunEnded, { runs, stale }: Pursuit): RunStopping | undefined {
  const { status, reason, message } = ended;
  const unmet = goal.assertions.flatMap(({ text, check, met }) => (check || met ? [] : text));
  if ((status === "completed" || reason === "review") && unmet.length > 0)
    return parked("review", `${message && `${message}. `}Only you can say that this holds: ${unmet.join("; ")}`);
  const short = reason === "unverified" || (reason === "budget" && run.steps >= run.lastStep);
  if (!short || run.stopping || run.lead || goal.status === "cancelled") return { status, reason, message };
  const spent = overspent(run);
  if (spent) return parked("budget", spent);
  if (stale >= MAX_STALE_RUNS)
    return parked("stagnation", `${stale} Runs in a row left the files as an earlier one had.`);
  const most = run.settings.options?.maxRuns ?? 0;
  return runs >= most
    ? parked("budget", `The budget of ${most} Run${most === 1 ? "" : "s"} is spent. ${message}`)
    : undefined;
}

function stopped(goal: Goal, { status, reason, unreconciled }: RunEnded): Goal {
  if (goal.status === "cancelled") return goal;
  if (status === "completed" && goal.assertions.every(({ met }) => met)) return { ...goal, status: "completed" };
  return { ...goal, status: unreconciled.length > 0 ? "blocked" : "paused", reason };
}

function noteOf({ objective, assertions }: Goal, again: boolean): string {
  const said = assertions.flatMap(({ text, check }) => (check || text === objective ? [] : `- ${text}`));
  return [
    again ? `The goal is not met yet. If an approach keeps failing, try another. The goal:\n${objective}` : "",
    said.length > 0 ? `The user will also judge whether these hold:\n${said.join("\n")}` : "",
  ]
    .filter(Boolean)
    .join("\n");
}
