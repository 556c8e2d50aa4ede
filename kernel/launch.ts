// Starts a Run, or finds it again: the same request never starts two. Clients' Runs and the kernel's own both come this way.
import { isDeepStrictEqual } from "node:util";
import type { RunEnded, RunStarted, RunStopping } from "../proto/gen/qi/v1/events.ts";
import type { Attached } from "../proto/gen/qi/v1/executor.ts";
import { type DriveRequest, Supplies } from "../proto/gen/qi/v1/kernel.ts";
import type { Result, SessionRef, Survey } from "../proto/gen/qi/v1/types.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Refusal, required } from "../proto/runtime/errors.ts";
import { projectName, worktreePath } from "../proto/runtime/paths.ts";
import { asBestOf } from "./control/best-of.ts";
import { asCommand, commandInput } from "./control/command.ts";
import { compactInput } from "./control/compact.ts";
import { asGoal } from "./control/goal.ts";
import { asReview } from "./control/plan.ts";
import { ownerOf } from "./control/sequel.ts";
import { undoInput } from "./control/undo.ts";
import { takesQuestions } from "./core/asking.ts";
import type { Input } from "./core/record.ts";
import { liveRun, type State } from "./core/state.ts";
import { type Driver, ORPHANED } from "./driver.ts";
import type { Peers } from "./peers.ts";
import type { Session } from "./session.ts";
import { type Held, type Sessions, unarchived } from "./sessions.ts";
import { carriedOn, type Equipment, equip, type Own, startInput } from "./start.ts";

export interface Launched extends Held {
  /** Of the first event of its opening commit. */
  firstSeq: number;
  /** Does nothing once the Run has ended, even if another is live. */
  stop(how: RunStopping): void;
}

export interface Outcome {
  settings: RunStarted;
  ended: RunEnded;
  survey?: Survey;
  /** Of its last Action. */
  result?: Result;
}

export async function launch(
  sessions: Sessions,
  request: DriveRequest,
  signal: AbortSignal,
  own: Own = {},
): Promise<Launched> {
  const stored = sessions.lookUp(request.session);
  if (stored) unarchived(stored);
  if (stored?.parent && !own.parent)
    throw new Refusal(`Session ${stored.id} is a child of ${stored.parent}, and takes no Run of its own. Go on there.`);
  const ref = stored ?? { project: projectName(request.workspace), id: request.session };
  // A new Session gets no directory until its Run is known to be possible.
  const equipment = stored ? undefined : await equipmentFor(sessions, ref, request, false, own, signal);
  const { driver, release } = sessions.hold(ref, !stored);
  const { session } = driver;
  const owns = (): boolean => {
    const run = liveRun(session.state);
    return run !== undefined && ownerOf(run.settings) === request.request;
  };
  try {
    if (!session.requests.has(request.request)) {
      await evictOrphan(driver, signal);
      if (!isOver(session.state, request)) await begin(sessions, driver, request, own, equipment, signal);
    }
    if (owns()) driver.supply(request.supplies ?? Supplies.create());
  } catch (error) {
    release();
    throw error;
  }
  const stop = (how: RunStopping): void => {
    if (owns()) driver.report({ kind: "stop", how });
  };
  return { driver, release, stop, firstSeq: session.requests.get(request.request) ?? session.runSeq };
}

/** Waits for a Run of the kernel's own. `stop` cancels it, and it is still waited for. */
export async function seeOut(launched: Launched, stop: AbortSignal, why: string): Promise<Outcome> {
  const cancel = (): void => launched.stop(cancelled(why));
  const seen: Partial<Outcome> = {};
  if (stop.aborted) cancel();
  stop.addEventListener("abort", cancel);
  try {
    for await (const { events } of launched.driver.feed.follow(launched.firstSeq - 1, "run_ended")) {
      for (const { body } of events) {
        if (body?.$case === "runStarted") seen.settings = body.value;
        if (body?.$case === "actionSettled") seen.result = body.value.result;
        if (body?.$case === "workspaceSurveyed") seen.survey = body.value;
        if (body?.$case === "runEnded") seen.ended = body.value;
      }
    }
  } finally {
    stop.removeEventListener("abort", cancel);
  }
  return { ...seen, settings: required(seen.settings, "the Run's start"), ended: required(seen.ended, "its end") };
}

async function begin(
  sessions: Sessions,
  driver: Driver,
  given: DriveRequest,
  own: Own,
  equipped: Equipment | undefined,
  signal: AbortSignal,
): Promise<void> {
  const [{ peers }, { session }] = [sessions, driver];
  const [{ ref }, seq] = [session, given.onlyAt ?? session.seq];
  const checkIdle = (): void => {
    signal.throwIfAborted();
    if (driver.busy)
      throw new Refusal(
        `Session ${ref.id} is busy with another Run. Wait for it, or stop it with: qi cancel ${ref.id}`,
        "busy",
      );
    if (session.seq !== seq) throw new Refusal(`Session ${ref.id} has just changed. Try again.`, "busy");
  };
  checkIdle();
  const request = asBestOf(session, asGoal(session, asReview(session, given)));
  const { options, supplies = Supplies.create(), workspace: origin } = request;
  const open = session.summary.worktree !== "";
  session.secrets.add(supplies.secrets);
  let input: Input;
  if (request.reversal) input = await undoInput(peers, session, request, request.reversal);
  else if (request.compact) input = compactInput(session, request);
  else {
    const attached = await (own.attach?.() ?? attach(peers, session, request, signal));
    const hasChecks = Boolean(carriedOn(session, request)?.checks.length);
    const equipment = equipped ?? (await equipmentFor(sessions, ref, request, open, own, signal, hasChecks));
    input = request.command
      ? commandInput(session, request, equipment, own)
      : await startInput(session, request, equipment, attached, own);
    if (open || options?.worktree) {
      const place = { session: ref, workspace: equipment.worktree, origin, source: own.source };
      const ready = open ? peers.executor.refreshWorktree : peers.executor.openWorktree;
      await persist(() => ready({ ...supplies, ...place, policy: options?.policy }, { signal }), signal);
    }
  }
  if (options?.detach) await persist(() => peers.executor.keepEnvironment({ ...supplies, session: ref }), signal);
  checkIdle();
  sessions.begin(session, () => driver.submit(input));
}

function equipmentFor(
  { home, peers }: Sessions,
  ref: SessionRef,
  request: DriveRequest,
  open: boolean,
  own: Own,
  signal: AbortSignal,
  hasChecks = false,
): Promise<Equipment> {
  const worktree = open || request.options?.worktree ? worktreePath(home, ref) : (own.source ?? "");
  const granted = request.command ? asCommand(request) : request;
  return equip(peers, granted, worktree, signal, hasChecks || own.checks !== undefined, own.authority);
}

async function attach(
  { executor }: Peers,
  { ref }: Session,
  { attachments, supplies }: DriveRequest,
  signal: AbortSignal,
): Promise<Attached[]> {
  const attached: Attached[] = [];
  for (const attachment of attachments)
    attached.push(await persist(() => executor.attach({ ...supplies, session: ref, attachment }), signal));
  return attached;
}

/** A resume with nothing to carry on records nothing: the client is told once more how the Run ended. */
function isOver({ run, unreconciled, plan }: State, { resume, options, goal, accept, prompt }: DriveRequest): boolean {
  if (!resume || !run?.ended) return false;
  if (run.ended.plan && plan && !goal) return !accept && !prompt && options?.mode === "plan";
  // The model would have to guess. A workflow's stop is no question of the model's, and can be tried again.
  const unanswered = run.ended.reason === "question" && !prompt && !accept && !takesQuestions(options);
  if (unanswered && !goal && !run.settings.course) return true;
  if (run.ended.status !== "completed") return unreconciled.length > 0;
  return !goal && isDeepStrictEqual(run.settings.options?.verify, options?.verify);
}

/** A Run that a crash left without a client gives way to the person who is here now. */
export async function evictOrphan(driver: Driver, signal: AbortSignal): Promise<void> {
  if (!driver.orphaned) return;
  const { seq } = driver.session;
  driver.submit({ kind: "stop", how: ORPHANED });
  for await (const _ of driver.feed.follow(seq, "run_ended", signal));
}

export function cancelled(message: string): RunStopping {
  return { status: "cancelled", reason: "no_reason", message };
}
