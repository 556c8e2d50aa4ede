// OpenCode's event stream, of every Session in the workspace, whichever front end works in it.
import { randomUUID } from "node:crypto";
import { endsRequest } from "../../../../proto/domain/events.ts";
import type { Connection } from "../../../client/client.ts";
import { SessionMonitor } from "../../../client/session-monitor.ts";
import { json } from "../../../view/text.ts";
import { Broadcast } from "../broadcast.ts";
import type { Context } from "../http.ts";
import { sendEvents } from "../sse.ts";
import { type OpenCodeEvent, toOpenCodeSession } from "./conversions.ts";
import { MessageTranslator } from "./messages.ts";

/** This stream has no way to catch up, so a reader that is further behind is dropped. */
const ROOM_CHARS = 16 * 1024 * 1024;

export class OpenCodeEventStream {
  readonly monitor: SessionMonitor;
  readonly #workspace: string;
  readonly #notices = new Broadcast<string>(ROOM_CHARS);
  readonly #live = new Map<string, MessageTranslator>();

  constructor(qi: Connection, workspace: string) {
    this.#workspace = workspace;
    this.monitor = new SessionMonitor(qi, {
      changed: ({ summary, after, deleted }): boolean => {
        if (summary?.workspace !== workspace) return false;
        const type = deleted || summary.archived ? "deleted" : after === 0 ? "created" : "updated";
        this.tell({ type: `session.${type}`, properties: { sessionID: summary.id, info: toOpenCodeSession(summary) } });
        return true;
      },
      updated: (session, { events, previews }): void => {
        for (const preview of previews) this.tell(...(this.#live.get(session)?.stream(preview) ?? []));
        for (const event of events) {
          if (event.body?.$case === "runStarted" || event.body?.$case === "runResumed")
            this.#live.set(session, this.#live.get(session) ?? new MessageTranslator(session, workspace));
          this.tell(...(this.#live.get(session)?.add(event) ?? []));
          if (endsRequest(event)) this.#live.delete(session);
        }
      },
    });
  }

  tell(...notices: OpenCodeEvent[]): void {
    for (const text of this.#notices.read ? notices.map(written) : []) this.#notices.send(text, text.length);
  }

  /** On the global stream each event is wrapped with its directory. */
  send(c: Context, global: boolean): Response {
    const framed = (text: string): string =>
      `data: ${global ? `{"directory":${json(this.#workspace)},"payload":${text}}` : text}\n\n`;
    const own = (type: string): string => framed(written({ type, properties: {} }));
    const notices = this.#notices;
    const { lost } = this.monitor;
    async function* frames(over: AbortSignal): AsyncGenerator<string> {
      for await (const { waiting, missed } of notices.batches(AbortSignal.any([over, lost]))) {
        if (missed) return;
        yield waiting.map(framed).join("") || own("server.connected");
      }
    }
    return sendEvents(c, frames, () => own("server.heartbeat"));
  }
}

function written(notice: OpenCodeEvent): string {
  return json({ id: `evt_${randomUUID()}`, ...notice });
}
