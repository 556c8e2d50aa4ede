// A client's stream for one Run: it starts the Run, or finds it again, and follows it to its end.
import { isDeepStrictEqual } from "node:util";
import type { RunStopping } from "../proto/gen/qi/v1/events.ts";
import type { Attached } from "../proto/gen/qi/v1/executor.ts";
import { type DriveRequest, Supplies, type Update } from "../proto/gen/qi/v1/kernel.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Refusal } from "../proto/runtime/errors.ts";
import { projectName, worktreePath } from "../proto/runtime/paths.ts";
import { asCommand, commandInput } from "./control/command.ts";
import { compactInput } from "./control/compact.ts";
import { undoInput } from "./control/undo.ts";
import { liveRun, type State } from "./core/state.ts";
import { type Driver, ORPHANED } from "./driver.ts";
import type { Peers } from "./peers.ts";
import { type Sessions, unarchived } from "./sessions.ts";
import { equip, readyWorktree, startInput } from "./start.ts";

export async function* drive(
  sessions: Sessions,
  peers: Peers,
  given: DriveRequest,
  signal: AbortSignal,
): AsyncGenerator<Update> {
  const request = given.command ? asCommand(given) : given;
  const stored = sessions.catalog.find(request.session).find(({ id }) => id === request.session);
  if (stored) unarchived(stored);
  const ref = stored ?? { project: projectName(request.workspace), id: request.session };
  const worktree = (open: boolean): string =>
    open || request.options?.worktree ? worktreePath(sessions.home, ref) : "";
  // A new Session gets no directory until its Run is known to be possible.
  const equipment = stored ? undefined : await equip(peers, request, worktree(false), signal);
  const { driver, release } = sessions.hold(ref, !stored);
  const { session, feed } = driver;
  const { detach = false } = request.options ?? {};
  const supplies = request.supplies ?? Supplies.create();
  const owns = (): boolean => liveRun(session.state)?.settings.request === request.request;
  const hangUp = (): void => {
    if (owns() && !detach) driver.report({ kind: "stop", how: cancelled("Cancelled: the client went away.") });
  };
  const checkIdle = (): void => {
    signal.throwIfAborted();
    const { id } = session.ref;
    if (driver.busy)
      throw new Refusal(`Session ${id} is busy with another Run. Wait for it, or stop it with: qi cancel ${id}`);
  };
  try {
    if (!session.requests.has(request.request)) {
      await evictOrphan(driver, signal);
      if (isOver(session.state, request)) return yield* feed.follow(session.runSeq - 1, "run_ended", signal);
      checkIdle();
      const { seq } = session;
      const hasChecks = request.resume && Boolean(session.state.run?.settings.checks.length);
      const open = session.summary.worktree !== "";
      session.secrets.add(supplies.secrets);
      const attached: Attached[] = [];
      for (const attachment of request.attachments)
        attached.push(
          await persist(() => peers.executor.attach({ ...supplies, session: session.ref, attachment }), signal),
        );
      const input = request.reversal
        ? await undoInput(peers, session, request, request.reversal)
        : request.compact
          ? compactInput(session, request)
          : await (request.command ? commandInput : startInput)(
              session,
              given,
              equipment ?? (await equip(peers, request, worktree(open), signal, hasChecks)),
              attached,
            );
      if (!request.reversal && !request.compact && worktree(open))
        await readyWorktree(peers, session.ref, request, worktree(open), open, signal);
      if (detach)
        await persist(() => peers.executor.keep({ session: session.ref, environment: supplies.environment }), signal);
      checkIdle();
      if (session.seq !== seq) throw new Refusal(`Session ${session.ref.id} has just changed. Try again.`);
      sessions.begin(session, () => driver.submit(input));
    }
    if (owns()) driver.supply(supplies);
    signal.addEventListener("abort", hangUp);
    yield* feed.follow(request.after || (session.requests.get(request.request) ?? 1) - 1, "run_ended", signal);
    if (request.reversal && request.reversal.worktree !== "keep" && !session.summary.worktree && !driver.busy)
      await persist(() => peers.executor.removeWorktree(session.ref));
  } finally {
    signal.removeEventListener("abort", hangUp);
    release();
  }
}

/** A resume with nothing to carry on records nothing: the client is told once more how the Run ended. */
function isOver({ run, unreconciled }: State, { resume, options }: DriveRequest): boolean {
  if (!resume || !run?.ended) return false;
  if (run.ended.status !== "completed") return unreconciled.length > 0;
  return isDeepStrictEqual(run.settings.options?.verify, options?.verify);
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
