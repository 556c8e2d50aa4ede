// Runs each effect at most once. The journal records it as begun before it acts, and as settled afterwards.

import { randomUUID } from "node:crypto";
import { failureResult } from "../../proto/domain/results.ts";
import type { BeginRequest, Effect, EffectKey, Intent, SettleRequest } from "../../proto/gen/qi/v1/journal.ts";
import type { Result, Trace } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { required } from "../../proto/sys/errors.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";

/** An effect that is ready to run. Staging one changes nothing. */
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
  readonly #incarnation: string = randomUUID();
  readonly #journal: Journal;
  /** An effect is here from its request until the journal has its result. */
  readonly #running = new Map<string, RunningEffect>();

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  /** Acts at most once for a key, however often it is asked. */
  execute(
    key: EffectKey,
    digest: string,
    trace: Trace | undefined,
    stage: (signal: AbortSignal) => Promise<StagedEffect>,
  ): Promise<Result> {
    let work = this.#running.get(nameOf(key));
    if (!work) {
      const stop = new AbortController();
      work = { stop, trace, result: this.#beginAndAct(key, digest, trace, stage, stop.signal) };
      this.#running.set(nameOf(key), work);
    }
    return this.#finish(key, work);
  }

  listRunning(): string[] {
    return [...this.#running.keys()];
  }

  cancel(key: EffectKey): void {
    this.#running.get(nameOf(key))?.stop.abort();
  }

  /**
   * Settles an effect whose reply the kernel lost. If this executor is not running it, `inspect` says what can be
   * known.
   */
  async recover(key: EffectKey, inspect: () => Promise<Result>): Promise<Result> {
    const work = this.#running.get(nameOf(key));
    return work ? this.#finish(key, work) : this.#settle(key, await inspect());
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

  /** If the journal cannot take the result, it stays here for a later `recover`. */
  async #finish(key: EffectKey, work: RunningEffect): Promise<Result> {
    const forget = (): void => {
      if (this.#running.get(nameOf(key)) === work) this.#running.delete(nameOf(key));
    };
    const result = await work.result.catch((error: unknown) => {
      forget();
      throw error;
    });
    const settled = await this.#settle(key, result, work.trace);
    forget();
    return settled;
  }

  async #settle(key: EffectKey, result: Result, trace?: Trace): Promise<Result> {
    return required((await retryWhileUnavailable(() => this.#journal.settle({ key, result, trace }))).result, "result");
  }
}

function nameOf({ session, action }: EffectKey): string {
  return `${session?.id} ${action}`;
}
