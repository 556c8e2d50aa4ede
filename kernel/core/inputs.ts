// All that the core can be told.
import type { EventBody } from "../../proto/domain/events.ts";
import type { ActionAnswered, RunAmended, RunStarted, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type {
  ActionOutcome,
  Decision,
  ModelFault,
  PreparedCall,
  Reply,
  Result,
  ToolCall,
  WholeFile,
  WorkspaceDiff,
} from "../../proto/gen/qi/v1/types.ts";
import type { RunState, State } from "./state.ts";

export type Input =
  // These come from people. A start's `preamble` goes into the same commit, ahead of the Run's first event.
  | { kind: "start"; settings: Omit<RunStarted, "run">; resume: boolean; preamble: EventBody[] }
  | { kind: "steer"; text: string }
  | { kind: "amend"; amendment: RunAmended }
  | { kind: "answer"; answer: ActionAnswered; amendment?: RunAmended }
  | { kind: "reconcile"; action: string; outcome: ActionOutcome }
  | { kind: "stop"; how: RunStopping }
  | { kind: "retry" }
  // These events need no decision. A new title and a child's end are examples.
  | { kind: "append"; events: EventBody[] }
  // These answer a `generate` command. `contextPrepared` has a compaction or reminders, which come before the call.
  // `mismatch` says why the answer does not fit the Run's output schema.
  | { kind: "replied"; key: string; reply: Reply; mismatch?: string; hasCallAsText?: boolean }
  // `jitter` is a random number from 0 to 1.
  | { kind: "faulted"; key: string; fault: ModelFault; nowMs: number; tookMs: number; jitter: number }
  // No call was made, because it is time to return from a backup model to one that the Run prefers.
  | { kind: "returnDue"; key: string; nowMs: number }
  | { kind: "contextPrepared"; key: string; events: EventBody[] }
  // This answers a `wait` command.
  | { kind: "waited"; key: string }
  // These answer the commands for an Action. `refused` means that the call could not even be prepared.
  | { kind: "refused"; action: string; result: Result }
  | {
      kind: "decided";
      action: string;
      prepared: PreparedCall;
      decision: Decision;
      amendmentCount?: number;
      diff?: string;
      wholeFiles?: WholeFile[];
      branch?: string;
    }
  | { kind: "settled"; action: string; result: Result; events?: EventBody[] }
  // The model's program, which that Action runs, makes a call.
  | { kind: "called"; action: string; call: ToolCall }
  // This answers a `diff` command.
  | { kind: "diffed"; key: string; workspaceDiff: WorkspaceDiff }
  // Nothing was learned, because a Session has just been loaded or a reply was lost. It asks for the commands again.
  | { kind: "wake" };

export type InputOf<Kind extends Input["kind"]> = Extract<Input, { kind: Kind }>;

/** Names the model call under way, or the wait before it. An answer with any other key is out of date. */
export function modelCallKey({ model }: State, { settings, steps, modelCall }: RunState): string {
  const slot = settings.options?.keySlot;
  const phase = modelCall?.wait ? "wait" : "call";
  return `${phase} ${settings.run}.${steps}.${slot}.${model.backupNumber}.${modelCall?.overflows}.${modelCall?.retries}`;
}

/** Names a diff of the workspace by the Actions that came before it. */
export function diffKey(state: State): string {
  return `diff ${state.run?.settings.request}.${state.actionCount}`;
}

/** A decision that the broker made before the user amended the Run is out of date. */
export function isDecisionCurrent(run: RunState, { amendmentCount = 0 }: InputOf<"decided">): boolean {
  return amendmentCount === run.amendmentCount;
}
