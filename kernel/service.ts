import {
  type KernelServiceImplementation,
  type MemoryList,
  type MemoryQuery,
  Reversal,
  type SessionDetail,
  type SessionNews,
  type SessionOutline,
  type SessionSummary,
  type Update,
} from "../proto/gen/qi/v1/kernel.ts";
import type { Comparison, Empty, Memory } from "../proto/gen/qi/v1/types.ts";
import type { Inbox, Watcher, WatcherList } from "../proto/gen/qi/v1/watchers.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Refusal, required } from "../proto/runtime/errors.ts";
import { newSessionId, projectName } from "../proto/runtime/paths.ts";
import type { Served } from "../proto/runtime/serve.ts";
import { amendInput, answerInput } from "./control/amend.ts";
import { openGoal } from "./control/goal.ts";
import { rejectInput } from "./control/plan.ts";
import { compare } from "./control/undo.ts";
import { Watchers } from "./control/watchers.ts";
import { parked } from "./core/loop.ts";
import { drive } from "./drive.ts";
import type { Driver } from "./driver.ts";
import { create, keeping } from "./keeping.ts";
import { cancelled, evictOrphan } from "./launch.ts";
import { outlineOf } from "./outline.ts";
import { connectPeers, type Peers } from "./peers.ts";
import type { Place } from "./recall/book.ts";
import { changeMemory, listMemories } from "./recall/memory.ts";
import { titleOf } from "./session.ts";
import { Sessions, unarchived } from "./sessions.ts";
import { fork } from "./store/shelves.ts";

export function kernelService(home: string): Served<KernelServiceImplementation> {
  const peers = connectPeers(home);
  const sessions = new Sessions(home, peers);
  sessions.recover();
  const watchers = new Watchers(sessions);

  return {
    ...keeping(sessions),
    ...watching(watchers),
    ...directing(sessions, peers),
    ...remembering(sessions),
    drive: (request, { signal }) => drive(sessions, request, signal),
    async *subscribe({ session, after, until }, { signal }): AsyncGenerator<Update> {
      const { driver, release } = sessions.hold(sessions.find(session));
      try {
        yield* driver.feed.follow(after, until, signal);
      } finally {
        release();
      }
    },
    watchSessions: (_, { signal }): AsyncIterable<SessionNews> =>
      sessions.news.follow(
        sessions.busy().map(({ summary, runSeq }) => ({ summary, after: Math.max(runSeq - 1, 0), deleted: false })),
        signal,
      ),
    create: async (request): Promise<SessionSummary> => create(sessions, request),
    getSession: (request): Promise<SessionDetail> =>
      sessions.using(
        request.session,
        ({ session: { summary, state, runSeq, usage, costUsd, seq, ledger, history } }) => ({
          options: history.settings?.options,
          goalOptions: history.pursuing?.options,
          plan: state.plan,
          todos: ledger.todos,
          summary,
          seq,
          usage,
          costUsd,
          lastRun: history.lastOfModel?.settings,
          lastRunSeq: runSeq,
          unreconciled: [...state.unreconciled],
        }),
      ),
    outline: (request): Promise<SessionOutline> => sessions.using(request.session, ({ session }) => outlineOf(session)),
    compare: ({ session: id, reversal = Reversal.create(), diff, all }, { signal }): Promise<Comparison> =>
      sessions.using(unarchived(sessions.find(id)).id, async (driver) => {
        await evictOrphan(driver, signal);
        return compare(peers, driver.session, reversal, { diff, all }, signal);
      }),
    fork: ({ session: id, run }): Promise<SessionSummary> =>
      sessions.using(unarchived(sessions.find(id)).id, async ({ session }) => {
        if (session.summary.worktree)
          throw new Refusal(
            `Session ${session.ref.id} has a worktree. First: qi worktree apply/drop ${session.ref.id}`,
          );
        const ref = fork(home, session, session.history.end(run), newSessionId());
        sessions.index(ref);
        await persist(() => peers.executor.shareRecordings({ from: session.ref, to: ref }));
        sessions.news.tell(sessions.find(ref.id));
        return sessions.find(ref.id);
      }),
    workInHand: (): string[] => [
      ...sessions.busy().map(({ ref, state }) => `${ref.id} ${state.run?.settings.run}, Step ${state.run?.steps}`),
      ...watchers.live.map((id) => `watcher ${id}`),
    ],
  };
}

type Directing = Pick<
  KernelServiceImplementation,
  "steer" | "amend" | "answer" | "rename" | "cancel" | "recover" | "reconcile" | "rejectPlan" | "stopGoal"
>;

/** What a person tells a Session. */
function directing(sessions: Sessions, peers: Peers): Directing {
  const tell = (id: string, act: (driver: Driver) => unknown): Promise<Empty> =>
    sessions.using(id, act).then(() => ({}));
  const relist = (id: string, act: (driver: Driver) => unknown): Promise<Empty> =>
    tell(unarchived(sessions.find(id)).id, (driver) => {
      act(driver);
      sessions.index(driver.session.ref);
    });
  return {
    steer: ({ session, text }): Promise<Empty> => tell(session, (driver) => driver.submit({ kind: "steer", text })),
    amend: (request): Promise<Empty> =>
      tell(request.session, async (driver) => driver.submit(await amendInput(peers, driver.session, request))),
    answer: (request): Promise<Empty> =>
      tell(request.session, async (driver) => driver.submit(await answerInput(peers, driver.session, request))),
    rejectPlan: ({ session, revision }): Promise<Empty> =>
      relist(session, (driver) => {
        if (driver.busy)
          throw new Refusal(`The Session is at work. Wait for it, or stop it with: qi cancel ${session}`);
        driver.submit(rejectInput(driver.session, revision));
      }),
    stopGoal: ({ session, cancel }): Promise<Empty> =>
      relist(session, (driver) => {
        const live = openGoal(driver.session).status === "active";
        const how = cancel ? cancelled("The goal was cancelled.") : parked("paused", "Paused by the user.");
        if (live) driver.submit({ kind: "stop", how });
        if (!cancel) return;
        const value = { ...openGoal(driver.session), status: "cancelled", reason: "no_reason" } as const;
        driver.submit({ kind: "append", events: [{ $case: "goalStopped", value }] });
      }),
    rename: ({ session, title }): Promise<Empty> =>
      relist(session, (driver) => {
        if (!title.trim()) throw new Refusal("The title is empty.");
        driver.submit({ kind: "append", events: [{ $case: "sessionRenamed", value: { title: titleOf(title) } }] });
      }),
    cancel: ({ session }): Promise<Empty> =>
      tell(session, (driver) => {
        if (!driver.busy) throw new Refusal("The Session has no live Run to cancel.", "over");
        driver.submit({ kind: "stop", how: cancelled("Cancelled by the user.") });
      }),
    recover: ({ session }, { signal }): Promise<Empty> => tell(session, (driver) => evictOrphan(driver, signal)),
    reconcile: ({ session, action, outcome }): Promise<Empty> =>
      tell(session, (driver) => {
        if (outcome !== "completed" && outcome !== "failed") throw new Refusal("An effect either completed or failed.");
        driver.submit({ kind: "reconcile", action, outcome });
      }),
  };
}

type Watching = Pick<
  KernelServiceImplementation,
  "addWatcher" | "listWatchers" | "stopWatcher" | "fireWatchers" | "readInbox"
>;

function watching(watchers: Watchers): Watching {
  return {
    addWatcher: ({ watcher, supplies }, { signal }): Promise<Watcher> =>
      watchers.add(required(watcher, "watcher"), required(supplies, "supplies"), signal),
    listWatchers: async (): Promise<WatcherList> => ({ watchers: watchers.list() }),
    stopWatcher: ({ watcher }): Promise<Watcher> => watchers.stop(watcher),
    fireWatchers: async (request): Promise<WatcherList> => ({ watchers: watchers.fire(request) }),
    readInbox: async ({ all }): Promise<Inbox> => ({ occurrences: watchers.inbox(all) }),
  };
}

function remembering(sessions: Sessions): Pick<KernelServiceImplementation, "listMemories" | "changeMemory"> {
  const placeOf = ({ workspace, session }: MemoryQuery): Place => {
    const { project, id } = session ? unarchived(sessions.find(session)) : { project: projectName(workspace), id: "" };
    return { home: sessions.home, project, id };
  };
  return {
    listMemories: async (query): Promise<MemoryList> => ({ memories: await listMemories(placeOf(query)) }),
    changeMemory: async (change): Promise<Memory> => changeMemory(placeOf(required(change.place, "place")), change),
  };
}
