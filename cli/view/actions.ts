// Each Action as a whole, gathered from its events.
import type { ActionAsked, ActionProposed, Event } from "../../proto/gen/qi/v1/events.ts";
import type { ActionOutcome, PreparedCall, Result, RunStatus } from "../../proto/gen/qi/v1/types.ts";
import type { Tone } from "./text.ts";

export interface ActionView extends ActionProposed {
  prepared?: PreparedCall;
  /** Set while it waits for a person. */
  asked?: ActionAsked;
  startedAtMs?: number;
  tookMs?: number;
  result?: Result;
}

/** Each outcome looks different without colour. */
export const MARKS: Record<ActionOutcome, [string, Tone]> = {
  unsettled: ["…", "quiet"],
  completed: ["✓", "good"],
  failed: ["✗", "bad"],
  denied: ["⊘", "caution"],
  cancelled: ["–", "quiet"],
  indeterminate: ["?", "caution"],
};

export function markOf(status: RunStatus): [string, Tone] {
  return status === "parked" ? ["‖", "caution"] : MARKS[status === "running" ? "unsettled" : status];
}

export function runsCommand({ prepared, tool }: ActionView): boolean {
  return ["execute", "verify", "hook"].includes(prepared?.capability ?? "") && !["mcp", "codeact"].includes(tool);
}

/** Empty for a call that is malformed. */
export function argumentsOf(action: Pick<ActionView, "arguments">): Record<string, unknown> {
  try {
    const given = JSON.parse(action.arguments);
    return given?.constructor === Object ? given : {};
  } catch {
    return {};
  }
}

export function isHook({ hook }: ActionView): boolean {
  return hook !== "no_hook";
}

/** A hook with nothing to say is in the log alone. */
export function isSilent(action: ActionView): boolean {
  const { outcome, code, output = "" } = action.result ?? {};
  return (
    isHook(action) &&
    (code === "HOOK_SKIPPED" || (outcome === "completed" && /^(\[exit code 0\])?$/.test(output.trim())))
  );
}

export function startsTask({ prepared }: Pick<ActionView, "prepared">): boolean {
  return prepared?.resources.some(({ capability }) => capability === "background") ?? false;
}

export class Actions {
  readonly open: Map<string, ActionView> = new Map();

  /** The one whose turn it is to have a person's answer. */
  get asking(): ActionView | undefined {
    return [...this.open.values()].find(({ asked }) => asked);
  }

  /** Returns the Action that the event is about. */
  note({ body, timeMs }: Event): ActionView | undefined {
    if (body?.$case === "actionProposed") this.open.set(body.value.action, { ...body.value });
    if (body?.$case === "runAmended")
      for (const action of this.open.values()) if (!action.asked?.question) action.asked = undefined;
    const action = body && "action" in body.value ? this.open.get(body.value.action) : undefined;
    if (!action) return undefined;
    if (body?.$case === "actionDecided") action.prepared = body.value.prepared;
    if (body?.$case === "actionAsked") action.asked = body.value;
    if (body?.$case === "actionAnswered") action.asked = undefined;
    if (body?.$case === "actionStarted") action.startedAtMs = timeMs;
    if (body?.$case === "actionSettled") {
      Object.assign(action, { result: body.value.result, tookMs: timeMs - (action.startedAtMs ?? timeMs) });
      this.open.delete(action.action);
    }
    return action;
  }
}
