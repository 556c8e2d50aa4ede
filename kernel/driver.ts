import type { RunStopping } from "../proto/gen/qi/v1/events.ts";
import type { Supplies } from "../proto/gen/qi/v1/kernel.ts";
import { explain } from "../proto/runtime/connect.ts";
import { log } from "../proto/runtime/log.ts";
import { pursued } from "./control/goal.ts";
import { withSequel } from "./control/sequel.ts";
import { coursed } from "./control/workflow.ts";
import type { Command } from "./core/commands.ts";
import { commitMayWait, decide, type Transition } from "./core/decide.ts";
import type { Input } from "./core/record.ts";
import { liveRun, type RunState } from "./core/state.ts";
import { Feed } from "./feed.ts";
import { maskInput, withMasking } from "./masking.ts";
import type { Session } from "./session.ts";
import type { Sessions } from "./sessions.ts";
import { perform } from "./work.ts";
import { Workplace } from "./workplace.ts";

export const ORPHANED: RunStopping = {
  status: "parked",
  reason: "credentials",
  message: "Qi was interrupted, and the client that held the Run's key and environment is gone.",
};

const OUT_OF_TIME: RunStopping = { status: "parked", reason: "budget", message: "The budget of time is spent." };

/** Runs one Session: decide, commit, and only then act. */
export class Driver {
  readonly session: Session;
  readonly feed: Feed;
  /** Set when the Session could not be stored. It is then left as a crash would leave it. */
  failure: Error | undefined;
  readonly #sessions: Sessions;
  readonly #onRest: () => void;
  readonly #underWay = new Map<string, AbortController>();
  #draft: Omit<Transition, "commands"> | undefined;
  #workplace: Workplace | undefined;

  /** `onRest` is called when a Run ends, or cannot go on. */
  constructor(session: Session, sessions: Sessions, onRest: () => void) {
    this.session = session;
    this.feed = new Feed(session);
    this.#sessions = sessions;
    this.#onRest = onRest;
  }

  get busy(): boolean {
    return this.#workplace !== undefined;
  }

  /** A Run is live, and no client has claimed it since the kernel started. */
  get orphaned(): boolean {
    return this.#workplace?.unclaimed ?? false;
  }

  /** Throws if the core refuses the input, or if the log cannot be written. */
  submit(raw: Input): void {
    if (this.failure) throw this.failure;
    const { input, count } = maskInput(raw, this.session.secrets.known, this.session.transcript);
    const transition = decide(this.#draft?.state ?? this.session.state, input);
    const { state, commands, ...decided } = withSequel(transition, (run, ended) =>
      run.settings.pursuit ? pursued(this.session.summary.goal, transition.events, run, ended) : coursed(run, ended),
    );
    const events = [...(this.#draft?.events ?? []), ...withMasking(decided.events, count)];
    const waits = commitMayWait(input, commands);
    this.#draft = waits ? { state, events } : undefined;
    if (events.length > 0 && !waits) {
      const after = this.session.seq;
      try {
        this.session.commit(events, state);
      } catch (error) {
        throw this.#abandon(error);
      }
      this.feed.committed();
      if (!this.busy || !liveRun(state)) this.#sessions.news.tell(this.session.summary, after);
      this.#workplace?.spans?.committed(events);
    }
    this.#steer(commands);
    if (events.some(({ $case }) => $case === "goalContinued")) this.#onRest();
  }

  supply(supplies: Supplies): void {
    this.#workplace?.supply(supplies);
  }

  /** Like `submit`, for news that no caller waits on. A failure reaches people through the feed. */
  report(input: Input): void {
    try {
      this.submit(input);
    } catch (error) {
      this.#abandon(error);
    }
  }

  /** Makes the work under way match the work that is wanted. */
  #steer(commands: readonly Command[]): void {
    for (const [key, work] of this.#underWay) {
      if (commands.some((command) => command.key === key)) continue;
      this.#underWay.delete(key);
      work.abort();
    }
    const run = commands.length > 0 && liveRun(this.session.state);
    const at = run && this.#enter(run);
    if (!at) this.#rest();
    else for (const command of commands) if (!this.#underWay.has(command.key)) void this.#start(command, at);
  }

  async #start(command: Command, at: Workplace): Promise<void> {
    const work = new AbortController();
    this.#underWay.set(command.key, work);
    let input: Input;
    try {
      // A turn later, so that what a command submits cannot come in the middle of a steering.
      input = await Promise.resolve().then(() => perform(command, at, work.signal));
    } catch (error) {
      if (work.signal.aborted) return;
      // With an effect's fate out of reach, there is nothing true left to record.
      if (command.kind === "recover" || command.kind === "cancel") return void this.#abandon(error);
      input = { kind: "stop", how: { status: "failed", reason: "no_reason", message: explain(error) } };
    }
    if (work.signal.aborted) return;
    this.#underWay.delete(command.key);
    this.report(input);
  }

  #enter(run: RunState): Workplace {
    this.#workplace ??= new Workplace(this.#sessions, this.session, run.settings, {
      preview: (text): void => this.feed.preview(text),
      orphaned: (): void => this.report({ kind: "stop", how: ORPHANED }),
      outOfTime: (): void => this.report({ kind: "stop", how: OUT_OF_TIME }),
      submit: (input): void => this.submit(input),
    });
    this.#workplace.follow(run);
    return this.#workplace;
  }

  #rest(): void {
    if (!this.#workplace) return;
    this.#workplace.close(!this.failure);
    this.#workplace = undefined;
    this.#onRest();
  }

  #abandon(error: unknown): Error {
    if (this.failure) return this.failure;
    const { id } = this.session.ref;
    log("error", explain(error), { session: id, stack: error instanceof Error ? error.stack : undefined });
    this.failure = new Error(
      `Session ${id} cannot go on: ${explain(error)}. All that was recorded is kept. Mend the cause, then: qi resume ${id}`,
    );
    this.feed.fail(this.failure);
    this.#steer([]);
    return this.failure;
  }
}
