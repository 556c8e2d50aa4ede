// A goal carries on across Runs until each assertion has evidence.
import { Pursuit, type RunEnded, type RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import { type Authority, type Check, Goal, type GoalAssertion, Usage } from "../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import { briefing, RESUME_PROMPT } from "../context/prompt.ts";
import { addCost, addUsage } from "../core/apply.ts";
import { stands } from "../core/gate.ts";
import { overspent, parked } from "../core/loop.ts";
import type { Body, RunState } from "../core/state.ts";
import type { Session } from "../session.ts";
import type { Opening } from "../start.ts";
import type { Sequel } from "./sequel.ts";

/** Runs in a row that may end on files that an earlier one ended on. */
const MAX_STALE_RUNS = 3;
const REMEMBERED_SNAPSHOTS = 8;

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
      pursuit: Pursuit.create({ accepted: accept }),
      // Accepting does not stand in for a check: they all run again, on the files as they are now.
      ...(accept && { lead: { calls: [] }, acceptsChanges: isDoubted(session) }),
    },
  };
}

/** The goal has just paused over changes to its checks' own files, so those are what the person has been shown. */
function isDoubted({ state: { run } }: Session): boolean {
  return Boolean(run?.settings.pursuit && run.ended?.reason === "review" && !run.ended.verified);
}

/** What becomes of a goal when its Run ends. `events` are those that are not committed yet. */
export function pursued(stored: Goal | undefined, events: readonly Body[], run: RunState, ended: RunEnded): Sequel {
  const { options, checks, pursuit: before = Pursuit.create() } = run.settings;
  const pursuit = moved(before, run);
  const goal = tallied(required(events.map(goalOf).findLast(Boolean) ?? stored, "the goal"), run, ended);
  const stop = stopOf(goal, run, ended, pursuit);
  if (stop) return { stop, events: [{ $case: "goalStopped", value: stopped(goal, { ...ended, ...stop }) }] };
  const told = briefing(required(options, "options"), options, checks, noteOf(goal, true));
  const next = { prompt: RESUME_PROMPT, briefing: told, pursuit };
  return { next, resume: false, events: [{ $case: "goalContinued", value: goal }] };
}

function moved(pursuit: Pursuit, { survey }: RunState): Pursuit {
  const snapshot = survey?.snapshot ?? pursuit.snapshots.at(-1) ?? "";
  return {
    ...pursuit,
    snapshots: [...pursuit.snapshots.slice(1 - REMEMBERED_SNAPSHOTS), snapshot],
    // After a survey that failed, anything may have changed.
    stale: !survey?.problem && pursuit.snapshots.includes(snapshot) ? pursuit.stale + 1 : 0,
  };
}

function tallied(goal: Goal, run: RunState, { verified, status, steps, usage, costUsd }: RunEnded): Goal {
  const plain = !run.survey?.altered.length && !run.survey?.problem && !run.survey?.uncertain;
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
function stopOf(goal: Goal, run: RunState, ended: RunEnded, { stale }: Pursuit): RunStopping | undefined {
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
  return (run.settings.carried?.count ?? 0) + 1 >= most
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
