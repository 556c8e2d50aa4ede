// Asks a model to summarise a conversation's older messages.
import { ModelFault, type Preview, type Reply, Usage } from "../../proto/gen/qi/v1/types.ts";
import { NOTES_SHARE } from "../context/digest.ts";
import { splitForSummary, summarySystemText, writeSummaryRequest } from "../context/summary-prompt.ts";
import { addCost, addUsage, type Spending } from "../core/budgets.ts";
import { clip, tokensOf } from "../core/tokens.ts";
import { isTransientFault } from "../core/waiting.ts";
import { isFault } from "./conversation.ts";
import type { StepContext } from "./step-context.ts";

/** The share of the summarising model's window that one piece of the conversation may take. */
const PIECE_SHARE = 0.45;
const PIECE_TOKENS = { least: 400, most: 100_000 };
const SUMMARY_TOKENS = { least: 100, most: 1500 };
const MAX_SUMMARY_RETRIES = 2;

interface Summary extends Spending {
  /** It is empty if there is a fault. */
  text: string;
  fault?: ModelFault;
  shouldRetry: boolean;
}

/**
 * Summarises the messages before `end`. `room` is the tokens that the context has for messages, and `retries` is how
 * often the core has already retried this model call.
 */
export async function summarise(
  end: number,
  room: number,
  retries: number,
  context: StepContext,
  signal: AbortSignal,
): Promise<Summary> {
  const replies: Reply[] = [];
  const outcome = await summarisePieces(end, room, replies, context, signal);
  const fault = typeof outcome === "string" ? undefined : outcome;
  const shouldRetry = fault !== undefined && isForTheCore(fault, retries, context);
  if (!shouldRetry) context.summaries.clear();
  return {
    text: typeof outcome === "string" ? outcome : "",
    fault,
    shouldRetry,
    usage: replies.reduce((sum, reply) => addUsage(sum, reply.usage), Usage.create()),
    costUsd: replies.reduce<number | undefined>((sum, reply) => addCost(sum, reply.costUsd), 0),
  };
}

/**
 * Whether the core is to deal with the fault, so that the summary is tried again. Otherwise the compaction does without
 * one, and cuts messages. That must not happen for an outage that the Run has to wait out anyway.
 */
function isForTheCore(fault: ModelFault, retries: number, { settings }: StepContext): boolean {
  const isOutage = fault.kind === "busy" || fault.kind === "unreachable";
  if (fault.kind === "over_budget" || (isOutage && !settings.options?.summarizer)) return true;
  return isTransientFault(fault) && retries < MAX_SUMMARY_RETRIES;
}

/** Adds each reply to `replies`. If the model finds a piece too long, this starts again with smaller pieces. */
async function summarisePieces(
  end: number,
  room: number,
  replies: Reply[],
  context: StepContext,
  signal: AbortSignal,
): Promise<string | ModelFault> {
  const { transcript, gauge, ledger } = context.session;
  const model = await context.summaryModel(signal);
  const entries = transcript.entries.slice(0, end);
  const openRequest = ledger.unfinished.map(({ text }) => text).join("\n");
  const showPreview = ({ text }: Preview): void => context.showPreview({ kind: "summary", text });
  const window = (context.settings.options?.summarizer?.windowTokens || gauge.window) / Math.max(gauge.ratio, 1);
  let pieceTokens = clamp(window * PIECE_SHARE, PIECE_TOKENS);
  let pieces = splitForSummary(entries, pieceTokens);
  let summaries: string[] = [];
  for (let piece = pieces[0]; piece !== undefined; piece = pieces[summaries.length]) {
    const tokens = clamp((room * NOTES_SHARE) / 2 / pieces.length, SUMMARY_TOKENS);
    const text = writeSummaryRequest(openRequest, gauge.requested?.focus ?? "", pieceTokens);
    const request = { system: summarySystemText(tokens), text, material: piece };
    const answer =
      context.summaries.get(piece) ?? (await context.conversation.askSeparately(request, model, showPreview, signal));
    if (isFault(answer)) {
      if (answer.kind !== "overflow" || pieceTokens <= PIECE_TOKENS.least) return answer;
      const namedLimit = answer.windowTokens * PIECE_SHARE || pieceTokens;
      pieceTokens = clamp(Math.min(tokensOf(piece) / 2, pieceTokens / 2, namedLimit), PIECE_TOKENS);
      pieces = splitForSummary(entries, pieceTokens);
      summaries = [];
      continue;
    }
    replies.push(answer);
    if (!answer.text.trim()) return ModelFault.create({ message: "The model's summary was empty." });
    context.summaries.set(piece, answer);
    summaries.push(clip(answer.text.trim(), 2 * tokens));
  }
  return summaries.join("\n\n");
}

function clamp(value: number, { least, most }: { least: number; most: number }): number {
  return Math.min(Math.max(value, least), most);
}
