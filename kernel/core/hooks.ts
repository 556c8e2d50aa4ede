// Schedules the user's hooks. A hook is an Action that the kernel proposes before or after one of the model's calls, or
// at the Run's end. It can block a call, but it can never cause or permit one.
import type { EventBody } from "../../proto/domain/events.ts";
import { failureResult } from "../../proto/domain/results.ts";
import type { ActionProposed, HookCall } from "../../proto/gen/qi/v1/events.ts";
import type { HookWhen } from "../../proto/gen/qi/v1/extensions.ts";
import type { ActionProposer, Result, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { actionId, proposeAction, resultsOfAttempted } from "./actions.ts";
import type { ActionState, RunState, State } from "./state.ts";

const SKIPPED: Result = failureResult(
  "cancelled",
  "HOOK_SKIPPED",
  "Not run: the call that it is about did not complete.",
);

/**
 * Proposes each call right after its `before` hooks. All `after` hooks come last, so that a formatter does not change
 * a file that a later call is about to edit. If the model's program made the calls, `within` is the id of its Action.
 * A hook's `about` is the id of the Action that it comes before or after.
 */
export function proposeWithHooks(
  state: State,
  run: RunState,
  calls: readonly ToolCall[],
  proposer: ActionProposer,
  within = "",
): EventBody[] {
  const events: EventBody[] = [];
  const nextNumber = (): number => state.actionCount + events.length + 1;
  const propose = (call: ToolCall | undefined, by: ActionProposer, details: Partial<ActionProposed> = {}): void => {
    events.push(proposeAction(nextNumber(), call, by, { within, ...details }));
  };
  const proposed: { call: ToolCall; id: string }[] = [];
  for (const call of calls) {
    const guards = hooksFor(run, "before", call);
    const id = actionId(nextNumber() + guards.length);
    for (const guard of guards) propose(guard.call, "runtime", { hook: "before", about: id });
    propose(call, proposer);
    proposed.push({ call, id });
  }
  for (const { call, id } of proposed)
    for (const hook of hooksFor(run, "after", call)) propose(hook.call, "runtime", { hook: "after", about: id });
  return events;
}

/**
 * Returns the result of an Action that hooks keep from running. A hook is skipped if its call did not complete, and a
 * `before` hook that fails or times out denies its call.
 */
export function resultIfBlockedByHook({ actions }: RunState, action: ActionState): Result | undefined {
  const subjectResult = actions.find(({ id }) => id === action.about)?.result;
  if (subjectResult && subjectResult.outcome !== "completed") return SKIPPED;
  const guards = actions.filter(({ hook, about }) => hook === "before" && about === action.id);
  const objection = guards.find(({ result }) => result && result.outcome !== "completed")?.result;
  if (!objection || objection.outcome === "cancelled") return objection;
  return failureResult("denied", "HOOK_REFUSED", `A hook of the user's refused this call: ${objection.output}`);
}

/**
 * Once the model has stopped, returns the first `end` hook's objection and the next such hook to run. A Run that only
 * reads runs none, since it could not mend what they find.
 */
export function examineEndHooks(run: RunState): { objection?: Result; next?: ToolCall } {
  const { authority } = run.settings;
  if (authority?.mode !== "agent" || authority.safe) return {};
  const results = resultsOfAttempted(run.actions.filter(({ hook }) => hook === "end"));
  return {
    objection: results.find(({ outcome }) => outcome === "failed"),
    next: hooksFor(run, "end")[results.length]?.call,
  };
}

function hooksFor({ settings }: RunState, when: HookWhen, call?: ToolCall): HookCall[] {
  const matches = ({ tools }: HookCall): boolean => !call || tools.length === 0 || tools.includes(call.tool);
  return settings.hooks.filter((hook) => hook.when === when && matches(hook));
}
