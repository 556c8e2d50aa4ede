// What the user does to a Session's changes: undo, redo, rewind, and applying or dropping its worktree. Each is a Run
// of one effect, granted by the user's asking and journaled like any other.
import { refusal } from "../../../proto/domain/problems/index.ts";
import { type ContextRewound, RunStarted, UndoRun } from "../../../proto/gen/qi/v1/events.ts";
import type { DriveRequest, Reversal } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Authority, Comparison } from "../../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../../proto/rpc/connect.ts";
import { required } from "../../../proto/sys/errors.ts";
import { apply } from "../../core/apply.ts";
import type { Input } from "../../core/inputs.ts";
import { INITIAL } from "../../core/state.ts";
import type { Peers } from "../../peers.ts";
import type { Session } from "../../session/session.ts";
import { findAllChanges, findRewindTarget, findUndoTarget, type UndoTarget } from "../../session/undo-targets.ts";
import { scopeOf } from "../scope.ts";

/** Says what a reversal would do. With `diff` it says what the changes were, and with `all` it takes the whole Session's. */
export async function previewUndo(
  { executor }: Peers,
  session: Session,
  reversal: Reversal,
  { diff, all, exact }: { diff: boolean; all: boolean; exact: boolean },
  signal: AbortSignal,
): Promise<Comparison> {
  const { history } = session;
  const { run, recordings, prompt = "" } = all ? findAllChanges(history) : findTarget(session, reversal, diff);
  const settings = { ...(history.lastSettings ?? RunStarted.create()), worktree: worktreeToChange(session, reversal) };
  const scope = scopeOf(session, settings);
  const request = { scope, manifests: recordings, diff, exact, worktree: reversal.worktree === "apply" };
  return { ...(await retryWhileUnavailable(() => executor.compare(request), signal)), run, prompt };
}

export async function startUndo(
  peers: Peers,
  session: Session,
  { request }: DriveRequest,
  reversal: Reversal,
): Promise<Input> {
  const { run, recordings, afterSeq } = findTarget(session, reversal, false);
  const { redo, force, rewind } = reversal;
  const worktree = worktreeToChange(session, reversal);
  const authority = await issueUndoAuthority(peers, session, worktree);
  const { prompt, what } = describe(reversal, run);
  const args = { what, manifests: recordings, force, worktree: reversal.worktree === "apply" };
  const call = { tool: "restore", arguments: JSON.stringify(args) };
  const rewinds = afterSeq === undefined ? undefined : describeRewind(session, afterSeq, rewind ? run : "");
  const details = reversal.worktree === "keep" ? { reverses: run, redo, rewinds } : { closesWorktree: true };
  const kind = { $case: "undo", value: UndoRun.create({ ...details, call }) } as const;
  const { ended, settings: earlier } = session.state.run ?? {};
  const checks = reversal.worktree === "apply" && ended?.verified ? earlier?.checks : [];
  const settings = RunStarted.create({ kind, request, prompt, authority, worktree, checks });
  return { kind: "start", settings, resume: false, preamble: [] };
}

/** The last Run's policy does not bind the user. It only says which files are sensitive. */
function issueUndoAuthority({ broker }: Peers, { history, summary }: Session, worktree: string): Promise<Authority> {
  const { sensitive, denyRead } = history.lastSettings?.authority?.policy ?? {};
  const workspace = worktree || summary.workspace;
  return retryWhileUnavailable(() =>
    broker.issue({ workspace, allow: ["write"], policy: { sensitive, denyRead }, mode: "agent", sandbox: "local" }),
  );
}

function findTarget({ history, ref }: Session, reversal: Reversal, isViewing: boolean): UndoTarget {
  if (reversal.rewind) return findRewindTarget(history, reversal.run);
  if (reversal.worktree === "keep") return findUndoTarget(history, reversal, isViewing);
  if (!history.worktree) throw refusal("noWorktree", { session: ref.id });
  return { run: required(history.lastSettings, "the last Run").run, recordings: [] };
}

/** Returns an empty text if the reversal changes the workspace itself, as applying a worktree does. */
function worktreeToChange({ history }: Session, reversal: Reversal): string {
  return reversal.worktree === "keep" ? history.worktree : "";
}

/** Returns the Run's own prompt, and what the model is told that the user did. */
function describe({ worktree, redo, rewind }: Reversal, run: string): { prompt: string; what: string } {
  if (worktree === "apply")
    return { prompt: "apply the worktree", what: "applied your worktree to the workspace, where you now work" };
  if (worktree === "drop")
    return {
      prompt: "drop the worktree",
      what: "dropped your worktree with all its changes. You now work in the workspace",
    };
  if (rewind) return { prompt: `rewind to before ${run}`, what: "took back later work of yours" };
  if (redo) return { prompt: `redo ${run}`, what: `redid the file changes of Run ${run}` };
  return { prompt: `undo ${run}`, what: `undid the file changes of Run ${run}` };
}

/** Returns the pending notes, todos, plan and goal as they were after an earlier event. */
function describeRewind({ log }: Session, afterSeq: number, beforeRun: string): ContextRewound {
  let state = INITIAL;
  for (const { body } of log.read(0, afterSeq)) if (body) state = apply(state, body);
  const { notes, todos, plan, goal } = state;
  return {
    afterSeq,
    beforeRun,
    notes: [...notes],
    openTodos: [...todos.open],
    closedTodos: todos.closed,
    plan,
    // A goal was active between two of its Runs, and now nothing carries it on.
    goal: goal?.status === "active" ? { ...goal, status: "paused" } : goal,
  };
}
