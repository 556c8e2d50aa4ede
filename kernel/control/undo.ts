// What a person does to a Session's changes: undo, redo, rewind, and applying or dropping its worktree.
import { type ContextRewound, type Errand, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest, Reversal } from "../../proto/gen/qi/v1/kernel.ts";
import type { Comparison, Goal } from "../../proto/gen/qi/v1/types.ts";
import { persist } from "../../proto/runtime/connect.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import { apply } from "../core/apply.ts";
import type { Input } from "../core/record.ts";
import { INITIAL } from "../core/state.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session.ts";
import { scopeOf } from "../workplace.ts";
import { goalOf } from "./goal.ts";
import type { Target } from "./history.ts";

/** What a reversal would do, or with `diff` what the changes were. */
export async function compare(
  { executor }: Peers,
  session: Session,
  reversal: Reversal,
  { diff, all }: { diff: boolean; all: boolean },
  signal: AbortSignal,
): Promise<Comparison> {
  const { history } = session;
  const {
    run,
    manifests,
    prompt = "",
  } = all ? { prompt: "", ...history.everything() } : targetOf(session, reversal, diff);
  const settings = { ...(history.settings ?? RunStarted.create()), worktree: worktreeFor(session, reversal) };
  const request = { scope: scopeOf(session, settings), manifests, diff, worktree: reversal.worktree === "apply" };
  return { ...(await persist(() => executor.compare(request), signal)), run, prompt };
}

/** Each is a Run of one effect, granted by the person's asking, and journaled like any other. */
export async function undoInput(
  peers: Peers,
  session: Session,
  request: DriveRequest,
  reversal: Reversal,
): Promise<Input> {
  const { run, manifests, afterSeq } = targetOf(session, reversal, false);
  const { redo, force, rewind } = reversal;
  const worktree = worktreeFor(session, reversal);
  // Of the last Run's policy only this binds a person: which files are sensitive.
  const { sensitive, denyRead } = session.history.settings?.authority?.policy ?? {};
  const workspace = worktree || session.summary.workspace;
  const terms = { workspace, allow: ["write" as const], policy: { sensitive, denyRead } };
  const authority = await persist(() => peers.broker.issue({ ...terms, mode: "agent", sandbox: "local" }));
  const { prompt, what } = describe(reversal, run);
  const args = { what, manifests, force, worktree: reversal.worktree === "apply" };
  const call = { tool: "restore", arguments: JSON.stringify(args) };
  const rewinds = afterSeq === undefined ? undefined : conversationAfter(session, afterSeq, rewind ? run : "");
  const errand: Partial<Omit<Errand, "call">> =
    reversal.worktree === "keep" ? { reverses: run, redo, rewinds } : { closes: true };
  return {
    kind: "start",
    settings: RunStarted.create({ request: request.request, prompt, authority, errand: { ...errand, call }, worktree }),
    resume: false,
    preamble: [],
  };
}

/** `viewing` also takes a Run that is already undone. */
function targetOf({ history, ref }: Session, reversal: Reversal, viewing: boolean): Target & { prompt?: string } {
  if (reversal.rewind) return history.rewindTarget(reversal.run);
  if (reversal.worktree === "keep") return history.target(reversal, viewing);
  if (!history.worktree) throw new Refusal(`Session ${ref.id} has no worktree. To see those that do: qi worktree list`);
  return { run: required(history.settings, "the last Run").run, manifests: [] };
}

/** Where the reversal changes files, if that is not the workspace itself. */
function worktreeFor({ history }: Session, reversal: Reversal): string {
  return reversal.worktree === "keep" ? history.worktree : "";
}

/** The errand's own prompt, and what the model is told that the user did. */
function describe({ worktree, redo, rewind }: Reversal, run: string): { prompt: string; what: string } {
  if (worktree === "apply")
    return { prompt: "apply the worktree", what: "applied your worktree to the workspace, where you now work" };
  if (worktree === "drop")
    return {
      prompt: "drop the worktree",
      what: "dropped your worktree with all its changes. You now work in the workspace",
    };
  if (rewind) return { prompt: `rewind to before ${run}`, what: "took back later work of yours" };
  return {
    prompt: `${redo ? "redo" : "undo"} ${run}`,
    what: `${redo ? "redid" : "undid"} the file changes of Run ${run}`,
  };
}

/** What belongs to the conversation beside its messages, as it was after an event. */
function conversationAfter(session: Session, afterSeq: number, beforeRun: string): ContextRewound {
  let state = INITIAL;
  let goal: Goal | undefined;
  for (const { body } of session.eventsUpTo(afterSeq)) {
    if (!body) continue;
    state = apply(state, body);
    goal = body.$case === "contextRewound" ? body.value.goal : (goalOf(body) ?? goal);
  }
  const { notes, todos, plan } = state;
  const conversation = { notes: [...notes], openTodos: [...todos.open], closedTodos: todos.closed, plan };
  // Between two of a goal's Runs it was active, and now nothing carries it on.
  return {
    afterSeq,
    beforeRun,
    ...conversation,
    goal: goal?.status === "active" ? { ...goal, status: "paused" } : goal,
  };
}
