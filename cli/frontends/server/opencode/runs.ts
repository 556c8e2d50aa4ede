// The Runs that the server has started, and what they wait to be told.

import type { Connection } from "../../../client/client.ts";
import { driveRun, type RunRequest } from "../../../client/drive.ts";
import { describeError } from "../../../client/errors.ts";
import type { SessionSetup } from "../../../client/session-setup.ts";
import { defer } from "../../../client/waiting.ts";
import { HttpError } from "../http.ts";
import type { OpenCodeEvent } from "./conversions.ts";
import { MessageTranslator, type MessageWithParts } from "./messages.ts";
import type { PendingQuestions } from "./questions.ts";

const MAX_QUEUED = 16;
const MAX_LIVE = 64;

interface SessionQueue {
  /** It has what was approved "always". */
  setup: SessionSetup;
  pending: number;
  last: Promise<unknown>;
  cancel: AbortController;
}

export class RunQueues {
  readonly #qi: Connection;
  readonly #setup: SessionSetup;
  readonly #asks: PendingQuestions;
  readonly #tell: (notice: OpenCodeEvent) => void;
  readonly #lines = new Map<string, SessionQueue>();

  constructor(qi: Connection, setup: SessionSetup, asks: PendingQuestions, tell: (notice: OpenCodeEvent) => void) {
    this.#qi = qi;
    this.#setup = setup;
    this.#asks = asks;
    this.#tell = tell;
  }

  get busy(): string[] {
    return [...this.#lines].flatMap(([session, { pending }]) => (pending > 0 ? session : []));
  }

  /** A Session's requests take turns. `accepted` is that it has started, or has its place behind another. */
  start(
    session: string,
    request: RunRequest,
  ): { accepted: Promise<unknown>; done: Promise<MessageWithParts | undefined> } {
    const line = this.#lines.get(session) ?? this.#newLine(session);
    const before = line.last;
    const queued = line.pending > 0;
    const { signal } = line.cancel;
    if (line.pending > MAX_QUEUED || (!queued && this.busy.length >= MAX_LIVE))
      throw new HttpError(
        409,
        `The server takes ${MAX_LIVE} Sessions at once, and ${MAX_QUEUED} waiting prompts in each.`,
      );
    line.pending += 1;
    const started = defer<void>();
    const done = before
      .then(() => this.#run(session, line.setup, request, signal, started.resolve))
      .catch((error: unknown) => {
        throw signal.aborted ? new HttpError(409, "The Session was aborted before this prompt started.") : error;
      })
      .finally(() => {
        line.pending -= 1;
      });
    line.last = done.catch((error: unknown) =>
      this.#tell({
        type: "session.error",
        properties: { sessionID: session, error: { name: "UnknownError", data: { message: describeError(error) } } },
      }),
    );
    return { accepted: queued ? Promise.resolve() : Promise.race([started.promise, done]), done };
  }

  /** With those that wait. False if it has none. */
  async cancel(session: string): Promise<boolean> {
    const line = this.#lines.get(session);
    if (!line?.pending) return false;
    line.cancel.abort();
    line.cancel = new AbortController();
    await line.last;
    return true;
  }

  forget(session: string): void {
    this.#lines.delete(session);
  }

  #newLine(session: string): SessionQueue {
    const setup = this.#setup.withFlags(this.#setup.launch.flags);
    const line = { setup, pending: 0, last: Promise.resolve(), cancel: new AbortController() };
    this.#lines.set(session, line);
    return line;
  }

  async #run(
    session: string,
    setup: SessionSetup,
    request: RunRequest,
    cancel: AbortSignal,
    onStart: () => void,
  ): Promise<MessageWithParts | undefined> {
    // What the server said that it grants holds until it stops, whatever becomes of the files.
    await setup.reload(this.#setup.files);
    setup.asks = this.#asks.askable;
    const messages = new MessageTranslator(session, setup.workspace);
    await driveRun(this.#qi, setup, session, request, {
      cancel,
      expandsTemplates: true,
      onStart,
      onUpdate({ events }): void {
        for (const event of events) messages.add(event);
      },
      ask: (action, withdrawn) => this.#asks.ask(session, messages.reply?.info.id ?? "", action, withdrawn),
    });
    return messages.reply;
  }
}
