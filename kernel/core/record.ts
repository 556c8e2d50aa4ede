// What each input means for the log. One that comes late or twice means nothing.
import type { ActionAnswered, RunAmended, RunStarted, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type {
  ActionOutcome,
  Decision,
  ModelFault,
  PreparedCall,
  Reply,
  Result,
  Survey,
  ToolCall,
} from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { unmet } from "../../proto/runtime/results.ts";
import { settlement } from "./actions.ts";
import { answered, asking, steerable } from "./asking.ts";
import { withHooks } from "./hooks.ts";
import { FIRST_RETRY_WAIT_MS, MAX_MODEL_RETRIES, MAX_OVERFLOWS, MAX_RETRY_WAIT_MS } from "./limits.ts";
import { type ActionState, type Body, inTurn, isEffect, liveRun, type RunState, type State, urgency } from "./state.ts";

export type Input =
  // From people. `preamble` goes into the same commit, ahead of the Run.
  | { kind: "start"; settings: Omit<RunStarted, "run">; resume: boolean; preamble: Body[] }
  | { kind: "steer"; text: string }
  | { kind: "amend"; amendment: RunAmended }
  | { kind: "answer"; answer: ActionAnswered; amendment?: RunAmended }
  // Facts that need no decision, such as a title or a child's end.
  | { kind: "append"; events: Body[] }
  | { kind: "reconcile"; action: string; outcome: ActionOutcome }
  | { kind: "stop"; how: RunStopping }
  // From commands.
  | { kind: "replied"; key: string; reply: Reply; mismatch?: string }
  | { kind: "faulted"; key: string; fault: ModelFault }
  // The conversation was compacted, or given reminders, ahead of the model call.
  | { kind: "tended"; key: string; events: Body[] }
  // The program that an Action runs makes a call.
  | { kind: "called"; action: string; call: ToolCall }
  | { kind: "refused"; action: string; result: Result }
  | { kind: "decided"; action: string; prepared: PreparedCall; decision: Decision; amendments?: number; diff?: string }
  | { kind: "settled"; action: string; result: Result; events?: Body[] }
  | { kind: "surveyed"; key: string; survey: Survey }
  // Nothing was learned: a Session was loaded, or a reply was lost.
  | { kind: "wake" };

/** Names the model call in hand. An answer under any other name is stale. */
export function callKey(run: RunState): string {
  return `call ${run.settings.run}.${run.steps}.${run.settings.options?.keySlot}.${run.switches}.${run.call?.overflows}.${run.call?.retries}`;
}

/** Names a survey by the Actions that came before it. */
export function surveyKey(state: State): string {
  return `survey ${state.run?.settings.request}.${state.actions}`;
}

/** A decision that was made before a person's amendment is stale. */
export function isCurrent(run: RunState, { amendments = 0 }: Extract<Input, { kind: "decided" }>): boolean {
  return amendments === run.amendments;
}

export function record(state: State, input: Input): Body[] {
  const run = liveRun(state);
  switch (input.kind) {
    case "start":
      return start(state, input);
    case "steer":
      if (steerable(state).lead) throw new Refusal("The Run has no Steps to steer.");
      return [{ $case: "runSteered", value: { text: input.text } }];
    case "amend":
      steerable(state);
      return [{ $case: "runAmended", value: input.amendment }];
    case "answer":
      return answered(steerable(state), input.answer, input.amendment);
    case "append":
      return input.events;
    case "reconcile":
      if (!state.unreconciled.includes(input.action))
        throw new Refusal(`${input.action} is not an indeterminate effect.`);
      return [{ $case: "actionReconciled", value: { action: input.action, outcome: input.outcome } }];
    case "stop": {
      // One that ends a running command overtakes a gentler one, which would wait for it.
      const fresh = run && (!run.stopping || urgency(input.how) > urgency(run.stopping));
      return fresh ? [{ $case: "runStopping", value: input.how }] : [];
    }
    case "replied":
      return run?.call && input.key === callKey(run) ? replied(state, run, input.reply, input.mismatch) : [];
    case "faulted":
      return run?.call && input.key === callKey(run) ? [faulted(run, run.call, input.fault)] : [];
    case "tended":
      return run?.call && input.key === callKey(run) ? input.events : [];
    case "called": {
      const [program, inner] = run ? inTurn(run) : [];
      return run && program?.id === input.action && program.started && !inner
        ? withHooks(state, run, [input.call], program.id)
        : [];
    }
    case "refused":
    case "decided":
    case "settled": {
      const action = run && inTurn(run).find(({ id }) => id === input.action);
      if (!run || !action || action.asked) return [];
      if (input.kind === "settled")
        return action.started ? [...settlement(run, action, input.result), ...(input.events ?? [])] : [];
      if (input.kind === "refused")
        return action.started && isEffect(action) ? [] : settlement(run, action, input.result);
      return isCurrent(run, input) ? decided(state, run, action, input) : [];
    }
    case "surveyed": {
      const current = run && !run.call && inTurn(run).length === 0 && input.key === surveyKey(state);
      return current && (run.dirty || !run.survey) ? [{ $case: "workspaceSurveyed", value: input.survey }] : [];
    }
    case "wake":
      return [];
  }
}

function start(state: State, { settings, resume, preamble }: Extract<Input, { kind: "start" }>): Body[] {
  if (liveRun(state)) throw new Refusal("The Session is busy with another Run.", "busy");
  if (!resume) return [...preamble, { $case: "runStarted", value: { ...settings, run: `r${state.runs + 1}` } }];
  if (!state.run) throw new Refusal("The Session has no Run to resume.");
  return [...preamble, { $case: "runResumed", value: { ...settings, run: state.run.settings.run } }];
}

function replied(state: State, run: RunState, { calls, finish, ...reply }: Reply, mismatch = ""): Body[] {
  // A reply that continues a cut one may have nothing to add.
  const text = run.cuts > 0 ? run.text + reply.text : reply.text;
  const empty = calls.length === 0 && finish === "stop" && text.trim() === "";
  return [
    // A cut that falls inside a call shows in that call's own feedback.
    {
      $case: "stepCompleted",
      value: { step: run.steps, ...reply, finish: calls.length ? "stop" : finish, mismatch, empty },
    },
    ...withHooks(state, run, calls),
  ];
}

function faulted(run: RunState, { retries, overflows }: NonNullable<RunState["call"]>, fault: ModelFault): Body {
  const { kind, message, retryAfterMs, windowTokens } = fault;
  if (kind === "overflow") {
    return overflows < MAX_OVERFLOWS
      ? { $case: "contextOverflowed", value: { step: run.steps, message, windowTokens } }
      : { $case: "runStopping", value: tooLong(message) };
  }
  const waitMs = retryAfterMs || FIRST_RETRY_WAIT_MS * 2 ** retries;
  if (kind === "transient" && retries < MAX_MODEL_RETRIES && waitMs <= MAX_RETRY_WAIT_MS) {
    return { $case: "stepRetried", value: { step: run.steps, retry: retries + 1, waitMs, message } };
  }
  const backup = kind !== "no_handle" && run.settings.options?.backups[run.switches];
  if (backup)
    return {
      $case: "modelSwitched",
      value: { step: run.steps, provider: backup.provider, model: backup.model, message },
    };
  if (kind === "transient" || kind === "fatal") {
    return { $case: "runStopping", value: { status: "failed", reason: "no_reason", message } };
  }
  return { $case: "runStopping", value: { status: "parked", reason: "credentials", message } };
}

export function tooLong(why: string): RunStopping {
  const advice = "Resume with a --model that has a larger window, or start a new Session with less.";
  return {
    status: "parked",
    reason: "budget",
    message: `${why} The conversation no longer fits, even compacted. ${advice}`,
  };
}

/** The decision and `action.started` are one commit, and an effect gets that commit at most once. */
function decided(
  state: State,
  run: RunState,
  action: ActionState,
  { prepared, decision, diff = "" }: Extract<Input, { kind: "decided" }>,
): Body[] {
  const effect = prepared.capability !== "read";
  if (effect && action.concurrent) throw new Error(`${prepared.tool} was offered as a read, and is not one.`);
  if (action.started && (effect || decision.grant)) return [];
  const verdict: Body = { $case: "actionDecided", value: { action: action.id, prepared, decision } };
  const wants = action.started ? undefined : decision.denial?.wants;
  const refusal =
    decision.grant || wants
      ? effect && obstacle(state, run, action, prepared)
      : unmet("denied", decision.denial?.code || "DENIED", decision.denial?.message ?? "");
  if (refusal) return [verdict, ...settlement(run, action, refusal)];
  if (wants || prepared.question)
    return [verdict, ...asking(run, { action: action.id, question: prepared.question, wants, diff })];
  return [verdict, { $case: "actionStarted", value: { action: action.id, tool: action.call.tool } }];
}

/** What stops an effect although it is granted. */
function obstacle(state: State, run: RunState, { by }: ActionState, prepared: PreparedCall): Result | undefined {
  if (state.unreconciled.length > 0 && !run.settings.errand) {
    const message = `The outcome of ${state.unreconciled.join(", ")} is unknown. No effect runs until the user reconciles it.`;
    return unmet("denied", "UNRECONCILED_EFFECT", message);
  }
  // A program has had the result of each earlier call.
  if (by === "program") return undefined;
  const written = run.actions
    .flatMap((earlier) => (earlier.started && isEffect(earlier) && earlier.prepared) || [])
    .filter((earlier) => !(earlier.incremental && prepared.incremental))
    .flatMap((earlier) => earlier.resources);
  const clash = prepared.resources.find(({ kind, name }) => kind === "file" && written.some((r) => r.name === name));
  const message = `An earlier call in this step wrote to ${clash?.name}. Look at its result, then send this one again.`;
  return clash && unmet("failed", "BATCH_WRITE_CONFLICT", message);
}
