// The prompt history for the arrow keys and Ctrl+R. Prompts from before this process started are read from the kernel's
// logs, where API keys are masked, so the client never has to store what was typed.

import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { listSessions } from "../../client/sessions.ts";
import type { ClientContext } from "./context.ts";

/** The stored prompts are read from this many of the workspace's latest Sessions. */
const MAX_HISTORY_SESSIONS = 20;

/** Its methods return prompts newest first, without duplicates. */
export class PromptHistory {
  readonly #client: ClientContext;
  readonly #sent: string[] = [];
  #stored: string[] | undefined;

  constructor(client: ClientContext) {
    this.#client = client;
  }

  add(text: string): void {
    this.#sent.unshift(text);
  }

  /** Lists only what was sent from this terminal, which needs no call to the kernel. */
  listSent(): string[] {
    return [...new Set(this.#sent)];
  }

  async listAll(): Promise<string[]> {
    this.#stored ??= await this.#readStored();
    return [...new Set([...this.#sent, ...this.#stored])];
  }

  async #readStored(): Promise<string[]> {
    const { qi, setup } = this.#client;
    // `own` leaves out the Sessions of children and watchers.
    const filter = { workspace: setup.workspace, limit: MAX_HISTORY_SESSIONS, own: true };
    const ids = await listSessions(qi, filter, ({ id }) => id);
    const lists = await Promise.all(ids.map((id) => this.#readPrompts(id)));
    return lists.flat();
  }

  /** A Session that cannot be read adds no prompts. */
  #readPrompts(session: string): Promise<string[]> {
    return this.#client.qi.kernel.outline({ session }).then(
      ({ segments }) => segments.flatMap(({ prompt }) => prompt || []).reverse(),
      (error: unknown) => {
        rethrowIfBug(error);
        return [];
      },
    );
  }
}
