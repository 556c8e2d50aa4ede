// Runs each effect at most once. The journal records it as begun before it acts, and as settled afterwards.

import { randomUUID } from "node:crypto";
import { failureResult } from "../../proto/domain/results.ts";
import type { BeginRequest, Effect, EffectKey, Intent, SettleRequest } from "../../proto/gen/qi/v1/journal.ts";
import type { Result, Trace } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { required } from "../../proto/sys/errors.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";

/**
 * An effect that is ready to run. Staging is the work of making it ready, which may be repeated; only `act` carries it
 * out. `files` and `expected` (the result to report) go to the journal, for recovery after a crash.
 */
export interface StagedEffect extends Partial<Pick<Intent, "files" | "expected">> {
  /** This never rejects, since a failure is a Result too. */
  act(): Promise<Result>;
}

export interface Journal {
  begin(request: BeginRequest): Promise<Effect>;
  settle(request: SettleRequest): Promise<Effect>;
}

interface RunningEffect {
  result: Promise<Result>;
  stop: AbortController;
  trace?: Trace;
}

const CANCELLED: Result = failureResult("cancelled", "NOT_STARTED", "Not run: it was cancelled before it began.");

export class Effects {
  /** Identifies this executor process in the journal, to distinguish its effects from a crashed predecessor's. */
  readonly #incarnation: string = randomUUID();
  readonly #journal: Journal;
  /** The effects that have been requested, and whose result is not yet in the journal. */
  readonly #running = new Map<string, RunningEffect>();

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  /** This is idempotent: a repeated request for the same key gets the first one's result. */
  execute(
    key: EffectKey,
    digest: string,
    trace: Trace | undefined,
    stage: (signal: AbortSignal) => Promise<StagedEffect>,
  ): Promise<Result> {
    let running = this.#running.get(mapKeyOf(key));
    if (!running) {
      const stop = new AbortController();
      running = { stop, trace, result: this.#beginAndAct(key, digest, trace, stage, stop.signal) };
      this.#running.set(mapKeyOf(key), running);
    }
    return this.#finish(key, running);
  }

  listRunning(): string[] {
    return [...this.#running.keys()];
  }

  cancel(key: EffectKey): void {
    this.#running.get(mapKeyOf(key))?.stop.abort();
  }

  /**
   * Settles an effect whose reply the kernel lost. If this executor is not running the effect, `inspect` works out its
   * result from what is on disk.
   */
  async recover(key: EffectKey, inspect: () => Promise<Result>): Promise<Result> {
    const running = this.#running.get(mapKeyOf(key));
    return running ? this.#finish(key, running) : this.#settle(key, await inspect());
  }

  async #beginAndAct(
    key: EffectKey,
    digest: string,
    trace: Trace | undefined,
    stage: (signal: AbortSignal) => Promise<StagedEffect>,
    signal: AbortSignal,
  ): Promise<Result> {
    const { act, files = [], expected } = await stage(signal);
    failpoint("before an effect is begun", act);
    const intent = { incarnation: this.#incarnation, digest, files, expected };
    const effect: Effect = await retryWhileUnavailable(() => this.#journal.begin({ key, intent, trace }));
    if (effect.state === "settled" && effect.intent?.digest === digest) return required(effect.result, "result");
    if (effect.state !== "begun" || effect.intent?.incarnation !== this.#incarnation) {
      throw new Error(`The journal already has a record of ${key.action}, so it was not run.`);
    }
    return signal.aborted ? CANCELLED : act();
  }

  /** Awaits the result and journals it. If that write fails, the effect stays in `#running` for a later `recover`. */
  async #finish(key: EffectKey, running: RunningEffect): Promise<Result> {
    const forget = (): void => {
      if (this.#running.get(mapKeyOf(key)) === running) this.#running.delete(mapKeyOf(key));
    };
    const result = await running.result.catch((error: unknown) => {
      forget();
      throw error;
    });
    const settled = await this.#settle(key, result, running.trace);
    forget();
    return settled;
  }

  async #settle(key: EffectKey, result: Result, trace?: Trace): Promise<Result> {
    return required((await retryWhileUnavailable(() => this.#journal.settle({ key, result, trace }))).result, "result");
  }
}

function mapKeyOf({ session, action }: EffectKey): string {
  return `${session?.id} ${action}`;
}
