// Measures how full the model's window is, and says when it is time to compact.
import type { EventBody } from "../../proto/domain/events.ts";
import { currentModel, foldModelInUse, type ModelInUse, NO_MODEL_YET } from "../../proto/domain/model-in-use.ts";
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { Compacting, ContextCompactedCause, ContextOverflowed } from "../../proto/gen/qi/v1/events.ts";
import { ModelChoice } from "../../proto/gen/qi/v1/types.ts";
import type { Transcript } from "./transcript.ts";

const DEFAULT_WINDOW = 128_000;
/** The most that is set aside for a reply whose limit is not known. */
const MAX_REPLY_RESERVE = 16_384;
/** A compaction is due when the prompt has this share of what it may take. */
const THRESHOLD = 0.85;
/** Each Step pays for the whole prompt again, so a compaction is due at this size even in a larger window. */
const DEFAULT_COMPACT_AT = 200_000;
/** The share by which a prompt must grow after a compaction, for another to be worth its cost. */
const REGROWTH = 0.05;
/** A provider's count that is further below the estimate is a placeholder, or that of a prompt that the server cut. */
const MIN_RATIO = 0.4;
/** The share of the prompt that is taken to fit after a refusal that names no window. */
const BACKOFF = 0.75;
const MIN_ROOM = 1000;

type PromptSize = Pick<Transcript, "tokens" | "openingTokens">;

export class Gauge {
  /** How many tokens the provider counts for each one that Qi estimates. */
  ratio = 1;
  compactions = 0;
  /** A compaction that the user or the model has asked for, and that is not done yet. */
  requested: Compacting | undefined;
  /** Why the provider refused the prompt as it is now, if it did. */
  refusal = "";
  /** The provider's largest count since the last compaction, with Qi's estimate of that prompt. */
  largestCount: { counted: number; estimated: number } | undefined;
  private modelInUse: ModelInUse = NO_MODEL_YET;
  private model: ModelChoice = ModelChoice.create();
  // Beside the settings, these may say what the window is. Each is 0 if it does not.
  private windowFromGateway = 0;
  private windowNamedInRefusal = 0;
  private windowGuessedFromRefusal = 0;
  private tokensAfterCompaction = 0;
  private hasCompactedInThisStep = false;

  /** `size` is that of the prompt before the event. */
  add(body: EventBody, size: PromptSize): void {
    this.#followModel(body);
    switch (body.$case) {
      case "runStarted":
      case "runResumed":
        // The server may have been given a larger window since the last Run.
        if (!isUserOperation(body.value)) this.#forgetRefusals();
        this.refusal = "";
        this.hasCompactedInThisStep = false;
        this.requested = asKind(body.value, "compact");
        return;
      case "stepCompleted": {
        const counted = body.value.usage?.input ?? 0;
        if (counted > (this.largestCount?.counted ?? 0)) this.largestCount = { counted, estimated: size.tokens };
        const ratio = counted / size.tokens;
        this.ratio = ratio >= MIN_RATIO ? ratio : 1;
        this.windowFromGateway = body.value.windowTokens;
        this.hasCompactedInThisStep = false;
        return;
      }
      case "compactionRequested":
        this.requested = body.value;
        return;
      case "contextOverflowed":
        this.#learnFromRefusal(body.value, size);
        return;
      case "contextCheckpointed":
        this.largestCount = undefined;
        return;
      case "contextCompacted":
        this.largestCount = undefined;
        this.requested = undefined;
        this.refusal = "";
        this.hasCompactedInThisStep = true;
        this.tokensAfterCompaction = body.value.afterTokens;
        this.compactions += 1;
        return;
      default:
        return;
    }
  }

  /** The window that a setting, the catalog of models or the provider has named, or 0. */
  get knownWindow(): number {
    const windows = [this.model.windowTokens, this.windowFromGateway, this.windowNamedInRefusal].filter(Boolean);
    return windows.length > 0 ? Math.min(...windows) : 0;
  }

  /** The window that Qi works to. */
  get window(): number {
    return Math.min(this.knownWindow || DEFAULT_WINDOW, this.windowGuessedFromRefusal || Infinity);
  }

  /** What a prompt may take, with room left for the reply. */
  get promptLimit(): number {
    const { window, model } = this;
    const replyReserve = Math.min(model.outputTokens, window / 2) || Math.min(MAX_REPLY_RESERVE, window / 8);
    return Math.floor(window - replyReserve);
  }

  /**
   * The size of prompt at which a compaction is due. Unless the user has set a size, it stays below the one from which
   * the provider charges more for each token.
   */
  get threshold(): number {
    const belowPriceEdge = this.model.priceEdgeTokens * THRESHOLD || Infinity;
    const byCost = this.modelInUse.options?.compactAtTokens || Math.min(DEFAULT_COMPACT_AT, belowPriceEdge);
    return Math.floor(Math.min(this.promptLimit * THRESHOLD, byCost));
  }

  /** Turns Qi's estimate into the number of tokens that the provider is likely to count. */
  correct(estimate: number): number {
    return Math.min(Math.round(estimate * this.ratio), 2 ** 31);
  }

  /**
   * Returns what is left for messages beside the system text and the tools, in estimated tokens. `usual` is the room
   * that compactions work to, and `most` is all that the window has.
   */
  roomForMessages({ openingTokens }: PromptSize): { usual: number; most: number } {
    const roomIn = (limit: number): number => Math.max(limit / this.ratio - openingTokens, MIN_ROOM);
    return { usual: roomIn(this.threshold / THRESHOLD), most: roomIn(this.promptLimit) };
  }

  /** Returns undefined if no compaction is due. "pressure" means that the prompt has passed the threshold. */
  causeToCompact({ tokens }: PromptSize, isRequestedByUser: boolean): ContextCompactedCause | undefined {
    if (this.refusal) return "overflow";
    if (this.requested) return isRequestedByUser ? "user" : "model";
    const used = this.correct(tokens);
    if (this.hasCompactedInThisStep || used <= this.threshold) return undefined;
    const growth = used - this.tokensAfterCompaction;
    const isWorthIt = growth > (this.threshold / THRESHOLD) * REGROWTH || growth < 0 || used > this.promptLimit;
    return isWorthIt ? "pressure" : undefined;
  }

  #learnFromRefusal({ message, windowTokens, problem }: ContextOverflowed, size: PromptSize): void {
    // The counts of a server that cuts prompts were too low.
    if (problem) this.ratio = Math.max(this.ratio, 1);
    const used = this.correct(size.tokens);
    const smallestWindow = this.correct(size.openingTokens + 2 * MIN_ROOM);
    this.refusal = message;
    if (windowTokens) this.windowNamedInRefusal = windowTokens;
    else this.windowGuessedFromRefusal = Math.max(Math.floor(used * BACKOFF), smallestWindow);
    // If the prompt seemed to fit the window that the provider names, the estimate was too low.
    if (used < windowTokens) this.ratio /= BACKOFF;
  }

  #forgetRefusals(): void {
    this.windowNamedInRefusal = 0;
    this.windowGuessedFromRefusal = 0;
  }

  /** What was learned of one model says nothing of another. */
  #followModel(body: EventBody): void {
    const inUse = foldModelInUse(this.modelInUse, body);
    if (inUse === this.modelInUse) return;
    const model = currentModel(inUse) ?? this.model;
    if (model.provider !== this.model.provider || model.model !== this.model.model) {
      this.ratio = 1;
      this.largestCount = undefined;
      this.windowFromGateway = 0;
      this.#forgetRefusals();
    }
    this.modelInUse = inUse;
    this.model = model;
  }
}
