// A hook is an Action that the runtime proposes around the model's. It can stop one, and never starts one.
import type { ActionProposed, HookCall } from "../../proto/gen/qi/v1/events.ts";
import type { HookWhen } from "../../proto/gen/qi/v1/extensions.ts";
import { type Result, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { unmet } from "../../proto/runtime/results.ts";
import { proposal } from "./actions.ts";
import type { ActionState, Body, RunState, State } from "./state.ts";

const SKIPPED: Result = unmet("cancelled", "HOOK_SKIPPED", "Not run: the call that it is about did not complete.");

/** Each call after its own hooks. Those that follow come last, so that a formatter leaves no edit stale. */
export function withHooks(state: State, run: RunState, calls: readonly ToolCall[], within = ""): Body[] {
  const bodies: Body[] = [];
  const add = (call: ToolCall | undefined, more: Partial<ActionProposed>): void =>
    void bodies.push(
      proposal(state.actions + bodies.length + 1, call ?? ToolCall.create(), "runtime", { within, ...more }),
    );
  const ids = calls.map((call) => {
    const before = hooksOf(run, "before", call);
    const about = `a${state.actions + bodies.length + before.length + 1}`;
    for (const hook of before) add(hook.call, { hook: "before", about });
    add(call, { by: within ? "program" : "model" });
    return about;
  });
  for (const [index, call] of calls.entries())
    for (const hook of hooksOf(run, "after", call)) add(hook.call, { hook: "after", about: ids[index] });
  return bodies;
}

/** Why a hook, or the call that it guards, will not run. A guard that could not say yes has said no. */
export function hookWithdrawal({ actions }: RunState, action: ActionState): Result | undefined {
  const subject = actions.find(({ id }) => id === action.about)?.result;
  if (subject && subject.outcome !== "completed") return SKIPPED;
  const guards = actions.flatMap(
    ({ hook, about, result }) => (hook === "before" && about === action.id && result) || [],
  );
  const refusal = guards.find(({ outcome }) => outcome !== "completed");
  if (refusal?.outcome === "cancelled") return refusal;
  return refusal && unmet("denied", "HOOK_REFUSED", `A hook of the user's refused this call: ${refusal.output}`);
}

/** Once the model has stopped: the first that objects, or else the next to run. A Run that only reads could mend nothing. */
export function endHooks(run: RunState): { objection?: Result; due?: ToolCall } {
  if (run.settings.authority?.mode !== "agent" || run.settings.authority.safe) return {};
  const results = run.actions.flatMap(
    ({ hook, result }) => (hook === "end" && result?.code !== "NOT_STARTED" && result) || [],
  );
  return {
    objection: results.find(({ outcome }) => outcome === "failed"),
    due: hooksOf(run, "end")[results.length]?.call,
  };
}

function hooksOf({ settings }: RunState, when: HookWhen, call?: ToolCall): HookCall[] {
  return settings.hooks.filter(
    (each) => each.when === when && (!call || !each.tools.length || each.tools.includes(call.tool)),
  );
}
