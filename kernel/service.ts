import type { RunStopping } from "../proto/gen/qi/v1/events.ts";
import {
  type DriveRequest,
  type KernelServiceImplementation,
  type ListSessionsResponse,
  type SessionDetail,
  Supplies,
  type Update,
} from "../proto/gen/qi/v1/kernel.ts";
import type { Empty } from "../proto/gen/qi/v1/types.ts";
import { Refusal } from "../proto/runtime/errors.ts";
import { projectName } from "../proto/runtime/paths.ts";
import { liveRun } from "./core/state.ts";
import { type Driver, ORPHANED } from "./driver.ts";
import { connectPeers, type Peers } from "./peers.ts";
import { Sessions } from "./sessions.ts";
import { equip, startInput } from "./start.ts";

export function kernelService(home: string): KernelServiceImplementation {
  const peers = connectPeers(home);
  const sessions = new Sessions(home, peers);
  sessions.recover();

  function using<T>(id: string, use: (driver: Driver) => T): T {
    const { driver, release } = sessions.hold(sessions.find(id));
    try {
      return use(driver);
    } finally {
      release();
    }
  }

  return {
    drive: (request, { signal }) => drive(sessions, peers, request, signal),
    async *subscribe({ session, after, follow }, { signal }): AsyncGenerator<Update> {
      const { driver, release } = sessions.hold(sessions.find(session));
      try {
        yield* driver.feed.follow(after, follow ? "idle" : "now", signal);
      } finally {
        release();
      }
    },
    async steer({ session, text }): Promise<Empty> {
      using(session, (driver) => driver.submit({ kind: "steer", text }));
      return {};
    },
    async cancel({ session }): Promise<Empty> {
      using(session, (driver) => {
        if (!driver.busy) throw new Refusal("The Session has no live Run to cancel.");
        driver.submit({ kind: "stop", how: cancelled("Cancelled by the user.") });
      });
      return {};
    },
    async reconcile({ session, action, outcome }): Promise<Empty> {
      if (outcome !== "completed" && outcome !== "failed") throw new Refusal("An effect either completed or failed.");
      using(session, (driver) => driver.submit({ kind: "reconcile", action, outcome }));
      return {};
    },
    async listSessions({ workspace, limit }): Promise<ListSessionsResponse> {
      return { sessions: sessions.catalog.list(workspace, limit) };
    },
    async getSession(request): Promise<SessionDetail> {
      return using(request.session, ({ session }) => ({
        summary: session.summary,
        lastRun: session.state.run?.settings,
        lastRunSeq: session.runSeq,
      }));
    },
  };
}

async function* drive(
  sessions: Sessions,
  peers: Peers,
  request: DriveRequest,
  signal: AbortSignal,
): AsyncGenerator<Update> {
  const [stored] = sessions.catalog.find(request.session).filter(({ id }) => id === request.session);
  // A new Session gets no directory until its Run is known to be possible.
  const equipment = stored ? undefined : await equip(peers, request, signal);
  const { driver, release } = sessions.hold(stored ?? { project: projectName(request.workspace), id: request.session });
  const { session, feed } = driver;
  const owns = (): boolean => liveRun(session.state)?.settings.request === request.request;
  const hangUp = (): void => {
    if (owns()) driver.report({ kind: "stop", how: cancelled("Cancelled: the client went away.") });
  };
  try {
    if (!session.requests.has(request.request)) {
      await evictOrphan(driver, signal);
      const { run, unreconciled } = session.state;
      if (request.resume && run?.ended && (run.ended.status === "completed" || unreconciled.length > 0)) {
        // There is nothing to carry on, so the client is told once more how it ended.
        return yield* feed.follow(session.runSeq - 1, "runEnded", signal);
      }
      const input = startInput(session, request, equipment ?? (await equip(peers, request, signal)));
      signal.throwIfAborted();
      if (driver.busy) throw busy(session.ref.id);
      sessions.begin(session, () => driver.submit(input));
    }
    if (owns()) driver.supply(request.supplies ?? Supplies.create());
    signal.addEventListener("abort", hangUp);
    yield* feed.follow(request.after || (session.requests.get(request.request) ?? 1) - 1, "runEnded", signal);
  } finally {
    signal.removeEventListener("abort", hangUp);
    release();
  }
}

/** A Run that a crash left without a client gives way to the person who is here now. */
async function evictOrphan(driver: Driver, signal: AbortSignal): Promise<void> {
  if (!driver.orphaned) return;
  const { seq } = driver.session;
  driver.submit({ kind: "stop", how: ORPHANED });
  for await (const _ of driver.feed.follow(seq, "runEnded", signal));
}

function busy(id: string): Refusal {
  return new Refusal(`Session ${id} is busy with another Run. Wait for it, or stop it with: qi cancel ${id}`);
}

function cancelled(message: string): RunStopping {
  return { status: "cancelled", reason: "no_reason", message };
}
