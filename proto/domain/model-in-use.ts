// Which model a Session is calling. The kernel's core and context, and the front ends, all fold events through this.
import type { ModelChoice, RunOptions } from "../gen/qi/v1/types.ts";
import type { EventBody } from "./events.ts";

export interface ModelInUse {
  /** The options of the last Run that had any, as last amended. */
  readonly options: RunOptions | undefined;
  /** 0 for the Run's own model, 1 for the first backup model that it falls back on, and so on. */
  readonly backupNumber: number;
}

export const NO_MODEL_YET: ModelInUse = { options: undefined, backupNumber: 0 };

/** Returns `before` itself if the event has no bearing on the model. */
export function foldModelInUse(before: ModelInUse, body: EventBody): ModelInUse {
  switch (body.$case) {
    case "runStarted":
    case "runResumed":
      // An undo has no options, and calls no model.
      return body.value.options ? { options: body.value.options, backupNumber: 0 } : before;
    case "runAmended": {
      // An approval also amends the Run. Only a new `keySlot`, which names an API key, means a new choice of model.
      const { options } = body.value;
      const isNewChoice = options?.keySlot !== before.options?.keySlot;
      return { options, backupNumber: isNewChoice ? 0 : before.backupNumber };
    }
    case "modelSwitched":
      return { ...before, backupNumber: body.value.backupNumber ?? before.backupNumber + 1 };
    default:
      return before;
  }
}

/** Returns undefined before the Session's first Run. */
export function currentModel({ options, backupNumber }: ModelInUse): ModelChoice | undefined {
  const choice = options?.backups[backupNumber - 1] ?? options;
  return choice && pickModelChoice(choice);
}

/** A Run's options have the fields of its own model among their others. */
export function pickModelChoice(choice: ModelChoice): ModelChoice {
  const { provider, model, effort, windowTokens, outputTokens, priceEdgeTokens, prefersPatches } = choice;
  return { provider, model, effort, windowTokens, outputTokens, priceEdgeTokens, prefersPatches };
}
