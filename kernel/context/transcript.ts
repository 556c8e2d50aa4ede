import type { EventBody } from "../../proto/domain/events.ts";
import { asKind, isScripted, isUserOperation } from "../../proto/domain/run-kinds.ts";
import { markThinkingStale, markThinkingUnusable } from "../../proto/domain/thinking.ts";
import type {
  ActionProposed,
  ContextCompacted,
  ContextCompactedStub,
  RunStarted,
} from "../../proto/gen/qi/v1/events.ts";
import type { Message, Opening } from "../../proto/gen/qi/v1/gateway.ts";
import type { FileVersion, Image, Result, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { AFTER_COMPACTION, fromRuntime } from "../core/notes-to-model.ts";
import { clip, messageTokens, tokensOf, toolTokens } from "../core/tokens.ts";

/** Small models make a call again instead of using its result. Telling them not to makes it worse, and this works. */
const REPEATED = "[That is the same result as before. If it is enough, now answer the user's question in plain words.]";
const GIST_TOKENS = 300;

/** A message, with what a compaction has to know of it. */
export interface Entry {
  message: Message;
  /** The seq of the event that has its text. */
  seq: number;
  tokens: number;
  /** It stands for the messages that compactions have dropped. */
  isDigest?: boolean;
  /** Once the message is pruned to a stub, this keeps a little of it for a later summary. */
  gist?: string;

  // The rest is set only for a call's result.
  call?: ToolCall;
  isRead?: boolean;
  /** The user wrote it, or it is a skill. It is never pruned. */
  isPinned?: boolean;
  files?: FileVersion[];
  artifact?: string;
}

/** The conversation, folded from events. A message that the model has answered changes only at a compaction. */
export class Transcript {
  /** A compaction replaces the list. */
  entries: Entry[] = [];
  /** The estimated size of the whole prompt. */
  tokens = 0;
  /** The part of that which the system text and the tools take. */
  openingTokens = 0;
  /** The prompt and all that goes with it, until the next Step sends them. */
  private pendingTexts: string[] = [];
  private pendingImages: Image[] = [];
  private pendingSeq = 0;
  /** The system text and tools, and those that the last Step had. */
  private opening: Opening | undefined;
  private openingOfLastStep: Opening | undefined;
  /** What the model has yet to be told of amendments and of best-of-N Runs, in this Run or the next. */
  private pendingNotes: string[] = [];
  /** The prompt of a live best-of-N, which the model hears of only afterwards. */
  private bestOfPrompt = "";
  private lastReply: Entry | undefined;
  /** By Action, the entry that is kept for its result, so that results come in the order of the calls. */
  private readonly awaitedResults = new Map<string, Entry>();
  /** By call, its result in this Step and in the one before. */
  private results = new Map<string, string>();
  private previousResults = new Map<string, string>();

  add(body: EventBody, seq: number): void {
    switch (body.$case) {
      case "contextCheckpointed":
        this.#setOpening(body.value);
        return;
      case "contextCompacted":
        this.#compact(body.value, seq);
        return;
      case "runStarted":
      case "runResumed":
        this.#beginRun(body.value, seq);
        return;
      case "runAmended":
        this.pendingNotes.push(body.value.briefing);
        return;
      case "runEnded": {
        if (!this.bestOfPrompt) return;
        const { status, message, text } = body.value;
        const request = `Other agents made attempts at this request of the user's:\n${this.bestOfPrompt}`;
        this.pendingNotes.push(fromRuntime(`${request}\n\nThat ended as ${status}. ${message}\n${text}`.trim()));
        return;
      }
      case "stepStarted":
        this.#beginStep(body.value.notes, seq);
        return;
      case "stepReminded": {
        const last = this.entries.at(-1);
        if (last?.message.role !== "user") this.#push({ role: "user", text: body.value.text }, seq);
        else this.#change(last, { text: `${last.message.text}\n\n${body.value.text}` });
        return;
      }
      case "stepCompleted":
        if (body.value.droppedThinking) {
          for (const entry of this.entries) entry.message = markThinkingUnusable(entry.message);
        }
        this.lastReply = this.#push({ role: "assistant", text: body.value.text, reasoning: body.value.reasoning }, seq);
        return;
      case "actionProposed":
        if (body.value.by === "model") this.#addCall(body.value, seq);
        return;
      case "actionDecided":
        this.#annotate(body.value.action, { isRead: body.value.prepared?.capability === "read" });
        return;
      case "actionAnswered":
        this.#annotate(body.value.action, { isPinned: body.value.text !== "" });
        return;
      case "actionSettled":
        if (body.value.result) this.#settle(body.value.action, body.value.result, seq);
        return;
      default:
        return;
    }
  }

  #setOpening(opening: Opening): void {
    const tokens = tokensOf(opening.system) + toolTokens(opening.tools);
    this.tokens += tokens - this.openingTokens;
    this.openingTokens = tokens;
    this.opening = opening;
  }

  #beginRun(settings: RunStarted, seq: number): void {
    const { recalled, prompt, attachments, briefing, images, continuation } = settings;
    const isWorkflow = asKind(settings, "workflow") !== undefined;
    this.bestOfPrompt = asKind(settings, "bestOf") ? prompt : "";
    // A workflow may begin with its checks, in which case the prompt is still pending at a later node.
    if (isWorkflow && continuation) {
      this.pendingTexts.push(briefing);
      return;
    }
    const isForModel = isWorkflow || !(isUserOperation(settings) || isScripted(settings));
    this.pendingTexts = isForModel ? [recalled, prompt, ...attachments, briefing] : [];
    this.pendingImages = images;
    this.pendingSeq = seq;
  }

  /** All that is pending goes in one message, because some chat templates refuse two from the user in a row. */
  #beginStep(notes: readonly string[], seq: number): void {
    const text = [...this.pendingNotes, ...notes, ...this.pendingTexts].filter(Boolean).join("\n\n");
    const textSeq = this.pendingTexts.length > 0 ? this.pendingSeq : seq;
    const { opening, openingOfLastStep } = this;
    const isSameOpening =
      opening === openingOfLastStep || JSON.stringify(opening) === JSON.stringify(openingOfLastStep);
    const earlierOpening = isSameOpening ? undefined : openingOfLastStep;
    if (text) this.#push({ role: "user", text, images: this.pendingImages, earlierOpening }, textSeq);
    this.openingOfLastStep = this.opening;
    this.pendingNotes = [];
    this.pendingTexts = [];
    this.pendingImages = [];
    this.previousResults = text ? new Map() : this.results;
    this.results = new Map();
  }

  #addCall({ action, callId, tool, arguments: args }: ActionProposed, seq: number): void {
    if (!this.lastReply) return;
    // Some providers refuse a history in which a tool has an odd name.
    const name = tool.replace(/[^\w-]/g, "_").slice(0, 64);
    const call = { id: callId, tool: name, arguments: makeReplayable(args) };
    this.#change(this.lastReply, { calls: [...this.lastReply.message.calls, call] });
    const entry = this.#push({ role: "tool", callId }, seq);
    entry.call = call;
    this.awaitedResults.set(action, entry);
  }

  #annotate(action: string, facts: Partial<Entry>): void {
    const entry = this.awaitedResults.get(action);
    if (entry) Object.assign(entry, facts);
  }

  #settle(action: string, result: Result, seq: number): void {
    const entry = this.awaitedResults.get(action);
    this.awaitedResults.delete(action);
    if (!entry?.call) return;
    const callKey = entry.call.tool + entry.call.arguments;
    const text = formatResult(action, result);
    const isRepeated = this.previousResults.get(callKey) === text;
    this.results.set(callKey, text);
    const hasFailed = result.outcome !== "completed" || undefined;
    this.#change(entry, { text: isRepeated ? `${text}\n\n${REPEATED}` : text, images: result.images, hasFailed });
    if (result.pinnedAs) entry.isPinned = true;
    const files = [...result.seen, ...result.touched];
    Object.assign(entry, { seq, files, artifact: result.artifact });
  }

  #compact(compaction: ContextCompacted, seq: number): void {
    const { stubs, dropped, digest, beforeTokens, afterTokens, noteToSelf, cause } = compaction;
    if (stubs.length + dropped === 0 && beforeTokens === afterTokens) return;
    const before = this.entries;
    for (const stub of stubs) {
      const entry = before[stub.index];
      if (!entry) throw new Error(`The compaction at event ${seq} names a message that is not there.`);
      entry.gist ??= clip(entry.message.text, GIST_TOKENS);
      entry.message = applyStub(entry.message, stub);
    }
    this.entries = [];
    this.tokens = this.openingTokens;
    this.results = new Map();
    if (dropped > 0) this.#push({ role: "user", text: digest }, seq).isDigest = true;
    // The provider's cache is lost anyway, so the prompt starts again from the present system text and tools.
    this.openingOfLastStep = this.opening;
    for (const { message, tokens: _, ...rest } of before.slice(dropped))
      Object.assign(this.#push({ ...markThinkingStale(message), earlierOpening: undefined }, seq), rest);
    if (!noteToSelf) return;
    this.#push({ role: "assistant", text: noteToSelf }, seq);
    // The user's compaction is a Run of its own, and the next Run's prompt follows the note.
    if (cause !== "user") this.#push({ role: "user", text: AFTER_COMPACTION }, seq);
  }

  #push(fields: Partial<Message> & Pick<Message, "role">, seq: number): Entry {
    const blank = { text: "", reasoning: undefined, calls: [], callId: "", images: [], earlierOpening: undefined };
    const message = { ...blank, ...fields };
    const entry = { message, seq, tokens: messageTokens(message) };
    this.entries.push(entry);
    this.tokens += entry.tokens;
    return entry;
  }

  #change(entry: Entry, fields: Partial<Message>): void {
    entry.message = { ...entry.message, ...fields };
    const tokens = messageTokens(entry.message);
    this.tokens += tokens - entry.tokens;
    entry.tokens = tokens;
  }
}

/** Returns the id by which the model names an event to the `recall` tool, which searches the log. */
export function recallId(seq: number): string {
  return `e${seq}`;
}

export function applyStub(message: Message, { text, bareCalls }: ContextCompactedStub): Message {
  const calls = bareCalls ? message.calls.map((call) => ({ ...call, arguments: "{}" })) : message.calls;
  const reasoning = message.reasoning && { ...message.reasoning, text: "" };
  return markThinkingUnusable({ ...message, text, reasoning, calls, images: [] });
}

function formatResult(action: string, { outcome, code, output }: Result): string {
  if (outcome === "completed") return output || "(no output)";
  const heading = outcome === "indeterminate" ? `${action}: outcome unknown` : `${outcome}: ${code}`;
  return `[${heading}]\n${output}`;
}

/** Providers parse past arguments too, and refuse every later request over one that is malformed. */
function makeReplayable(text: string): string {
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value !== "object" || value === null || Array.isArray(value)) return "{}";
    if (!/\\ud[89a-f]/i.test(text)) return text;
    // Stringifying leaves only the lone surrogates escaped.
    return JSON.stringify(value).replace(/\\\\|\\ud[89a-f]../g, (match) => (match.length > 2 ? "\ufffd" : match));
  } catch {
    return "{}";
  }
}
