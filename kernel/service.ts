import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Effect } from "../proto/gen/qi/v1/journal.ts";
import {
  type AuditReport,
  type KernelServiceImplementation,
  type ListSessionsResponse,
  type MemoryList,
  type MemoryQuery,
  Reversal,
  type SessionDetail,
  type SessionOutline,
  type SessionSummary,
  type Update,
} from "../proto/gen/qi/v1/kernel.ts";
import type { Comparison, Empty, Memory, SessionRef } from "../proto/gen/qi/v1/types.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Refusal, required } from "../proto/runtime/errors.ts";
import { newSessionId, projectName, sessionDirectory } from "../proto/runtime/paths.ts";
import type { Served } from "../proto/runtime/serve.ts";
import { amendInput, answerInput } from "./control/amend.ts";
import { reversalTarget } from "./control/undo.ts";
import { cancelled, drive, evictOrphan } from "./drive.ts";
import type { Driver } from "./driver.ts";
import { outlineOf } from "./outline.ts";
import { connectPeers, type Peers } from "./peers.ts";
import type { Place } from "./recall/book.ts";
import { changeMemory, listMemories } from "./recall/memory.ts";
import { titleOf } from "./session.ts";
import { Sessions, unarchived } from "./sessions.ts";
import { audit } from "./store/audit.ts";
import { readRows } from "./store/log.ts";
import { directories, discardCaches, fork, shelve } from "./store/shelves.ts";

const LIST_PAGE = 400;

export function kernelService(home: string): Served<KernelServiceImplementation> {
  const peers = connectPeers(home);
  const sessions = new Sessions(home, peers);
  sessions.recover();

  return {
    ...keeping(home, sessions, peers),
    ...directing(sessions, peers),
    ...remembering(sessions),
    drive: (request, { signal }) => drive(sessions, peers, request, signal),
    async *subscribe({ session, after, until }, { signal }): AsyncGenerator<Update> {
      const { driver, release } = sessions.hold(sessions.find(session));
      try {
        yield* driver.feed.follow(after, until, signal);
      } finally {
        release();
      }
    },
    getSession: (request): Promise<SessionDetail> =>
      sessions.using(
        request.session,
        ({ session: { summary, state, runSeq, usage, costUsd, seq, ledger, history } }) => ({
          options: history.settings?.options,
          todos: ledger.todos,
          summary,
          seq,
          usage,
          costUsd,
          lastRun: (state.run?.settings.errand ? state.shelved : state.run)?.settings,
          lastRunSeq: runSeq,
          unreconciled: [...state.unreconciled],
        }),
      ),
    outline: (request): Promise<SessionOutline> => sessions.using(request.session, ({ session }) => outlineOf(session)),
    compare: ({ session: id, reversal = Reversal.create(), diff }, { signal }): Promise<Comparison> =>
      sessions.using(unarchived(sessions.find(id)).id, async (driver) => {
        await evictOrphan(driver, signal);
        const { run, manifests, worktree } = await reversalTarget(peers, driver.session, reversal, diff);
        const { ref, summary } = driver.session;
        const request = { session: ref, workspace: worktree || summary.workspace, manifests, diff };
        return { ...(await persist(() => peers.executor.compare(request), signal)), run };
      }),
    fork: ({ session: id, run }): Promise<SessionSummary> =>
      sessions.using(unarchived(sessions.find(id)).id, ({ session }) => {
        if (session.summary.worktree)
          throw new Refusal(
            `Session ${session.ref.id} has a worktree. First: qi worktree apply|drop ${session.ref.id}`,
          );
        const ref = fork(home, session, session.history.end(run), newSessionId());
        sessions.index(ref);
        return sessions.find(ref.id);
      }),
    workInHand: (): string[] =>
      sessions.busy().map(({ ref, state }) => `${ref.id} ${state.run?.settings.run}, Step ${state.run?.steps}`),
  };
}

type Directing = Pick<
  KernelServiceImplementation,
  "steer" | "amend" | "answer" | "rename" | "cancel" | "recover" | "reconcile"
>;

/** What a person tells a Session. */
function directing(sessions: Sessions, peers: Peers): Directing {
  const tell = (id: string, act: (driver: Driver) => unknown): Promise<Empty> =>
    sessions.using(id, act).then(() => ({}));
  return {
    steer: ({ session, text }): Promise<Empty> => tell(session, (driver) => driver.submit({ kind: "steer", text })),
    amend: (request): Promise<Empty> =>
      tell(request.session, async (driver) => driver.submit(await amendInput(peers, driver.session, request))),
    answer: (request): Promise<Empty> =>
      tell(request.session, async (driver) => driver.submit(await answerInput(peers, driver.session, request))),
    rename: ({ session, title }): Promise<Empty> =>
      tell(unarchived(sessions.find(session)).id, (driver) => {
        if (!title.trim()) throw new Refusal("The title is empty.");
        driver.submit({ kind: "rename", title: titleOf(title) });
        sessions.index(driver.session.ref);
      }),
    cancel: ({ session }): Promise<Empty> =>
      tell(session, (driver) => {
        if (!driver.busy) throw new Refusal("The Session has no live Run to cancel.");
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

type Keeping = Pick<KernelServiceImplementation, "listSessions" | "audit" | "shelve" | "prune">;

/** What is done with Sessions as wholes, without opening them. */
function keeping(home: string, sessions: Sessions, { journal, executor }: Peers): Keeping {
  const records = async (session: SessionRef): Promise<Effect[]> => {
    const all: Effect[] = [];
    for await (const effect of journal.list(session)) all.push(effect);
    return all;
  };
  return {
    async *listSessions({ workspace, archived, limit, brief }): AsyncGenerator<ListSessionsResponse> {
      const all = sessions.catalog.list(workspace, archived, limit);
      const omitted = brief && { project: "", createdAtMs: 0, ...(workspace && { workspace: "" }) };
      for (let start = 0; start < all.length; start += LIST_PAGE) {
        yield { sessions: all.slice(start, start + LIST_PAGE).map((each) => ({ ...each, ...omitted })) };
        // Lets the page go out, so that the client reads it while the next is made.
        await setImmediate();
      }
    },
    async audit({ session }): Promise<AuditReport> {
      const ref = unarchived(sessions.find(session));
      if (sessions.busy().some((each) => each.ref.id === ref.id)) throw inUse(ref.id);
      return audit(
        ref.id,
        () => readRows(join(sessionDirectory(home, ref), "events.db")),
        await persist(() => records(ref)),
      );
    },
    async shelve({ session, to }): Promise<SessionSummary> {
      const idle = !sessions.busy().some(({ ref }) => ref.id === sessions.find(session).id);
      if (idle && to !== "sessions") await persist(() => executor.stopTasks({ session: sessions.find(session) }));
      await persist(() => journal.close(sessions.find(session)));
      const found = sessions.find(session);
      const from = found.archived ? "archives" : "sessions";
      if (from === to) return found;
      if (!sessions.close(found.id)) throw inUse(found.id);
      shelve(home, found, from, to);
      const moved = { ...found, archived: to === "archives" };
      if (to !== "trash") sessions.catalog.put(moved);
      else {
        sessions.catalog.drop(found.id);
        await persist(() => executor.emptyTrash({}));
      }
      return moved;
    },
    async prune(): Promise<Empty> {
      const { projects } = await persist(() => executor.listTaskProjects({}));
      const live = sessions.catalog.list("", false, 0).filter(({ status }) => status === "running");
      const busy = new Set([...projects, ...live.map(({ project }) => project)]);
      for (const project of directories(join(home, "projects"))) if (!busy.has(project)) discardCaches(home, project);
      return persist(() => executor.emptyTrash({}));
    },
  };
}

function inUse(id: string): Refusal {
  return new Refusal(`Session ${id} is in use. Wait for its Run, or stop that with: qi cancel ${id}`);
}
