// The work that a state wants done. The driver starts what is not under way, by key, and abandons
// what is no longer wanted. A restarted kernel needs nothing else to carry on.
import type { ActionProposer, Authority, Grant, PreparedCall, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { callKey, type Input, isCurrent, surveyKey } from "./record.ts";
import { type ActionState, type Body, inTurn, isEffect, liveRun, type RunState, type State, urgency } from "./state.ts";

export type Command = { key: string } & (
  | { kind: "generate"; waitMs: number; retries: number; handoff: boolean; switches: number }
  | { kind: "authorize"; action: string; call: ToolCall; by: ActionProposer; amendments: number; authority?: Authority }
  | {
      kind: "execute";
      action: string;
      call: ToolCall;
      by: ActionProposer;
      prepared: PreparedCall;
      grant: Grant;
      authority?: Authority;
    }
  | { kind: "await"; action: string }
  | { kind: "recover"; action: string; call: ToolCall }
  | { kind: "cancel"; action: string }
  | { kind: "survey" }
);

export type Generating = Extract<Command, { kind: "generate" }>;

export function commandsFor(state: State, input: Input, events: readonly Body[]): Command[] {
  const run = liveRun(state);
  if (!run) return [];
  if (run.call) {
    return [
      {
        kind: "generate",
        key: callKey(run),
        waitMs: run.call.waitMs,
        retries: run.call.retries,
        handoff: run.steps === run.lastStep,
        switches: run.switches,
      },
    ];
  }
  const actions = inTurn(run);
  if (actions.length === 0) return [{ kind: "survey", key: surveyKey(state) }];
  const cancels = run.stopping && urgency(run.stopping) > 0 ? actions : [];
  return [
    ...actions.map((action) => workOn(run, action, input, events)),
    ...cancels.map(({ id }): Command => ({ kind: "cancel", key: `cancel ${id}`, action: id })),
  ];
}

/**
 * An effect is executed only by the transition that records its start. From every other state it
 * can only be recovered, and both go by one key, so recovery begins when the execution is lost.
 * A read just goes round again.
 */
function workOn(run: RunState, action: ActionState, input: Input, events: readonly Body[]): Command {
  const { id, call, by, authority = run.settings.authority } = action;
  if (action.asked) return { kind: "await", key: `asked ${id}`, action: id };
  if (
    input.kind === "decided" &&
    isCurrent(run, input) &&
    input.action === id &&
    input.decision.grant &&
    action.started
  ) {
    const startedNow = events.some(({ $case }) => $case === "actionStarted");
    if (startedNow || !isEffect(action)) {
      const { prepared } = input;
      return { kind: "execute", key: id, action: id, call, by, prepared, grant: input.decision.grant, authority };
    }
  }
  if (action.started && isEffect(action)) return { kind: "recover", key: id, action: id, call };
  return { kind: "authorize", key: id, action: id, call, by, amendments: run.amendments, authority };
}
