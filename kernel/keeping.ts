// What is done with Sessions as wholes, without opening them.
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Effect } from "../proto/gen/qi/v1/journal.ts";
import type {
  AuditReport,
  CreateRequest,
  KernelServiceImplementation,
  ListSessionsResponse,
  SessionSummary,
  ShelveRequestPlace,
} from "../proto/gen/qi/v1/kernel.ts";
import type { Empty, SessionRef } from "../proto/gen/qi/v1/types.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Refusal } from "../proto/runtime/errors.ts";
import { projectName, sessionDirectory } from "../proto/runtime/paths.ts";
import type { Body } from "./core/state.ts";
import { titleOf } from "./session.ts";
import { type Sessions, unarchived } from "./sessions.ts";
import { creation } from "./start.ts";
import { audit } from "./store/audit.ts";
import { readRows } from "./store/log.ts";
import { directories, discardCaches, shelve } from "./store/shelves.ts";

const LIST_PAGE = 400;

type Keeping = Pick<KernelServiceImplementation, "listSessions" | "audit" | "shelve" | "prune">;

export function keeping(sessions: Sessions): Keeping {
  const { home, catalog } = sessions;
  const { journal, executor } = sessions.peers;
  const records = async (session: SessionRef): Promise<Effect[]> => {
    const all: Effect[] = [];
    for await (const effect of journal.list(session)) all.push(effect);
    return all;
  };
  return {
    async *listSessions(request): AsyncGenerator<ListSessionsResponse> {
      const all = catalog.list(request);
      const omitted = request.brief && { project: "", createdAtMs: 0, ...(request.workspace && { workspace: "" }) };
      for (let start = 0; start < all.length; start += LIST_PAGE) {
        yield { sessions: all.slice(start, start + LIST_PAGE).map((each) => ({ ...each, ...omitted })) };
        // Lets the page go out, so that the client reads it while the next is made.
        await setImmediate();
      }
    },
    async audit({ session }): Promise<AuditReport> {
      const ref = unarchived(sessions.find(session));
      if (isBusy(sessions, ref.id)) throw inUse(ref.id);
      return audit(
        ref.id,
        () => readRows(join(sessionDirectory(home, ref), "events.db")),
        await persist(() => records(ref)),
      );
    },
    async shelve({ session, to }): Promise<SessionSummary> {
      const { id, parent } = sessions.find(session);
      const busy = [id, parent].find((each) => isBusy(sessions, each));
      if (busy && to !== "sessions") throw inUse(busy);
      // Its children go first, so that doing it again after a crash still finds them.
      const all = [false, true].flatMap((archived) => catalog.list({ archived }));
      for (const child of all.filter((each) => each.parent === id)) await move(sessions, child.id, to);
      return move(sessions, id, to);
    },
    async prune(): Promise<Empty> {
      const { projects } = await persist(() => executor.listTaskProjects({}));
      const live = catalog.list({}).filter(({ status }) => status === "running");
      const busy = new Set([...projects, ...live.map(({ project }) => project)]);
      for (const project of directories(join(home, "projects"))) if (!busy.has(project)) discardCaches(home, project);
      await persist(() => executor.pruneRecordings({}));
      return persist(() => executor.emptyTrash({}));
    },
  };
}

export function create(sessions: Sessions, { session: id, workspace, title }: CreateRequest): SessionSummary {
  const known = sessions.lookUp(id);
  if (known) return known;
  const { driver, release } = sessions.hold({ project: projectName(workspace), id }, true);
  try {
    const named: Body[] = title.trim() ? [{ $case: "sessionRenamed", value: { title: titleOf(title) } }] : [];
    driver.submit({ kind: "append", events: [...creation(driver.session, workspace, {}), ...named] });
    sessions.index(driver.session.ref);
    return driver.session.summary;
  } finally {
    release();
  }
}

export async function move(sessions: Sessions, id: string, to: ShelveRequestPlace): Promise<SessionSummary> {
  const { journal, executor } = sessions.peers;
  if (!isBusy(sessions, id) && to !== "sessions")
    await persist(() => executor.stopTasks({ session: sessions.find(id) }));
  await persist(() => journal.close(sessions.find(id)));
  const found = sessions.find(id);
  const from = found.archived ? "archives" : "sessions";
  if (from === to) return found;
  if (!sessions.close(id)) throw inUse(id);
  shelve(sessions.home, found, from, to);
  const moved = { ...found, archived: to === "archives" };
  sessions.news.tell(moved, undefined, to === "trash");
  if (to !== "trash") sessions.catalog.put(moved);
  else {
    sessions.catalog.drop(id);
    await persist(() => executor.forgetRecordings(found));
    await persist(() => executor.emptyTrash({}));
  }
  return moved;
}

function isBusy(sessions: Sessions, id: string): boolean {
  return sessions.busy().some(({ ref }) => ref.id === id);
}

function inUse(id: string): Refusal {
  return new Refusal(`Session ${id} is in use. Wait for its Run, or stop that with: qi cancel ${id}`, "busy");
}
