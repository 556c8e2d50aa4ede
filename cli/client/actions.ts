// Folds the events of each Action into one view of it.

import type { ActionAsked, ActionProposed, Event } from "../../proto/gen/qi/v1/events.ts";
import type { PreparedCall, Result } from "../../proto/gen/qi/v1/types.ts";
import { describeProblem } from "./problem-words/index.ts";

export interface ActionView extends ActionProposed {
  /**
   * The call as the executor validated it, with its capability and resources. It is set once the broker has decided.
   */
  prepared?: PreparedCall;
  /** The pending question or approval request. It is set while the Action waits for a person. */
  asked?: ActionAsked;
  startedAtMs?: number;
  tookMs?: number;
  result?: Result;
}

/** A call of an MCP server's tool, or of `codeact`, which runs the model's program, has no command line. */
export function runsCommand({ prepared, tool }: ActionView): boolean {
  return ["execute", "verify", "hook"].includes(prepared?.capability ?? "") && !["mcp", "codeact"].includes(tool);
}

/** Parses the call's JSON arguments. Returns an empty object if they are malformed. */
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

/** A hook that was skipped, or that passed with no output, is shown only in the log. */
export function isSilent(action: ActionView): boolean {
  const { outcome, code, output = "" } = action.result ?? {};
  return (
    isHook(action) &&
    (code === "HOOK_SKIPPED" || (outcome === "completed" && /^(\[exit code 0\])?$/.test(output.trim())))
  );
}

/** True if the Action starts a background task. */
export function startsTask({ prepared }: Pick<ActionView, "prepared">): boolean {
  return prepared?.resources.some(({ capability }) => capability === "background") ?? false;
}

/** Holds the Actions that have been proposed and have not settled, by id. */
export class OpenActions {
  readonly open: Map<string, ActionView> = new Map();

  /** The first Action that waits for a person's answer. */
  get awaitingAnswer(): ActionView | undefined {
    return [...this.open.values()].find(({ asked }) => asked);
  }

  /** Returns the Action that the event is about. */
  add({ body, timeMs }: Event): ActionView | undefined {
    if (body?.$case === "actionProposed") this.open.set(body.value.action, { ...body.value });
    if (body?.$case === "runAmended") this.#clearPendingApprovals();
    const action = body && "action" in body.value ? this.open.get(body.value.action) : undefined;
    if (!action) return undefined;
    switch (body?.$case) {
      case "actionDecided":
        action.prepared = body.value.prepared;
        break;
      case "actionAsked":
        action.asked = body.value;
        break;
      case "actionAnswered":
        action.asked = undefined;
        break;
      case "actionStarted":
        action.startedAtMs = timeMs;
        break;
      case "actionSettled":
        action.result = body.value.result && addAdvice(body.value.result);
        action.tookMs = timeMs - (action.startedAtMs ?? timeMs);
        this.open.delete(action.action);
        break;
    }
    return action;
  }

  /**
   * An amendment makes the broker decide each waiting call again, so pending approvals are cleared. The model's
   * questions stay pending.
   */
  #clearPendingApprovals(): void {
    for (const action of this.open.values()) {
      if (!action.asked?.question) action.asked = undefined;
    }
  }
}

/** Adds the advice for a person, such as a flag or command, to the bare error message that the model got. */
function addAdvice(result: Result): Result {
  const { output: message, problem } = result;
  return problem ? { ...result, output: describeProblem({ message, problem }) } : result;
}

/**
 * A baseline or a proof runs a check on the product code without the Run's changes. It is expected to fail, and is
 * drawn so that it does not look like the Run's failure.
 */
export function isOnOldCode({ files }: ActionView): boolean {
  return files === "baseline" || files === "proof";
}

/** If a command failed although none of its tests did, only its output can say why. */
export function isExplainedByTests({ tests, outcome }: Result): boolean {
  return tests !== undefined && (outcome === "completed" || tests.failures.length > 0);
}
