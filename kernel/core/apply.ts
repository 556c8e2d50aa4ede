// How each event changes the state. Folding a log through `apply` is all that loading a Session is.
import type {
  ActionProposed,
  ActionSettled,
  ContextCompacted,
  RunAmended,
  RunStarted,
  StepCompleted,
} from "../../proto/gen/qi/v1/events.ts";
import { Usage } from "../../proto/gen/qi/v1/types.ts";
import {
  checkFailed,
  mismatched,
  noteOn,
  PLAN_REJECTED,
  passesOnlyAltered,
  REPLY_CUT,
  REPLY_EMPTY,
  reconciled,
} from "./notes.ts";
import {
  type ActionState,
  type Body,
  FRESH_CALL,
  INITIAL,
  isEffect,
  isOpen,
  liveRun,
  owesTodos,
  type RunState,
  type State,
} from "./state.ts";

export function apply(state: State, body: Body): State {
  switch (body.$case) {
    case "sessionCreated":
    case "sessionForked":
    case "sessionRenamed":
    case "secretMasked":
    case "stepReminded":
    case "compactionRequested":
    case "memoryRecorded":
    case "goalStarted":
    case "goalContinued":
    case "goalStopped":
    case "goalResumed":
    case "childStarted":
      return state;
    case "planRevised":
      return { ...state, plan: body.value };
    case "planReviewed":
      if (body.value.verdict === "accepted") return { ...state, plan: undefined, notes: [], todos: INITIAL.todos };
      return body.value.verdict === "rejected" ? noting({ ...state, plan: undefined }, PLAN_REJECTED) : state;
    case "childEnded":
      return withRun(state, spend(current(state), body.value));
    case "attemptChosen": {
      const [run, { text, call }] = [current(state), body.value];
      return withRun(state, { ...spend(run, body.value), text, lead: run.lead?.concat(call ?? []) });
    }
    case "contextCheckpointed": {
      const readers = body.value.tools.filter(({ capability, inOrder }) => capability === "read" && !inOrder);
      return { ...state, readers: readers.map(({ name }) => name) };
    }
    case "contextCompacted":
      return compacted(state, body.value);
    case "contextRewound": {
      const { notes, openTodos, closedTodos, plan } = body.value;
      return { ...state, notes, todos: { open: openTodos, closed: closedTodos }, plan };
    }
    case "contextOverflowed":
      return withCall(state, { retries: 0, waitMs: 0, overflows: (current(state).call?.overflows ?? 0) + 1 });
    case "todosUpdated": {
      const open = body.value.todos.filter(isOpen).map(({ title }) => title);
      const todos = { open, closed: body.value.todos.length - open.length };
      return withRun({ ...state, todos }, { nudgedAt: current(state).nudgedAt ?? -1 });
    }
    case "runStarted":
      return { ...begin(state, body.value), runs: state.runs + 1, shelved: body.value.errand && state.run };
    case "runResumed":
      return begin(state, body.value, state.run);
    case "runSteered":
      return withRun(noting(state, body.value.text), { answered: false });
    case "runAmended":
      return amend(state, body.value);
    case "runStopping":
      return withRun(state, { stopping: body.value, call: undefined });
    case "runEnded":
      if (current(state).settings.errand) return { ...state, run: state.shelved, shelved: undefined };
      return withRun(state, { ended: body.value });
    case "stepStarted": {
      const nudged = owesTodos(state, current(state)) && { nudgedAt: state.todos.closed };
      return withRun({ ...state, notes: [] }, { steps: body.value.step, call: FRESH_CALL, actions: [], ...nudged });
    }
    case "stepRetried":
      return withCall(state, { retries: body.value.retry, waitMs: body.value.waitMs });
    case "modelSwitched":
      return withRun(state, { switches: current(state).switches + 1, call: FRESH_CALL });
    case "stepCompleted":
      return completeStep(state, body.value);
    case "actionProposed":
      return propose(state, body.value);
    case "actionDecided": {
      const { missing } = current(state);
      const denial = body.value.decision?.denial;
      const wanted = denial && !denial.wants ? denial.missing : "no_capability";
      const next = withAction(state, body.value.action, { prepared: body.value.prepared });
      return wanted === "no_capability" ? next : withRun(next, { missing: [...new Set([...missing, wanted])] });
    }
    case "actionAsked":
      return withAction(state, body.value.action, { asked: body.value });
    case "actionAnswered":
      return withAction(state, body.value.action, { asked: undefined, authority: body.value.authority });
    case "actionStarted":
      return withAction(state, body.value.action, { started: true });
    case "actionSettled":
      return settle(state, body.value);
    case "actionReconciled": {
      const { action, outcome } = body.value;
      const unreconciled = state.unreconciled.filter((id) => id !== action);
      return noting({ ...state, unreconciled }, reconciled(action, outcome));
    }
    case "workspaceSurveyed": {
      const { manifest, incidental, problem } = body.value;
      const changed = current(state).changed || Boolean((manifest && !incidental) || problem);
      return withRun(state, { survey: body.value, dirty: false, changed });
    }
    case "evidenceRecorded": {
      if (body.value.passed) return state;
      const output = actionOf(state, body.value.action).result?.output ?? "";
      if (body.value.putBack.length > 0) return noting(state, passesOnlyAltered(body.value, output));
      const checkFailures = current(state).checkFailures + 1;
      return withRun(noting(state, checkFailed(body.value.command, output)), { checkFailures });
    }
  }
}

/** A resumed Run keeps its totals and what it changed, and gets new budgets. One that was only
 * waiting for a verdict goes straight to the gate. */
function begin(state: State, settings: RunStarted, earlier?: RunState): State {
  const steps = earlier?.steps ?? 0;
  const answered = settings.acceptsChanges || (earlier?.ended?.status === "completed" && !settings.course);
  const run = {
    settings,
    amendments: 0,
    steps,
    lastStep: settings.carried?.lastStep || steps + (settings.options?.maxSteps ?? 0),
    usage: earlier?.usage ?? Usage.create(),
    costUsd: earlier ? earlier.costUsd : 0,
    spentUsd: settings.carried?.spentUsd ?? 0,
    spentTokens: settings.carried?.spentTokens ?? 0,
    lead: settings.lead?.calls,
    switches: 0,
    call: settings.errand?.compacts && FRESH_CALL,
    nudgedAt: answered || earlier?.nudgedAt === undefined ? undefined : -1,
    actions: [],
    answered,
    text: answered || settings.lead ? (earlier?.text ?? "") : "",
    cuts: 0,
    emptyReplies: 0,
    mismatches: [],
    checkFailures: 0,
    missing: [],
    dirty: false,
    changed: earlier?.changed ?? false,
  };
  return { ...state, run, plan: settings.errand || settings.authority?.mode !== "agent" ? state.plan : undefined };
}

/** Whatever has not started is decided again. A new model takes over the call in hand. */
function amend(state: State, { options, authority }: RunAmended): State {
  const { settings, amendments, actions, call } = current(state);
  const undecided = (action: ActionState): ActionState =>
    action.started || action.asked?.question ? action : { ...action, asked: undefined, authority: undefined };
  return withRun(state, {
    settings: { ...settings, options, authority },
    amendments: amendments + 1,
    actions: actions.map(undecided),
    ...(options?.keySlot !== settings.options?.keySlot && { switches: 0, call: call && FRESH_CALL }),
  });
}

function completeStep(state: State, step: StepCompleted): State {
  const { text, finish, mismatch, empty, ...paid } = step;
  const run = current(state);
  const note = noteOnReply(step);
  const next = note ? noting(state, note) : state;
  return withRun(next, {
    call: undefined,
    answered: next.notes.length === 0,
    text: run.cuts > 0 ? run.text + text : text,
    cuts: finish === "length" ? run.cuts + 1 : 0,
    emptyReplies: empty ? run.emptyReplies + 1 : 0,
    mismatches: mismatch ? [...run.mismatches, mismatch] : run.mismatches,
    ...spend(run, paid),
  });
}

/** Tells the model why its reply is not an answer. Returns an empty text if it is one. */
function noteOnReply({ finish, empty, mismatch }: StepCompleted): string {
  if (finish === "length") return REPLY_CUT;
  if (mismatch) return mismatched(mismatch);
  return empty ? REPLY_EMPTY : "";
}

/** The call in hand goes on, with its retries anew, unless a compaction is all that the Run is for. */
function compacted(state: State, { problem, ...summary }: ContextCompacted): State {
  const run = current(state);
  const paid = withRun(state, spend(run, summary));
  if (!run.settings.errand) return withCall(paid, { retries: 0, waitMs: 0 });
  const message = problem && `No summary was written, and no message was dropped: ${problem}`;
  return withRun(paid, {
    call: undefined,
    stopping: { status: problem ? "failed" : "completed", reason: "no_reason", message },
  });
}

function spend(run: RunState, { usage, costUsd }: Pick<StepCompleted, "usage" | "costUsd">): Partial<RunState> {
  return {
    usage: addUsage(run.usage, usage),
    costUsd: addCost(run.costUsd, costUsd),
    spentUsd: addCost(run.spentUsd, costUsd),
    spentTokens: run.spentTokens + (usage?.input ?? 0) + (usage?.output ?? 0),
  };
}

export function addUsage(a: Usage, b: Usage = Usage.create()): Usage {
  return { input: a.input + b.input, output: a.output + b.output, cached: a.cached + b.cached };
}

/** A sum with an unknown part is unknown. */
export function addCost(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? undefined : a + b;
}

function propose(state: State, { action: id, tool, arguments: args, callId, ...rest }: ActionProposed): State {
  const [run, { by }] = [current(state), rest];
  const call = { id: callId, tool, arguments: args };
  const [concurrent, snapshot] = [state.readers.includes(tool), run.survey?.snapshot ?? ""];
  const action: ActionState = { id, call, ...rest, snapshot, concurrent, started: false };
  return withRun(
    { ...state, actions: state.actions + 1 },
    { actions: [...run.actions, action], answered: run.answered && by !== "model" },
  );
}

function settle(state: State, { action: id, result }: ActionSettled): State {
  const run = current(state);
  const action = actionOf(state, id);
  if (!result || action.result) throw new Error(`Action ${id} must settle once, with a result.`);
  const note = action.started && noteOn(run, action, result);
  const next = withAction(note ? noting(state, note) : state, id, { result });
  if (!isEffect(action)) return next;
  // A tool that its part of the work has no use for is nothing that a person could grant.
  if (result.outcome === "denied") return result.code === "TOOL_NOT_ALLOWED" ? next : withRun(next, { denied: result });
  if (!action.started || result.code === "NOT_STARTED") return next;
  const capability = action.prepared?.capability;
  const unreconciled = result.outcome === "indeterminate" ? [...state.unreconciled, id] : state.unreconciled;
  return withRun(
    { ...next, unreconciled },
    {
      dirty: true,
      changed: run.changed || (capability === "write" && result.outcome === "completed"),
      // Running a check or a hook does not make up for work that was denied.
      denied: capability === "verify" || capability === "hook" ? run.denied : undefined,
      checkFailures: run.checkFailures + Number(action.hook === "end" && result.outcome === "failed"),
    },
  );
}

function current(state: State): RunState {
  const run = liveRun(state);
  if (!run) throw new Error("This event needs a live Run.");
  return run;
}

function actionOf(state: State, id: string): ActionState {
  const action = current(state).actions.find((candidate) => candidate.id === id);
  if (!action) throw new Error(`Action ${id} is not in the current Step.`);
  return action;
}

function withRun(state: State, change: Partial<RunState>): State {
  return { ...state, run: { ...current(state), ...change } };
}

function withCall(state: State, change: Partial<RunState["call"]>): State {
  const { call } = current(state);
  return withRun(state, { call: call && { ...call, ...change } });
}

function withAction(state: State, id: string, change: Partial<ActionState>): State {
  const target = actionOf(state, id);
  const actions = current(state).actions.map((action) => (action === target ? { ...action, ...change } : action));
  return withRun(state, { actions });
}

function noting(state: State, note: string): State {
  return { ...state, notes: [...state.notes, note] };
}
