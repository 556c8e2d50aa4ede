// The kernel's methods for listing, reading, creating, forking, auditing, archiving and deleting Sessions.
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { EventBody } from "../../proto/domain/events.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { Effect } from "../../proto/gen/qi/v1/journal.ts";
import {
  type AuditReport,
  type CreateRequest,
  type KernelServiceImplementation,
  type ListSessionsRequest,
  type ListSessionsResponse,
  type MoveSessionRequest,
  Reversal,
  type SessionChange,
  type SessionDetail,
  type SessionSummary,
} from "../../proto/gen/qi/v1/kernel.ts";
import type { Empty } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { newSessionId, projectName, sessionDirectory } from "../../proto/sys/paths.ts";
import type { Kernel } from "../run/kernel.ts";
import { previewUndo } from "../run/kinds/undo.ts";
import { moveSession } from "../run/move-session.ts";
import { creationEvents } from "../run/setup.ts";
import { endOrphanedRun } from "../run/start.ts";
import { titleOf } from "../session/listing.ts";
import type { Session } from "../session/session.ts";
import { audit } from "../store/audit.ts";
import { readRows } from "../store/log.ts";
import { discardCaches, forkSessionDirectory, listDirectories } from "../store/session-directories.ts";
import { outlineOf } from "./outline.ts";

const LIST_PAGE = 400;

type SessionMethods = Pick<
  KernelServiceImplementation,
  | "listSessions"
  | "searchSessions"
  | "watchSessions"
  | "getSession"
  | "outline"
  | "compare"
  | "create"
  | "rename"
  | "fork"
  | "audit"
  | "moveSession"
  | "prune"
>;

export function sessionMethods(kernel: Kernel): SessionMethods {
  const { sessions, changes, peers } = kernel;
  return {
    listSessions: (request) => listSessions(kernel, request),
    searchSessions: async (request, { signal }) =>
      kernel.conversations.search(await listEverySession(kernel), request, signal),
    watchSessions: (_, { signal }) => changes.follow(sessions.busySessions().map(describeLiveSession), signal),
    getSession: (request) =>
      sessions.withSession(request.session, ({ session, summary }) => ({ ...detailOf(session), summary })),
    outline: (request) => sessions.withSession(request.session, ({ session }) => outlineOf(session)),
    compare: ({ session, reversal = Reversal.create(), diff, all, exact }, { signal }) =>
      sessions.withSession(sessions.requireActive(session).id, async (driver) => {
        await endOrphanedRun(driver, signal);
        return previewUndo(peers, driver.session, reversal, { diff, all, exact }, signal);
      }),
    create: async (request) => createSession(kernel, request),
    rename: ({ session, title }) =>
      sessions.changeListing(session, (driver) => {
        if (!title.trim()) throw refusal("emptyTitle");
        driver.submit({ kind: "append", events: [renaming(title)] });
      }),
    fork: ({ session: id, run }) =>
      sessions.withSession(sessions.requireActive(id).id, ({ session }) => forkSession(kernel, session, run)),
    audit: ({ session }) => auditSession(kernel, session),
    moveSession: (request) => moveWithChildren(kernel, request),
    prune: () => prune(kernel),
  };
}

async function* listSessions({ sessions }: Kernel, request: ListSessionsRequest): AsyncGenerator<ListSessionsResponse> {
  const all = await sessions.list(request);
  const omitted = {
    ...(request.brief && { project: "", createdAtMs: 0 }),
    ...(request.brief && request.workspace && { workspace: "" }),
    ...(!request.outcomes && { outcome: undefined }),
  };
  for (let start = 0; start < all.length; start += LIST_PAGE) {
    yield { sessions: all.slice(start, start + LIST_PAGE).map((summary) => ({ ...summary, ...omitted })) };
    // This yields to the event loop, so that the page is sent while the next one is built.
    await setImmediate();
  }
}

async function listEverySession({ sessions }: Kernel): Promise<SessionSummary[]> {
  return [...(await sessions.list({ archived: false })), ...(await sessions.list({ archived: true }))];
}

function describeLiveSession({ summary, lastRunSeq }: Session): SessionChange {
  return { summary, after: Math.max(lastRunSeq - 1, 0), deleted: false };
}

function detailOf({
  state,
  lastRunSeq,
  usage,
  costUsd,
  seq,
  ledger,
  history,
}: Session): Omit<SessionDetail, "summary"> {
  return {
    seq,
    usage,
    costUsd,
    options: history.lastSettings?.options,
    goalOptions: history.lastGoalRun?.settings.options,
    lastRun: history.lastModelRun?.settings,
    lastRunSeq,
    needsNewCheck: Boolean(state.run?.needsNewCheck),
    plan: state.plan,
    todos: ledger.todos,
    unreconciled: [...state.unreconciled],
  };
}

function createSession({ sessions }: Kernel, { session: id, workspace, title }: CreateRequest): SessionSummary {
  const known = sessions.findExact(id);
  if (known) return known;
  const { driver, release } = sessions.hold({ project: projectName(workspace), id }, { create: true });
  try {
    const events = creationEvents(driver.session, workspace);
    if (title.trim()) events.push(renaming(title));
    driver.submit({ kind: "append", events });
    sessions.updateCatalog(driver.session.ref);
    return driver.session.summary;
  } finally {
    release();
  }
}

function renaming(title: string): EventBody {
  return { $case: "sessionRenamed", value: { title: titleOf(title) } };
}

/** The fork has the events up to the end of that Run, or of the last Run that has ended. */
async function forkSession(
  { home, sessions, changes, peers }: Kernel,
  source: Session,
  run: string,
): Promise<SessionSummary> {
  if (source.history.worktree) throw refusal("worktreeIsOpen", { session: source.ref.id });
  const last = source.history.segments.findLast(({ settings, endSeq }) => endSeq && (!run || settings.run === run));
  if (!last) throw refusal(run ? "noSuchEndedRun" : "noEndedRun", { run });
  const ref = forkSessionDirectory(home, source, { run: last.settings.run, seq: last.endSeq }, newSessionId());
  sessions.updateCatalog(ref);
  await retryWhileUnavailable(() => peers.executor.shareRecordings({ from: source.ref, to: ref }));
  const summary = sessions.requireByPrefix(ref.id);
  changes.publish(summary);
  return summary;
}

async function auditSession({ home, sessions, peers }: Kernel, id: string): Promise<AuditReport> {
  const ref = sessions.requireActive(id);
  if (sessions.isBusy(ref.id)) throw refusal("sessionInUse", { session: ref.id }, "busy");
  const records = await retryWhileUnavailable(async () => {
    const effects: Effect[] = [];
    for await (const effect of peers.journal.list(ref)) effects.push(effect);
    return effects;
  });
  return audit(ref.id, readRows(join(sessionDirectory(home, ref), "events.db")), records);
}

async function moveWithChildren(kernel: Kernel, { session, to, force }: MoveSessionRequest): Promise<SessionSummary> {
  const { sessions } = kernel;
  const everySession = await listEverySession(kernel);
  const { id, parent, worktree } = sessions.requireByPrefix(session);
  if (to !== "sessions") {
    if (worktree && !force) throw refusal("worktreeIsOpen", { session: id });
    const busy = [id, parent].find((each) => sessions.isBusy(each));
    if (busy) throw refusal("sessionInUse", { session: busy }, "busy");
  }
  // The children go first, so that the same request after a crash still finds them.
  const children = everySession.filter((each) => each.parent === id);
  for (const child of children) await moveSession(kernel, child.id, to);
  return moveSession(kernel, id, to);
}

async function prune({ home, sessions, peers: { executor } }: Kernel): Promise<Empty> {
  const { projects: withTasks } = await retryWhileUnavailable(() => executor.listTaskProjects({}));
  const live = await sessions.list({ live: true });
  const inUse = new Set([...withTasks, ...live.map(({ project }) => project)]);
  for (const project of listDirectories(join(home, "projects"))) if (!inUse.has(project)) discardCaches(home, project);
  await retryWhileUnavailable(() => executor.pruneRecordings({}));
  return retryWhileUnavailable(() => executor.emptyTrash({}));
}
