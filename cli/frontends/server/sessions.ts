// Qi's own routes for reading Sessions, in the JSON of qi sessions list and qi log.
import { Refusal } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { findSession, listSessions, subscribe } from "../../client/sessions.ts";
import { eventJson, sessionJson } from "../../view/json.ts";
import { type App, type Context, HttpError, numberOf } from "./http.ts";
import { frame, sendEvents } from "./sse.ts";
import { Streams } from "./streams.ts";

const MAX_LOG_EVENTS = 5000;
const MAX_LOG_CHARS = 16 * 1024 * 1024;

export type Found = Awaited<ReturnType<typeof findSession>>;

/** The one in the route. With a workspace, no other's Session is there, and an id must be whole. */
export async function sessionOf(qi: Connection, c: Context, workspace: string): Promise<Found> {
  const id = c.req.param("id") ?? "";
  const found = await findSession(qi, id);
  if (!workspace || (found.workspace === workspace && found.id === id)) return found;
  throw new HttpError(404, `There is no Session ${id} in ${workspace}.`);
}

export function addSessionRoutes(app: App, qi: Connection, workspace: string): void {
  const streams = new Streams(qi);
  app.use((_, next) => streams.following.start().then(next));
  app.get("/qi/sessions", async (c) => {
    const words = (c.req.query("search") ?? "").toLowerCase().split(/\s+/);
    const [project, archived] = [c.req.query("project"), c.req.query("archived") === "true"];
    const found = (await listSessions(qi, { workspace, archived }, (each) => each)).filter(
      (each) =>
        each.project === (project ?? each.project) &&
        words.every((word) => `${each.id} ${each.title} ${each.workspace}`.toLowerCase().includes(word)),
    );
    return c.json(found.slice(0, numberOf("limit", c.req.query("limit"))).map(sessionJson));
  });
  app.get("/qi/changes", (c) =>
    sendEvents(c, async function* (over): AsyncGenerator<string> {
      for await (const { waiting, missed } of streams.changes.batches(
        AbortSignal.any([over, streams.following.lost]),
      )) {
        if (missed) return;
        for (const { summary, deleted } of waiting)
          if (summary && summary.workspace === (workspace || summary.workspace))
            yield frame({ ...sessionJson(summary), deleted });
      }
    }),
  );
  app.get("/qi/sessions/:id/log", async (c) => {
    const { id } = await sessionOf(qi, c, workspace);
    const limit = Math.min(numberOf("limit", c.req.query("limit")) ?? MAX_LOG_EVENTS, MAX_LOG_EVENTS);
    const [lines, enough] = [[] as string[], new AbortController()];
    let size = 0;
    for await (const { events } of subscribe(
      qi,
      id,
      numberOf("after", c.req.query("after")) ?? 0,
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
    const { id, seq } = await sessionOf(qi, c, workspace);
    const after =
      numberOf("Last-Event-ID", c.req.header("last-event-id")) ?? numberOf("after", c.req.query("after")) ?? 0;
    if (after > seq) throw new Refusal(`Session ${id} has only ${seq} events.`);
    return sendEvents(c, (over) => streams.frames(id, after, over));
  });
}
