// What a compaction can do with no model: which messages stay, and which become stubs.
import type { ContextCompactedStub } from "../../proto/gen/qi/v1/events.ts";
import { steadied } from "./likeness.ts";
import { clip, messageTokens } from "./tokens.ts";
import { type Entry, recallId, stubbed, type Transcript, withoutThinking } from "./transcript.ts";

const RECENT_ROUNDS = 4;
/** Shares of the room that recent rounds may take, without and with errors among them. */
const RECENT_SHARE = { calm: 0.15, troubled: 0.3 };
/** A smaller result is not worth a stub. */
const MIN_PRUNED_TOKENS = 60;
const MIN_SQUEEZED_TOKENS = 200;

/** Where the recent rounds begin. A round opens with a reply, so no call is parted from its result. */
export function recentFrom({ entries }: Transcript, room: number, asked: boolean): number {
  const starts = entries.flatMap(({ message }, index) => (message.role === "assistant" ? index : []));
  const errors = entries.slice(starts.at(-RECENT_ROUNDS)).filter(({ failed }) => failed).length;
  const rounds = Math.min(RECENT_ROUNDS + Math.min(errors, RECENT_ROUNDS), asked ? starts.length >> 1 : Infinity);
  const most = room * RECENT_SHARE[errors > 0 ? "troubled" : "calm"];
  const size = (from: number): number => sum(entries.slice(from));
  return starts.slice(-Math.max(rounds, 1)).find((start) => size(start) <= most) ?? starts.at(-1) ?? 0;
}

/** The messages from some index on, with all thinking gone, as stubs make them smaller. */
export class Pruning {
  readonly #entries: readonly Entry[];
  readonly #from: number;
  readonly #stubs = new Map<number, ContextCompactedStub>();
  readonly #sizes: number[];
  /** The last reply. The model has seen nothing that follows it. */
  readonly #last: number;
  tokens: number;

  constructor({ entries }: Transcript, from = 0) {
    this.#entries = entries;
    this.#from = from;
    this.#sizes = entries.map(({ message }, index) => (index < from ? 0 : messageTokens(withoutThinking(message))));
    this.#last = entries.findLastIndex(({ message }) => message.role === "assistant");
    this.tokens = this.#sizes.reduce((a, b) => a + b, 0);
  }

  get stubs(): ContextCompactedStub[] {
    return [...this.#stubs.values()];
  }

  /** What a summary of the messages before `end` would take the place of. */
  before(end: number): number {
    return this.#sizes.slice(this.#entries[0]?.digest ? 1 : 0, end).reduce((a, b) => a + b, 0);
  }

  /** Of the results before `end`: all that a later one stands in for, and then the oldest, down to the goal. */
  prune(end: number, goal: number): this {
    const open = this.#entries.flatMap((entry, index) => {
      const worth = entry.call && !entry.spoken && entry.gist === undefined && entry.tokens > MIN_PRUNED_TOKENS;
      return worth && index >= this.#from && index < Math.min(end, this.#last) ? { entry, index } : [];
    });
    const replaced = replacements(this.#entries, this.#from);
    for (const { entry, index } of open) if (replaced.has(index)) this.#put(index, stub(entry, replaced.get(index)));
    for (const { entry, index } of open) if (this.tokens > goal) this.#put(index, stub(entry));
    return this;
  }

  /** The last resort: cuts the largest messages, seen or not. What was said from `spokenSeq` on stays whole. */
  squeeze(goal: number, spokenSeq: number): this {
    const open = this.#entries
      .flatMap((entry, index) =>
        (entry.message.role === "user" || entry.spoken) && entry.seq >= spokenSeq ? [] : { entry, index },
      )
      .filter(({ entry, index }) => index >= this.#from && !entry.digest && !this.#stubs.has(index));
    const over = (cap: number): number =>
      open.reduce((all, { index }) => all + Math.max((this.#sizes[index] ?? 0) - cap, 0), 0);
    let cap = goal;
    while (this.tokens - over(cap) > goal && cap > MIN_SQUEEZED_TOKENS) cap *= 0.9;
    if (this.tokens <= goal || this.tokens - over(cap) > goal) return this;
    for (const { entry, index } of open.filter((each) => (this.#sizes[each.index] ?? 0) > cap)) {
      const gap = `[cut here to fit the context window; ask for a smaller part, or ${whereabouts(entry)}]`;
      this.#put(index, clip(entry.message.text, cap * 0.9, gap), entry.message.calls.length > 0);
    }
    return this;
  }

  #put(index: number, text: string, bareCalls = false): void {
    const entry = this.#entries[index];
    if (!entry || this.#stubs.has(index)) return;
    const made = { index, text, bareCalls };
    const size = messageTokens(stubbed(entry.message, made));
    this.tokens += size - (this.#sizes[index] ?? 0);
    this.#sizes[index] = size;
    this.#stubs.set(index, made);
  }
}

/** By index, why a result says nothing that a later one does not. */
function replacements(entries: readonly Entry[], from: number): Map<number, string> {
  const found = new Map<number, string>();
  const [calls, texts, hashes] = [new Set<string>(), new Set<string>(), new Map<string, string>()];
  for (let index = entries.length - 1; index >= from; index -= 1) {
    const { call, message, files = [], reads } = entries[index] as Entry;
    if (!call) continue;
    const [made, text] = [call.tool + call.arguments, steadied(message.text)];
    if (reads && files.some(({ path, hash }) => (hashes.get(path) ?? hash) !== hash))
      found.set(index, "the file has changed since");
    else if (reads && calls.has(made)) found.set(index, "read again later");
    else if (texts.has(text) && message.images.length === 0) found.set(index, "a later result is the same");
    calls.add(made);
    texts.add(text);
    for (const { path, hash } of files) if (!hashes.has(path)) hashes.set(path, hash);
  }
  return found;
}

function stub(entry: Entry, why = "old output"): string {
  const verdict = entry.failed ? `${entry.message.text.split("\n", 1)[0]}\n` : "";
  return `${verdict}[pruned: ${why}; ${whereabouts(entry)}]`;
}

function whereabouts({ seq, artifact }: Entry): string {
  return `recall id ${recallId(seq)}${artifact ? `, or read ${artifact}` : ""}`;
}

function sum(entries: readonly Entry[]): number {
  return entries.reduce((all, { message }) => all + messageTokens(withoutThinking(message)), 0);
}
