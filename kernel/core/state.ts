// What the core remembers of a Session. It holds one Step's Actions at a time and no conversation, so its size does
// not grow with the log.
import { type ModelInUse, NO_MODEL_YET } from "../../proto/domain/model-in-use.ts";
import type { CheckRunFiles } from "../../proto/gen/qi/v1/checks.ts";
import type { DeliveryActionStep } from "../../proto/gen/qi/v1/delivery.ts";
import type { ActionAsked, ModelPaused, RunEnded, RunStarted, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { HookWhen } from "../../proto/gen/qi/v1/extensions.ts";
import type {
  ActionProposer,
  Authority,
  Goal,
  LeaseCapability,
  Plan,
  PreparedCall,
  Result,
  Todo,
  ToolCall,
  Usage,
  WorkspaceDiff,
} from "../../proto/gen/qi/v1/types.ts";
import type { ProgressByCheck } from "./checks/progress.ts";

export interface State {
  /** How many Runs and Actions the Session has had. The next ids follow from these. */
  readonly runCount: number;
  readonly actionCount: number;
  /** The offered tools that only read, so that calls to them may run side by side. */
  readonly concurrentTools: readonly string[];
  /** What the model is told at the next Step, in this Run or a later one. */
  readonly notes: readonly string[];
  /** The hashes of the nested instruction files that are in the conversation. */
  readonly toldInstructions: readonly string[];
  /** The effects whose outcome is unknown, and that the user has not reconciled. They block every further effect. */
  readonly unreconciled: readonly string[];
  /** The titles of the open todos, and the number of the others. */
  readonly todos: { readonly open: readonly string[]; readonly closed: number };
  readonly model: ModelInUse;
  /** The plan's latest revision, until the user accepts it, rejects it or starts work without it. */
  readonly plan?: Plan;
  /** The latest goal, whatever its status. */
  readonly goal?: Goal;
  /** The live Run, or else the last one that was not a user operation. */
  readonly run?: RunState;
  /** While a user operation is live, the Run before it waits here, so that it can still be resumed afterwards. */
  readonly runBeforeOperation?: RunState;
}

export type NonAnswer = "empty" | "callAsText" | "onlyCommentary";

export interface RunState {
  /** The event that started or resumed the Run, with the options and authority as last amended. */
  readonly settings: RunStarted;
  readonly amendmentCount: number;
  readonly steps: number;
  /** The number of the last Step that the budget allows. In it no tool runs, and the model hands off. */
  readonly lastStep: number;
  readonly usage: Usage;
  /** It is undefined once any Step's cost is not known. */
  readonly costUsd?: number;
  /** What counts against the budgets: all since the user started or resumed the Run, its goal or its workflow. */
  readonly spentUsd?: number;
  readonly spentTokens: number;
  /** A scripted Run has no Steps. The runtime proposes these calls in turn, and then the checks. */
  readonly scriptedCalls?: readonly ToolCall[];
  /** It is set while the model is being called. */
  readonly modelCall?: ModelCall;
  /** A model has replied since the Run was started or resumed. */
  readonly hasReply: boolean;
  /** The models that have failed since they last replied, by backup number. */
  readonly pauses: Readonly<Record<number, ModelPause>>;
  /** How long the Run has gone on without a reply since a call failed. Time asleep is not counted. */
  readonly waitedMs: number;
  /** The workspace's git branch, as the model knows it. */
  readonly branch: string;
  /** The Actions proposed since the last Step started: the model's calls, or the checks after its answer. */
  readonly actions: readonly ActionState[];
  /** The model has stopped calling tools, and no note is waiting for it. */
  readonly hasAnswered: boolean;
  /** The model's last words. */
  readonly text: string;
  /** How many replies in a row the output limit has cut short. */
  readonly cutReplies: number;
  /** The last replies in a row that were neither an answer nor a call, each by why not. */
  readonly nonAnswers: readonly NonAnswer[];
  /** What was wrong with each answer that did not fit the output schema. */
  readonly mismatches: readonly string[];
  readonly checks: ProgressByCheck;
  /** How often a failing check or an objecting hook has sent the model back to work. */
  readonly timesSentBack: number;
  /** It is "untried" if the model has run nothing since a file tool's edit. The model is "asked" to try it once. */
  readonly lastEdit: "none" | "untried" | "asked";
  /**
   * How many todos were closed when the model was last sent back to the open ones. It is `NEVER_SENT_BACK` before
   * that, and undefined if this Run has not touched the todos.
   */
  readonly closedTodosWhenSentBack?: number;
  /** It is set while the Run's last attempt at an effect is one that was denied. */
  readonly deniedEffect?: Result;
  /** Why an effect was last refused for want of a grant, even if others have run since. */
  readonly refusal?: string;
  /** The capabilities that the Run was denied for want of a grant. */
  readonly missing: readonly LeaseCapability[];
  /** What the Run had changed when the executor was last asked. */
  readonly workspaceDiff?: WorkspaceDiff;
  /** An effect has run since then. */
  readonly isDiffOutdated: boolean;
  /** Some file has changed, or may have. */
  readonly hasChangedFiles: boolean;
  /** It was verified, and an undo or applying its worktree has since given other files. Resuming it checks those. */
  readonly needsNewCheck?: boolean;
  readonly stopping?: RunStopping;
  readonly ended?: RunEnded;
}

export interface ModelCall {
  /** How many tries came before this one, with any model. It only grows, so a late answer never fits a newer try. */
  readonly retries: number;
  /** It is set while the Run waits before this try. */
  readonly wait?: { readonly message: string; readonly untilMs: number };
  /** A person has asked for this try, so it ignores a rate limit that another Session has met. */
  readonly isForced?: boolean;
  /** How often the provider has refused this Step's prompt as too long. */
  readonly overflows: number;
}

export interface ModelPause extends ModelPaused {
  /** How many of the model's calls in a row have failed. */
  readonly failures: number;
}

export interface ActionState {
  readonly id: string;
  readonly call: ToolCall;
  readonly by: ActionProposer;
  /** The name of the check that it runs for the runtime, if it runs one. */
  readonly check: string;
  /** The files that the check runs on. */
  readonly files: CheckRunFiles;
  /** For a hook: when it runs, and the Action that it comes before or after. */
  readonly hook: HookWhen;
  readonly about: string;
  /** If a model's program made this call, the Action that runs the program. */
  readonly within: string;
  /** The step of a delivery that it is, if any. */
  readonly delivery?: DeliveryActionStep;
  /** Names the files that a check was proposed for. It is empty if they were not known. */
  readonly snapshot: string;
  readonly isConcurrent: boolean;
  readonly prepared?: PreparedCall;
  /** It is set while the Action waits for the user. */
  readonly asked?: ActionAsked;
  /** A grant that the user gave this Action alone. It takes the place of the Run's. */
  readonly authority?: Authority;
  readonly hasStarted: boolean;
  readonly result?: Result;
}

export const INITIAL: State = {
  runCount: 0,
  actionCount: 0,
  concurrentTools: [],
  notes: [],
  toldInstructions: [],
  unreconciled: [],
  todos: { open: [], closed: 0 },
  model: NO_MODEL_YET,
};

export const FIRST_TRY: ModelCall = { retries: 0, overflows: 0 };
export const NEVER_SENT_BACK = -1;

export function liveRun(state: State): RunState | undefined {
  return state.run?.ended ? undefined : state.run;
}

/** The model is sent back to its open todos if it has closed some since it was last sent back. */
export function mustReturnToTodos({ todos }: State, run: RunState): boolean {
  if (!run.hasAnswered || todos.open.length === 0 || run.closedTodosWhenSentBack === undefined) return false;
  const canWork = run.settings.authority?.mode === "agent" && !run.deniedEffect && run.steps + 1 < run.lastStep;
  return canWork && todos.closed > run.closedTodosWhenSentBack;
}

export function isOpenTodo({ status }: Todo): boolean {
  return status === "pending" || status === "in_progress";
}

/** Until an Action is prepared, it counts as an effect unless its tool is known only to read. */
export function isEffect(action: ActionState): boolean {
  return action.prepared ? action.prepared.capability !== "read" : !action.isConcurrent;
}

export function isStartedEffect(action: ActionState): boolean {
  return action.hasStarted && isEffect(action);
}

/** Returns the Actions that may be worked on now. A model's program keeps running beside the calls that it makes. */
export function currentActions(run: RunState): readonly ActionState[] {
  const unsettled = run.actions.filter((action) => !action.result);
  const programCalls = unsettled.filter(({ within }) => within);
  if (programCalls.length === 0) return firstBatch(unsettled);
  const program = unsettled.filter(({ id }) => id === programCalls[0]?.within);
  return [...program, ...firstBatch(programCalls)];
}

/** The reads at the start go together. Any other Action goes alone. */
function firstBatch(actions: readonly ActionState[]): readonly ActionState[] {
  const firstExclusive = actions.findIndex((action) => !action.isConcurrent);
  return firstExclusive < 0 ? actions : actions.slice(0, Math.max(firstExclusive, 1));
}
