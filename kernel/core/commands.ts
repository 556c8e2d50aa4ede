// The work that a state wants done. Each command has a key. The driver starts those that are not under way, and
// abandons those that are no longer wanted, so a restarted kernel needs nothing but the state to carry on.
import type { EventBody } from "../../proto/domain/events.ts";
import type { ActionProposer, Authority, Grant, PreparedCall, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { diffKey, type Input, isDecisionCurrent, modelCallKey } from "./inputs.ts";
import {
  type ActionState,
  currentActions,
  isEffect,
  isStartedEffect,
  liveRun,
  type ModelCall,
  type RunState,
  type State,
} from "./state.ts";
import { urgencyOf } from "./stops.ts";
import { findReturnTime, maxWaitOf } from "./waiting.ts";

interface ActionWork {
  action: string;
  call: ToolCall;
  by: ActionProposer;
  authority?: Authority;
}

/**
 * `generate` calls the model. `isHandoff` marks the budget's last Step, in which no tool runs. From `returnAtMs` on,
 * the Run leaves its backup model for one that it prefers. It obeys a rate limit's pause of up to `honoursPauseMs`.
 */
export type Command = { key: string } & (
  | { kind: "generate"; retries: number; isHandoff: boolean; returnAtMs: number; honoursPauseMs: number }
  | { kind: "wait"; untilMs: number }
  | ({ kind: "authorize"; amendmentCount: number } & ActionWork)
  | ({ kind: "execute"; prepared: PreparedCall; grant: Grant } & ActionWork)
  | { kind: "awaitUser"; action: string }
  | { kind: "recover"; action: string; call: ToolCall }
  | { kind: "cancel"; action: string }
  | { kind: "diff" }
);

export type CommandOf<Kind extends Command["kind"]> = Extract<Command, { kind: Kind }>;

/** `input` and `events` are those of the transition that led to this state. */
export function commandsFor(state: State, input: Input, events: readonly EventBody[]): Command[] {
  const run = liveRun(state);
  if (!run) return [];
  if (run.modelCall) return [commandForModel(state, run, run.modelCall)];
  const actions = currentActions(run);
  // With no model call and no Action, a live Run can only be waiting to learn what it changed.
  if (actions.length === 0) return [{ kind: "diff", key: diffKey(state) }];
  const commands = actions.map((action) => commandForAction(run, action, input, events));
  if (run.stopping && urgencyOf(run.stopping) > 0)
    for (const { id } of actions) commands.push({ kind: "cancel", key: `cancel ${id}`, action: id });
  return commands;
}

function commandForModel(state: State, run: RunState, { wait, retries, isForced }: ModelCall): Command {
  const key = modelCallKey(state, run);
  if (wait) return { kind: "wait", key, untilMs: wait.untilMs };
  return {
    kind: "generate",
    key,
    retries,
    isHandoff: run.steps === run.lastStep,
    returnAtMs: retries === 0 ? findReturnTime(state, run) : Infinity,
    // Rather than fail on another Session's pause, the Run asks the provider, whose limit may have been raised since.
    honoursPauseMs: isForced ? 0 : Math.max(maxWaitOf(run.settings) - run.waitedMs, 0),
  };
}

/**
 * An effect is executed only by the transition that records its start. From every other state it can only be
 * recovered. Both commands have one key, so the recovery begins only once the execution is lost. A lost read is
 * simply authorized and executed again.
 */
function commandForAction(run: RunState, action: ActionState, input: Input, events: readonly EventBody[]): Command {
  const { id, call, by, authority = run.settings.authority } = action;
  if (action.asked) return { kind: "awaitUser", key: `asked ${id}`, action: id };
  const work = { key: id, action: id, call, by, authority };
  const isJustDecided = input.kind === "decided" && input.action === id && isDecisionCurrent(run, input);
  if (isJustDecided && input.decision.grant && action.hasStarted) {
    const hasJustStarted = events.some(({ $case }) => $case === "actionStarted");
    if (hasJustStarted || !isEffect(action))
      return { kind: "execute", ...work, prepared: input.prepared, grant: input.decision.grant };
  }
  if (isStartedEffect(action)) return { kind: "recover", key: id, action: id, call };
  return { kind: "authorize", ...work, amendmentCount: run.amendmentCount };
}
