// Qi's own routes for reading Sessions, in the JSON of qi sessions list and qi log.
import { Refusal } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { findSession, listSessions, subscribe } from "../../client/sessions.ts";
import { eventJson, sessionJson } from "../../view/json.ts";
import { type App, type Context, HttpError, parseWholeNumber } from "./http.ts";
import { formatSseEvent, sendEvents } from "./sse.ts";
import { SessionStreams } from "./streams.ts";

const MAX_LOG_EVENTS = 5000;
const MAX_LOG_CHARS = 16 * 1024 * 1024;

export type FoundSession = Awaited<ReturnType<typeof findSession>>;

/** The one in the route. With a workspace, no other's Session is there, and an id must be whole. */
export async function findRouteSession(qi: Connection, c: Context, workspace: string): Promise<FoundSession> {
  const id = c.req.param("id") ?? "";
  const found = await findSession(qi, id);
  if (!workspace || (found.workspace === workspace && found.id === id)) return found;
  throw new HttpError(404, `There is no Session ${id} in ${workspace}.`);
}

export function addSessionRoutes(app: App, qi: Connection, workspace: string): void {
  const streams = new SessionStreams(qi);
  app.use((_, next) => streams.monitor.start().then(next));
  app.get("/qi/sessions", async (c) => {
    const words = (c.req.query("search") ?? "").toLowerCase().split(/\s+/);
    const project = c.req.query("project");
    const archived = c.req.query("archived") === "true";
    const found = (await listSessions(qi, { workspace, archived }, (each) => each)).filter(
      (each) =>
        each.project === (project ?? each.project) &&
        words.every((word) => `${each.id} ${each.title} ${each.workspace}`.toLowerCase().includes(word)),
    );
    return c.json(found.slice(0, parseWholeNumber("limit", c.req.query("limit"))).map(sessionJson));
  });
  app.get("/qi/changes", (c) =>
    sendEvents(c, async function* (over): AsyncGenerator<string> {
      for await (const { waiting, missed } of streams.changes.batches(AbortSignal.any([over, streams.monitor.lost]))) {
        if (missed) return;
        for (const { summary, deleted } of waiting)
          if (summary && summary.workspace === (workspace || summary.workspace))
            yield formatSseEvent({ ...sessionJson(summary), deleted });
      }
    }),
  );
  app.get("/qi/sessions/:id/log", async (c) => {
    const { id } = await findRouteSession(qi, c, workspace);
    const limit = Math.min(parseWholeNumber("limit", c.req.query("limit")) ?? MAX_LOG_EVENTS, MAX_LOG_EVENTS);
    const lines: string[] = [];
    const enough = new AbortController();
    let size = 0;
    for await (const { events } of subscribe(
      qi,
      id,
      parseWholeNumber("after", c.req.query("after")) ?? 0,
      "now",
      enough.signal,
    )) {
      for (const event of events.slice(0, limit - lines.length)) {
        lines.push(JSON.stringify(eventJson(id, event)));
        size += lines.at(-1)?.length ?? 0;
      }
      if (lines.length >= limit || size > MAX_LOG_CHARS) break;
    }
    enough.abort();
    return c.body(`[${lines.join()}]`, 200, { "content-type": "application/json" });
  });
  app.get("/qi/sessions/:id/events", async (c) => {
    const { id, seq } = await findRouteSession(qi, c, workspace);
    const after =
      parseWholeNumber("Last-Event-ID", c.req.header("last-event-id")) ??
      parseWholeNumber("after", c.req.query("after")) ??
      0;
    if (after > seq) throw new Refusal(`Session ${id} has only ${seq} events.`);
    return sendEvents(c, (over) => streams.frames(id, after, over));
  });
}
