// Collects the data for scoring an evaluation trial, from the events of its Run and of that Run's child Sessions.
import type { Event } from "../../../proto/gen/qi/v1/events.ts";
import { type ActionView, OpenActions } from "../../client/actions.ts";
import type { Connection } from "../../client/client.ts";
import { ignoreAbsent, readStoredEvents } from "../../client/sessions.ts";

export class TrialLog {
  /** These are the Actions that have settled. */
  readonly actions: ActionView[] = [];
  steps = 0;
  isWaitingForModel = false;
  hasModelAnswered = false;
  readonly #qi: Connection;
  readonly #open = new OpenActions();

  constructor(qi: Connection) {
    this.#qi = qi;
  }

  async add(events: readonly Event[]): Promise<void> {
    for (const event of events) {
      this.#keepIfSettled(this.#open.add(event));
      const { body } = event;
      if (body?.$case === "stepStarted") this.isWaitingForModel = true;
      if (body?.$case === "stepCompleted") {
        this.isWaitingForModel = false;
        this.hasModelAnswered = true;
      }
      // A child that could not start has no Session.
      if (body?.$case === "childEnded") await this.#addChild(body.value.child).catch(ignoreAbsent);
      if (body?.$case === "childEnded" || body?.$case === "runEnded") this.steps += body.value.steps;
    }
  }

  async #addChild(child: string): Promise<void> {
    const open = new OpenActions();
    for await (const { events } of readStoredEvents(this.#qi, child)) {
      for (const event of events) this.#keepIfSettled(open.add(event));
    }
  }

  #keepIfSettled(action: ActionView | undefined): void {
    if (action?.result) this.actions.push(action);
  }
}
