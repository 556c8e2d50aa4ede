// What the core remembers of a Session. It holds one Step's Actions at a time and no conversation,
// so its size does not grow with the log.
import type { ActionAsked, Event, RunEnded, RunStarted, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { HookWhen } from "../../proto/gen/qi/v1/extensions.ts";
import type {
  ActionProposer,
  Authority,
  LeaseCapability,
  Plan,
  PreparedCall,
  Result,
  Survey,
  Todo,
  ToolCall,
  Usage,
} from "../../proto/gen/qi/v1/types.ts";

/** An event without its place in the log. */
export type Body = NonNullable<Event["body"]>;

export interface State {
  readonly runs: number;
  readonly actions: number;
  /** Offered tools that only read, so that calls to them may run side by side. */
  readonly readers: readonly string[];
  /** What the model is told at the next Step, in this Run or a later one. */
  readonly notes: readonly string[];
  /** Indeterminate effects that no person has settled. They block every further effect. */
  readonly unreconciled: readonly string[];
  /** The titles of the open todos, and how many others there are. */
  readonly todos: { readonly open: readonly string[]; readonly closed: number };
  /** The latest revision, until a person accepts it, rejects it or gets to work without it. */
  readonly plan?: Plan;
  /** The live Run, or the last one. */
  readonly run?: RunState;
  /** While an errand is live: the model's last Run, which takes its place again afterwards. */
  readonly shelved?: RunState;
}

export interface RunState {
  /** As last amended. */
  readonly settings: RunStarted;
  /** How often they have been. */
  readonly amendments: number;
  readonly steps: number;
  /** The Step that hands off. */
  readonly lastStep: number;
  readonly usage: Usage;
  /** Absent once any Step's is not known. */
  readonly costUsd?: number;
  /** The same since the Run, or the goal or workflow that it is part of, started or resumed. */
  readonly spentUsd?: number;
  readonly spentTokens: number;
  /** What the runtime proposes in turn, in a Run with no Steps. */
  readonly lead?: readonly ToolCall[];
  /** How many backups it has gone on to. */
  readonly switches: number;
  /** Set while the model is being called. */
  readonly call?: { readonly retries: number; readonly waitMs: number; readonly overflows: number };
  /** Proposed since the last Step started: the model's calls, or the checks after its answer. */
  readonly actions: readonly ActionState[];
  /** The model has stopped calling tools, and nothing waits to be told to it. */
  readonly answered: boolean;
  readonly text: string;
  /** Replies in a row that the output limit cut short. */
  readonly cuts: number;
  /** Replies in a row that had neither text nor a call. */
  readonly emptyReplies: number;
  /** What was wrong with each answer that did not fit the output schema. */
  readonly mismatches: readonly string[];
  readonly checkFailures: number;
  /** Absent until it keeps todos. Then how many were closed when it was last sent back to them, or -1. */
  readonly nudgedAt?: number;
  /** Set while the Run's last attempt at an effect is one that was denied. */
  readonly denied?: Result;
  readonly missing: readonly LeaseCapability[];
  readonly survey?: Survey;
  /** An effect has run since the survey. */
  readonly dirty: boolean;
  /** Some file is known to have changed, or may have. */
  readonly changed: boolean;
  readonly stopping?: RunStopping;
  readonly ended?: RunEnded;
}

export interface ActionState {
  readonly id: string;
  readonly call: ToolCall;
  readonly by: ActionProposer;
  /** The name of the check that it runs for the runtime, if any. */
  readonly check: string;
  /** The check runs with its own files as they were. */
  readonly original: boolean;
  /** Set for a hook, with the Action that it comes before or after. */
  readonly hook: HookWhen;
  readonly about: string;
  /** The Action whose program it is part of, if any. */
  readonly within: string;
  /** The workspace when it was proposed, as last surveyed. */
  readonly snapshot: string;
  readonly concurrent: boolean;
  readonly prepared?: PreparedCall;
  /** Set while it waits for a person. */
  readonly asked?: ActionAsked;
  /** A person's grant for it alone, in place of the Run's. */
  readonly authority?: Authority;
  readonly started: boolean;
  readonly result?: Result;
}

export const INITIAL: State = {
  runs: 0,
  actions: 0,
  readers: [],
  notes: [],
  unreconciled: [],
  todos: { open: [], closed: 0 },
};

export function liveRun(state: State): RunState | undefined {
  return state.run?.ended ? undefined : state.run;
}

/** Above 0, a stop does not wait for a running command. */
export function urgency({ status, reason }: RunStopping): number {
  return status === "cancelled" ? 2 : Number(reason === "budget");
}

export const FRESH_CALL: RunState["call"] = { retries: 0, waitMs: 0, overflows: 0 };

/** The model has stopped with its todos open, and has closed some since it was last told so. */
export function owesTodos({ todos }: State, run: RunState): boolean {
  const room = run.settings.authority?.mode === "agent" && !run.denied && run.steps + 1 < run.lastStep;
  return room && run.answered && todos.open.length > 0 && run.nudgedAt !== undefined && todos.closed > run.nudgedAt;
}

/** Until it is prepared, anything not known to read counts as an effect. */
export function isEffect(action: ActionState): boolean {
  return action.prepared ? action.prepared.capability !== "read" : !action.concurrent;
}

/** The Actions whose turn it is: the leading reads together, or else the first Action alone. A program goes on beside its own. */
export function inTurn(run: RunState): readonly ActionState[] {
  const open = run.actions.filter((action) => !action.result);
  const inner = open.filter(({ within }) => within);
  return inner.length > 0 ? [...open.filter(({ id }) => id === inner[0]?.within), ...leading(inner)] : leading(open);
}

function leading(open: readonly ActionState[]): readonly ActionState[] {
  const barrier = open.findIndex((action) => !action.concurrent);
  return barrier < 0 ? open : open.slice(0, Math.max(barrier, 1));
}

export function isOpen({ status }: Todo): boolean {
  return status === "pending" || status === "in_progress";
}
