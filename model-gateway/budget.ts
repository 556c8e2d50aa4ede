// Keeps one budget for all of a home's Runs. A call may start while what has been used, together with the most that the
// calls under way could still use, is under the budget. So the home exceeds it by one call at most, however many Runs
// there are.
import { EventEmitter, once } from "node:events";
import { spellDuration } from "../proto/domain/durations.ts";
import { type ProblemCode, type ProblemValues, stateProblem } from "../proto/domain/problems/index.ts";
import type { HomeBudget, Price, Provider } from "../proto/gen/qi/v1/gateway.ts";
import { ModelFault, type Reply } from "../proto/gen/qi/v1/types.ts";
import { logError } from "../proto/rpc/errors.ts";
import { priceForPrompt } from "./prices.ts";
import { type Amount, SpendingStore } from "./spending.ts";

/** A reply is taken to have at most this many tokens, if the model's own limit is not known. */
const LONGEST_REPLY_TOKENS = 128_000;
const USUAL_CHARS_PER_TOKEN = 4;
const MILLION = 1_000_000;
const NOTHING: Amount = { usd: 0, tokens: 0 };
const DROP_OLD_CALLS_EVERY_MS = 3_600_000;

export interface PlannedCall {
  provider: Provider;
  model: string;
  price: Price | undefined;
  countPromptChars(): number;
}

/** How a call ended: with a reply, lost on the way, or refused and so not billed. */
export type CallEnding = Reply | "lost" | "refused";

export interface Reservation {
  settle(ending: CallEnding): void;
}

export class Budget {
  readonly #store: SpendingStore;
  /** The most that each call under way could use, by its id in the store. */
  readonly #underWay = new Map<number, Amount>();
  /** Ended calls' real amounts, which the store could not yet take, as on a full disk. No call starts before it has. */
  readonly #unsaved = new Map<number, Amount>();
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  #droppedOldCallsAtMs = 0;

  constructor(home: string) {
    this.#store = new SpendingStore(home);
  }

  set(budget: HomeBudget): void {
    this.#store.setBudget(budget);
    this.#emitter.emit("change");
  }

  /** Waits for the calls under way if they could use up the budget. Returns a fault if it is used up. */
  async reserve(call: PlannedCall, signal: AbortSignal): Promise<Reservation | ModelFault> {
    if (!this.#store.hasLimit) return { settle: (ending): void => this.#recordUnreserved(ending) };
    const { provider, model, price } = call;
    // OpenRouter says in each reply what it charged.
    if (this.#store.budget.dailyUsd > 0 && !price && provider.dialect !== "openrouter")
      return overBudget("priceUnknown", { provider: provider.id, model });
    for (;;) {
      this.#saveCorrections();
      const used = this.#store.total([...this.#underWay.keys()]);
      const spentUnit = this.#findLimitMetBy(used);
      if (spentUnit) return this.#describeSpent(spentUnit, used);
      if (!this.#findLimitMetBy([...this.#underWay.values()].reduce(add, used))) return this.#open(call);
      await once(this.#emitter, "change", { signal });
    }
  }

  /** The store gets an estimate first, which stands if the gateway dies or the reply is lost. */
  #open({ provider, price, countPromptChars }: PlannedCall): Reservation {
    const chars = countPromptChars();
    const tokens = Math.ceil(chars / USUAL_CHARS_PER_TOKEN);
    const estimate = { tokens, usd: (tokens * (price?.cached ?? 0)) / MILLION };
    const id = this.#store.add(estimate);
    const replyTokens = provider.maxOutputTokens || LONGEST_REPLY_TOKENS;
    // With no price, nothing bounds the cost, so such calls go one at a time under a budget of money.
    const dearest = price && priceForPrompt(price, chars);
    const mostUsd = dearest ? (chars * dearest.input + replyTokens * dearest.output) / MILLION : Infinity;
    this.#underWay.set(id, { tokens: chars + replyTokens, usd: mostUsd });
    const settle = (ending: CallEnding): void => {
      this.#underWay.delete(id);
      if (ending !== "lost") this.#unsaved.set(id, ending === "refused" ? NOTHING : amountOf(ending, estimate));
      logIfItFails(() => this.#saveCorrections());
      this.#emitter.emit("change");
    };
    return { settle };
  }

  /** A budget that is set later also counts the calls from before it. */
  #recordUnreserved(ending: CallEnding): void {
    if (typeof ending === "string") return;
    logIfItFails(() => {
      this.#store.add(amountOf(ending, NOTHING));
      this.#saveCorrections();
    });
  }

  #saveCorrections(): void {
    for (const [id, amount] of this.#unsaved) {
      this.#store.correct(id, amount);
      this.#unsaved.delete(id);
    }
    if (Date.now() - this.#droppedOldCallsAtMs < DROP_OLD_CALLS_EVERY_MS) return;
    this.#store.dropOldCalls();
    this.#droppedOldCallsAtMs = Date.now();
  }

  #findLimitMetBy({ usd, tokens }: Amount): keyof Amount | undefined {
    const { dailyUsd, dailyTokens } = this.#store.budget;
    if (dailyUsd > 0 && usd >= dailyUsd) return "usd";
    return dailyTokens > 0 && tokens >= dailyTokens ? "tokens" : undefined;
  }

  #describeSpent(unit: keyof Amount, used: Amount): ModelFault {
    const { dailyUsd, dailyTokens } = this.#store.budget;
    const waitMs = this.#store.findWaitMs(unit, unit === "usd" ? dailyUsd : dailyTokens);
    const values =
      unit === "usd"
        ? { used: `$${used.usd.toFixed(dailyUsd < 1 ? 4 : 2)}`, limit: `$${dailyUsd}`, key: "daily_usd" }
        : { used: `${used.tokens} tokens`, limit: dailyTokens, key: "daily_tokens" };
    return overBudget("homeBudgetSpent", { ...values, wait: spellDuration(waitMs), waitMs });
  }
}

/** `estimate` stands in for what the provider did not count. */
function amountOf({ usage, costUsd }: Reply, estimate: Amount): Amount {
  const tokens = (usage?.input ?? 0) + (usage?.output ?? 0);
  return { tokens: tokens || estimate.tokens, usd: costUsd ?? estimate.usd };
}

function add(a: Amount, b: Amount): Amount {
  return { usd: a.usd + b.usd, tokens: a.tokens + b.tokens };
}

function overBudget(code: ProblemCode, values: ProblemValues): ModelFault {
  return ModelFault.create({ kind: "over_budget", ...stateProblem(code, values) });
}

/** A reply that has been paid for is not given up because its record cannot be written. */
function logIfItFails(write: () => void): void {
  try {
    write();
  } catch (error) {
    logError(error);
  }
}
