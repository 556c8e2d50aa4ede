// The part of a compaction that needs no model: it chooses which messages stay whole, and which become short stubs.
import type { ContextCompactedStub } from "../../proto/gen/qi/v1/events.ts";
import { clip, messageTokens } from "../core/tokens.ts";
import { normaliseOutput } from "./normalise-output.ts";
import { applyStub, type Entry, recallId, type Transcript } from "./transcript.ts";

const RECENT_ROUNDS = 4;
/**
 * Recent rounds may take this share of the room, which is the tokens that the context has for messages. More of them
 * are kept while the model is dealing with errors.
 */
const RECENT_SHARE = 0.15;
const RECENT_SHARE_WITH_ERRORS = 0.3;
/** A smaller result is not worth a stub. */
const MIN_PRUNED_TOKENS = 60;
const MIN_CUT_TOKENS = 200;

interface Located {
  entry: Entry;
  index: number;
}

/**
 * Returns the index at which the recent rounds begin. A round is a reply and its results, so no call is parted from its
 * result. A compaction that was asked for keeps at most half of the rounds.
 */
export function findRecentStart({ entries }: Transcript, room: number, wasRequested: boolean): number {
  const starts = entries.flatMap(({ message }, index) => (message.role === "assistant" ? index : []));
  const errors = entries.slice(starts.at(-RECENT_ROUNDS)).filter(({ message }) => message.hasFailed).length;
  const maxRounds = wasRequested ? Math.floor(starts.length / 2) : Infinity;
  const rounds = Math.max(Math.min(RECENT_ROUNDS + Math.min(errors, RECENT_ROUNDS), maxRounds), 1);
  const maxTokens = room * (errors > 0 ? RECENT_SHARE_WITH_ERRORS : RECENT_SHARE);
  const fits = (start: number): boolean => sum(entries.slice(start).map(({ tokens }) => tokens)) <= maxTokens;
  return starts.slice(-rounds).find(fits) ?? starts.at(-1) ?? 0;
}

/** A plan for making the messages from some index on smaller. It changes nothing in the transcript. */
export class Pruning {
  /** What those messages would take with the stubs so far. */
  tokens: number;
  readonly #entries: readonly Entry[];
  readonly #start: number;
  readonly #stubs = new Map<number, ContextCompactedStub>();
  readonly #sizes: number[];
  /** The model has seen nothing that follows its last reply. */
  readonly #lastReplyIndex: number;

  constructor({ entries }: Transcript, start = 0) {
    this.#entries = entries;
    this.#start = start;
    this.#sizes = entries.map((entry, index) => (index < start ? 0 : entry.tokens));
    this.#lastReplyIndex = entries.findLastIndex(({ message }) => message.role === "assistant");
    this.tokens = sum(this.#sizes);
  }

  get stubs(): ContextCompactedStub[] {
    return [...this.#stubs.values()];
  }

  /** Returns how much a summary of the messages before `end` would take the place of. */
  tokensBefore(end: number): number {
    return sum(this.#sizes.slice(this.#entries[0]?.isDigest ? 1 : 0, end));
  }

  /** Prunes the results before `end`: all that a later one makes needless, and then the oldest, down to `target`. */
  prune(end: number, target: number): this {
    const seenEnd = Math.min(end, this.#lastReplyIndex);
    const prunable = this.#locate().filter(({ entry, index }) => index < seenEnd && isWorthPruning(entry));
    const needless = findNeedlessResults(this.#entries, this.#start);
    for (const { entry, index } of prunable)
      if (needless.has(index)) this.#addStub(index, stubText(entry, needless.get(index)));
    for (const { entry, index } of prunable) if (this.tokens > target) this.#addStub(index, stubText(entry));
    return this;
  }

  /**
   * Cuts the largest messages to one size, whether or not the model has seen them, if that gets down to `target`. What
   * the user has said from `keepFromSeq` on stays whole.
   */
  cutLargest(target: number, keepFromSeq: number): this {
    const mustStay = ({ message, isPinned, seq, isDigest }: Entry): boolean =>
      Boolean(isDigest) || ((message.role === "user" || Boolean(isPinned)) && seq >= keepFromSeq);
    const cuttable = this.#locate().filter(({ entry, index }) => !mustStay(entry) && !this.#stubs.has(index));
    const excessOver = (cap: number, { index }: Located): number => Math.max((this.#sizes[index] ?? 0) - cap, 0);
    const tokensWithCap = (cap: number): number => this.tokens - sum(cuttable.map((each) => excessOver(cap, each)));
    let cap = target;
    while (tokensWithCap(cap) > target && cap > MIN_CUT_TOKENS) cap *= 0.9;
    if (this.tokens <= target || tokensWithCap(cap) > target) return this;
    for (const { entry, index } of cuttable.filter((each) => excessOver(cap, each) > 0)) {
      const gap = `[cut here to fit the context window; ask for a smaller part, or ${howToFind(entry)}]`;
      this.#addStub(index, clip(entry.message.text, cap * 0.9, gap), entry.message.calls.length > 0);
    }
    return this;
  }

  #locate(): Located[] {
    return this.#entries.map((entry, index) => ({ entry, index })).slice(this.#start);
  }

  #addStub(index: number, text: string, bareCalls = false): void {
    const entry = this.#entries[index];
    if (!entry || this.#stubs.has(index)) return;
    const stub = { index, text, bareCalls };
    const size = messageTokens(applyStub(entry.message, stub));
    this.tokens += size - (this.#sizes[index] ?? 0);
    this.#sizes[index] = size;
    this.#stubs.set(index, stub);
  }
}

function isWorthPruning({ call, isPinned, gist, tokens }: Entry): boolean {
  return call !== undefined && !isPinned && gist === undefined && tokens > MIN_PRUNED_TOKENS;
}

/** Returns, by index, why a result says nothing that a later one does not. */
function findNeedlessResults(entries: readonly Entry[], start: number): Map<number, string> {
  const reasons = new Map<number, string>();
  const laterCalls = new Set<string>();
  const laterTexts = new Set<string>();
  const latestHashes = new Map<string, string>();
  for (let index = entries.length - 1; index >= start; index -= 1) {
    const { call, message, files = [], isRead } = entries[index] as Entry;
    if (!call) continue;
    const callKey = call.tool + call.arguments;
    const text = normaliseOutput(message.text);
    const isOutdated = files.some(({ path, hash }) => (latestHashes.get(path) ?? hash) !== hash);
    if (isRead && isOutdated) reasons.set(index, "the file has changed since");
    else if (isRead && laterCalls.has(callKey)) reasons.set(index, "read again later");
    else if (laterTexts.has(text) && message.images.length === 0) reasons.set(index, "a later result is the same");
    laterCalls.add(callKey);
    laterTexts.add(text);
    for (const { path, hash } of files) if (!latestHashes.has(path)) latestHashes.set(path, hash);
  }
  return reasons;
}

/** A failed call keeps its first line, which says how it failed. */
function stubText(entry: Entry, why = "old output"): string {
  const firstLine = entry.message.hasFailed ? `${entry.message.text.split("\n", 1)[0]}\n` : "";
  return `${firstLine}[pruned: ${why}; ${howToFind(entry)}]`;
}

function howToFind({ seq, artifact }: Entry): string {
  return `recall id ${recallId(seq)}${artifact ? `, or read ${artifact}` : ""}`;
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
