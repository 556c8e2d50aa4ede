// Queues the Runs that clients request, so that each Session runs one at a time.

import { defer } from "../../../client/abort-signals.ts";
import type { Connection } from "../../../client/client.ts";
import { driveRun, type RunRequest } from "../../../client/drive.ts";
import { describeError, logIfBug } from "../../../client/errors.ts";
import type { SessionSetup } from "../../../client/session-setup.ts";
import { HttpError } from "../http.ts";
import type { OpenCodeEventStream } from "./events.ts";
import { MessageTranslator, type MessageWithParts } from "./messages.ts";
import type { PendingQuestions } from "./questions.ts";

const MAX_QUEUED_PER_SESSION = 16;
const MAX_LIVE_SESSIONS = 64;

interface SessionQueue {
  /** The Session's own copy of the settings, which accumulates the client's "always" approvals. */
  setup: SessionSetup;
  /** The number of requests that are running or waiting. */
  pending: number;
  /** Resolves when the last of those requests has ended. */
  drained: Promise<unknown>;
  cancel: AbortController;
}

export interface QueuedRun {
  /** Resolves once the Run has started, or at once if it has to wait behind another. */
  accepted: Promise<unknown>;
  /** Resolves with the assistant's last message. */
  done: Promise<MessageWithParts | undefined>;
}

export class RunQueues {
  readonly #qi: Connection;
  readonly #setup: SessionSetup;
  readonly #questions: PendingQuestions;
  readonly #events: OpenCodeEventStream;
  readonly #queues = new Map<string, SessionQueue>();

  constructor(qi: Connection, setup: SessionSetup, questions: PendingQuestions, events: OpenCodeEventStream) {
    this.#qi = qi;
    this.#setup = setup;
    this.#questions = questions;
    this.#events = events;
  }

  /** The ids of the Sessions that have a request running or waiting. */
  get busySessionIds(): string[] {
    return [...this.#queues].filter(([, queue]) => queue.pending > 0).map(([session]) => session);
  }

  start(session: string, request: RunRequest): QueuedRun {
    const queue = this.#queues.get(session) ?? this.#createQueue(session);
    const mustWait = queue.pending > 0;
    const { signal } = queue.cancel;
    if (queue.pending > MAX_QUEUED_PER_SESSION || (!mustWait && this.busySessionIds.length >= MAX_LIVE_SESSIONS))
      throw new HttpError(
        409,
        `The server takes ${MAX_LIVE_SESSIONS} Sessions at once, and ${MAX_QUEUED_PER_SESSION} waiting prompts in each.`,
      );
    queue.pending += 1;
    const started = defer<void>();
    const done = queue.drained
      .then(() => this.#run(session, queue.setup, request, signal, started.resolve))
      .catch((error: unknown) => {
        throw signal.aborted ? new HttpError(409, "The Session was aborted before this prompt started.") : error;
      })
      .finally(() => {
        queue.pending -= 1;
      });
    queue.drained = done.catch((error: unknown) => this.#publishError(session, error));
    const accepted = mustWait ? Promise.resolve() : Promise.race([started.promise, done]);
    return { accepted, done };
  }

  /** Cancels the Session's Run and the requests that wait behind it. Returns false if there were none. */
  async cancel(session: string): Promise<boolean> {
    const queue = this.#queues.get(session);
    if (!queue?.pending) return false;
    queue.cancel.abort();
    queue.cancel = new AbortController();
    await queue.drained;
    return true;
  }

  forget(session: string): void {
    this.#queues.delete(session);
  }

  #createQueue(session: string): SessionQueue {
    const setup = this.#setup.withFlags(this.#setup.launch.flags);
    const queue = { setup, pending: 0, drained: Promise.resolve(), cancel: new AbortController() };
    this.#queues.set(session, queue);
    return queue;
  }

  #publishError(sessionID: string, cause: unknown): void {
    logIfBug(cause);
    const error = { name: "UnknownError", data: { message: describeError(cause) } };
    this.#events.publish({ type: "session.error", properties: { sessionID, error } });
  }

  async #run(
    session: string,
    setup: SessionSetup,
    request: RunRequest,
    cancel: AbortSignal,
    onStart: () => void,
  ): Promise<MessageWithParts | undefined> {
    // Reuse the config files as read at start-up, so that the permissions printed then stay accurate.
    await setup.reload(this.#setup.files);
    setup.asks = this.#questions.askable;
    const translator = new MessageTranslator(session, setup.workspace);
    let lastSeq = 0;
    await driveRun(this.#qi, setup, session, request, {
      cancel,
      expandsTemplates: true,
      onStart,
      onUpdate({ events }): void {
        for (const event of events) translator.add(event);
        lastSeq = events.at(-1)?.seq ?? lastSeq;
      },
      ask: async (action, withdrawn) => {
        // A client draws an approval from the message part that holds the call, so that has to reach it first.
        await this.#events.catchUp(session, lastSeq);
        withdrawn.throwIfAborted();
        return this.#questions.ask(session, translator.reply?.info.id ?? "", action, withdrawn);
      },
    });
    // `opencode run` prints from the event stream, and exits when its prompt is answered.
    await this.#events.catchUp(session, lastSeq);
    return translator.reply;
  }
}
