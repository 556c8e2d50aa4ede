// The Runs that the server has started, and what they wait to be told.

import type { Answer } from "../../../client/answers.ts";
import { attend, type Request } from "../../../client/attend.ts";
import type { Connection } from "../../../client/client.ts";
import { describeError } from "../../../client/errors.ts";
import type { Setup } from "../../../client/setup.ts";
import type { ActionView } from "../../../view/actions.ts";
import { HttpError } from "../http.ts";
import type { Asks } from "./asks.ts";
import { Messages, type Turn } from "./messages.ts";
import type { Notice } from "./shapes.ts";

const MAX_QUEUED = 16;
const MAX_LIVE = 64;

interface Line {
  /** It has what was approved "always". */
  setup: Setup;
  pending: number;
  last: Promise<unknown>;
  cancel: AbortController;
}

export class Runs {
  readonly #qi: Connection;
  readonly #setup: Setup;
  readonly #asks: Asks;
  readonly #tell: (notice: Notice) => void;
  readonly #lines = new Map<string, Line>();

  constructor(qi: Connection, setup: Setup, asks: Asks, tell: (notice: Notice) => void) {
    this.#qi = qi;
    this.#setup = setup;
    this.#asks = asks;
    this.#tell = tell;
  }

  get busy(): string[] {
    return [...this.#lines].flatMap(([session, { pending }]) => (pending > 0 ? session : []));
  }

  /** A Session's requests take turns. `accepted` is that it has started, or has its place behind another. */
  start(session: string, request: Request): { accepted: Promise<unknown>; done: Promise<Turn | undefined> } {
    const line = this.#lines.get(session) ?? this.#newLine(session);
    const [before, queued, { signal }] = [line.last, line.pending > 0, line.cancel];
    if (line.pending > MAX_QUEUED || (!queued && this.busy.length >= MAX_LIVE))
      throw new HttpError(
        409,
        `The server takes ${MAX_LIVE} Sessions at once, and ${MAX_QUEUED} waiting prompts in each.`,
      );
    line.pending += 1;
    let started = (): void => {};
    const accepted = new Promise<void>((resolve) => {
      started = resolve;
    });
    const done = before
      .then(() => this.#run(session, line.setup, request, signal, started))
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
    return { accepted: queued ? Promise.resolve() : Promise.race([accepted, done]), done };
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

  #newLine(session: string): Line {
    const setup = this.#setup.withFlags(this.#setup.origin.flags);
    const line = { setup, pending: 0, last: Promise.resolve(), cancel: new AbortController() };
    this.#lines.set(session, line);
    return line;
  }

  async #run(
    session: string,
    setup: Setup,
    request: Request,
    cancel: AbortSignal,
    started: () => void,
  ): Promise<Turn | undefined> {
    // What the server said that it grants holds until it stops, whatever becomes of the files.
    await setup.reload(this.#setup.files);
    setup.asks = this.#asks.bounds;
    const messages = new Messages(session, setup.workspace);
    const ask = (action: ActionView, withdrawn: AbortSignal): Promise<Answer> =>
      this.#asks.ask(session, messages.reply?.info.id ?? "", action, withdrawn);
    for await (const { events } of attend(this.#qi, setup, session, request, { cancel, ask })) {
      started();
      for (const event of events) messages.add(event);
    }
    return messages.reply;
  }
}
