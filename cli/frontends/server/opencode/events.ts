// Serves OpenCode's event stream. It covers every Session in the workspace, including those that other front ends
// drive.
import { randomUUID } from "node:crypto";
import { endsRequest } from "../../../../proto/domain/events.ts";
import type { SessionChange, Update } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Connection } from "../../../client/client.ts";
import { SessionMonitor } from "../../../client/session-monitor.ts";
import { json } from "../../../view/text.ts";
import { Broadcast } from "../broadcast.ts";
import type { Context } from "../http.ts";
import { sendEvents } from "../sse.ts";
import { type OpenCodeEvent, toOpenCodeSession } from "./conversions.ts";
import { MessageTranslator } from "./messages.ts";

/** A reader whose backlog exceeds this is disconnected, because this stream cannot replay missed events. */
const MAX_BACKLOG_CHARS = 16 * 1024 * 1024;

export class OpenCodeEventStream {
  readonly monitor: SessionMonitor;
  readonly #workspace: string;
  readonly #broadcast = new Broadcast<string>(MAX_BACKLOG_CHARS);
  /** One translator for each Session with a live Run. */
  readonly #translators = new Map<string, MessageTranslator>();

  constructor(qi: Connection, workspace: string) {
    this.#workspace = workspace;
    this.monitor = new SessionMonitor(qi, {
      changed: (change): boolean => this.#publishChange(change),
      updated: (session, update): void => this.#publishUpdate(session, update),
    });
  }

  publish(...events: OpenCodeEvent[]): void {
    if (!this.#broadcast.hasReaders) return;
    for (const text of events.map(serializeEvent)) this.#broadcast.send(text, text.length);
  }

  /** On the global stream each event is wrapped with its directory. */
  respond(c: Context, { isGlobal }: { isGlobal: boolean }): Response {
    const toFrame = (text: string): string => {
      const data = isGlobal ? `{"directory":${json(this.#workspace)},"payload":${text}}` : text;
      return `data: ${data}\n\n`;
    };
    const toServerFrame = (type: string): string => toFrame(serializeEvent({ type, properties: {} }));
    const broadcast = this.#broadcast;
    // `lost` is aborted when the services stop.
    const { lost } = this.monitor;
    async function* readFrames(closed: AbortSignal): AsyncGenerator<string> {
      for await (const { items, missed } of broadcast.readBatches(AbortSignal.any([closed, lost]))) {
        if (missed) return;
        // Only the first batch is empty, and it means that the reader has just connected.
        yield items.length > 0 ? items.map(toFrame).join("") : toServerFrame("server.connected");
      }
    }
    return sendEvents(c, readFrames, () => toServerFrame("server.heartbeat"));
  }

  /** Returns true if the Session is in this workspace, which tells the monitor to subscribe to its events. */
  #publishChange({ summary, after, deleted }: SessionChange): boolean {
    if (summary?.workspace !== this.#workspace) return false;
    // `after` is the last event before this change, so 0 means that the Session is new.
    let type = after === 0 ? "session.created" : "session.updated";
    if (deleted || summary.archived) type = "session.deleted";
    this.publish({ type, properties: { sessionID: summary.id, info: toOpenCodeSession(summary) } });
    return true;
  }

  #publishUpdate(session: string, { events, previews }: Update): void {
    const translators = this.#translators;
    for (const preview of previews) this.publish(...(translators.get(session)?.stream(preview) ?? []));
    for (const event of events) {
      const startsRun = event.body?.$case === "runStarted" || event.body?.$case === "runResumed";
      if (startsRun && !translators.has(session))
        translators.set(session, new MessageTranslator(session, this.#workspace));
      this.publish(...(translators.get(session)?.add(event) ?? []));
      if (endsRequest(event)) translators.delete(session);
    }
  }
}

function serializeEvent(event: OpenCodeEvent): string {
  return json({ id: `evt_${randomUUID()}`, ...event });
}
