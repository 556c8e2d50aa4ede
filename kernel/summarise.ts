// Has a model write the notes that stand for a conversation's first messages.
import type { ContextCompacted } from "../proto/gen/qi/v1/events.ts";
import { ModelFault, type Preview, type Reply, Usage } from "../proto/gen/qi/v1/types.ts";
import { required } from "../proto/runtime/errors.ts";
import { NOTES_SHARE } from "./context/digest.ts";
import { piecesOf, summarySystem } from "./context/summary.ts";
import { clip, tokensOf } from "./context/tokens.ts";
import { addCost, addUsage } from "./core/apply.ts";
import type { Generating } from "./core/commands.ts";
import type { Workplace } from "./workplace.ts";

/** Of the writer's window, for one piece of what it summarises. */
const PIECE_SHARE = 0.45;
const PIECE_TOKENS = { least: 400, most: 100_000 };
const SUMMARY_TOKENS = { least: 100, most: 1500 };
const MAX_SUMMARY_RETRIES = 2;

interface Summary extends Pick<ContextCompacted, "usage" | "costUsd"> {
  text: string;
  fault?: ModelFault;
  /** The fault is one to try again after. */
  again: boolean;
}

/** In pieces that fit the writer's window, and smaller ones if it says that they do not. */
export async function summarise(
  end: number,
  room: number,
  command: Generating,
  at: Workplace,
  signal: AbortSignal,
): Promise<Summary> {
  const { transcript, gauge, ledger } = at.session;
  const { summarizer, backups } = required(at.settings.options, "options");
  const own = await at.generating(command.switches, signal);
  const { handle } = await at.supplied(signal);
  const generate = summarizer
    ? { ...own, ...summarizer, handle: `${handle}/${backups.length + 1}` }
    : { ...own, effort: "" };
  const material = {
    entries: transcript.entries.slice(0, end),
    request: ledger.unfinished.map(({ text }) => text).join("\n"),
    focus: gauge.requested?.focus ?? "",
  };
  const preview = ({ text }: Preview): void => at.preview({ kind: "summary", text });
  const paid: Reply[] = [];
  const result = (text: string, fault?: ModelFault): Summary => {
    const again = fault?.kind === "transient" && command.retries < MAX_SUMMARY_RETRIES;
    if (!again) at.summaries.clear();
    const usage = paid.reduce((sum, reply) => addUsage(sum, reply.usage), Usage.create());
    return {
      text,
      fault,
      again,
      usage,
      costUsd: paid.reduce<number | undefined>((sum, reply) => addCost(sum, reply.costUsd), 0),
    };
  };
  const window = (summarizer?.windowTokens || gauge.window) / Math.max(gauge.ratio, 1);
  let size = Math.min(Math.max(window * PIECE_SHARE, PIECE_TOKENS.least), PIECE_TOKENS.most);
  for (let [pieces, texts] = [piecesOf(material, size), [] as string[]]; ; ) {
    const piece = pieces[texts.length];
    if (piece === undefined) return result(texts.join("\n\n"));
    const tokens = Math.min(
      Math.max((room * NOTES_SHARE) / 2 / pieces.length, SUMMARY_TOKENS.least),
      SUMMARY_TOKENS.most,
    );
    const answer =
      at.summaries.get(piece) ?? (await at.conversation.aside(summarySystem(tokens), piece, generate, preview, signal));
    if (!("kind" in answer)) {
      paid.push(answer);
      if (!answer.text.trim()) return result("", ModelFault.create({ message: "The model's summary was empty." }));
      at.summaries.set(piece, answer);
      texts.push(clip(answer.text.trim(), 2 * tokens));
    } else if (answer.kind === "overflow" && size > PIECE_TOKENS.least) {
      size = Math.max(
        Math.min(tokensOf(piece) / 2, size / 2, answer.windowTokens * PIECE_SHARE || size),
        PIECE_TOKENS.least,
      );
      [pieces, texts] = [piecesOf(material, size), []];
    } else return result("", answer);
  }
}
