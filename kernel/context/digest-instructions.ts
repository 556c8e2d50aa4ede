// The user's own messages, as a digest repeats them: word for word, as far as there is room.
import { escapeTags } from "../core/notes-to-model.ts";
import { clip, tokensOf } from "../core/tokens.ts";
import type { Instruction, Ledger } from "./ledger.ts";
import { recallId } from "./transcript.ts";

// These are shares of the room: the tokens that the context has for messages.
const INSTRUCTIONS_SHARE = 0.4;
const ATTACHMENTS_SHARE = 0.15;
/** An earlier message is never cut below this. */
const MIN_INSTRUCTION_TOKENS = 100;
/** The first message, and messages whose work is unfinished, may keep this many times more tokens than the others. */
const FAVOURED_WEIGHT = 4;
export const TITLE_TOKENS = 24;

/**
 * The messages of the open Run stay whole. If the earlier ones are over their share, the longest are cut, and then left
 * out. The favoured ones go last.
 */
export function listInstructions(ledger: Ledger, firstKeptSeq: number, room: number): string[] {
  const all = ledger.instructions;
  const budget = room * INSTRUCTIONS_SHARE;
  const unfinished = new Set(ledger.unfinished);
  const weightOf = (each: Instruction): number => (each === all[0] || unfinished.has(each) ? FAVOURED_WEIGHT : 1);
  const format = (each: Instruction, cap: number): string => {
    const status = statusOf(each, ledger);
    const isOpen = status === "open";
    const attachmentRoom = unfinished.has(each) ? (room * ATTACHMENTS_SHARE) / (isOpen ? 1 : unfinished.size) : 0;
    const isStillInConversation = each.seq > firstKeptSeq;
    const lines = isStillInConversation
      ? [clip(each.text, TITLE_TOKENS), "(It follows below.)"]
      : quoteInstruction(each, isOpen ? Infinity : cap * weightOf(each), attachmentRoom);
    if (each.about) lines.unshift(`(${escapeTags(clip(each.about, MIN_INSTRUCTION_TOKENS))})`);
    return [`<request id="${recallId(each.seq)}" status="${status}">`, ...lines, "</request>"].join("\n");
  };

  const earlier = all.filter((each) => statusOf(each, ledger) !== "open");
  const sizeWithCap = (cap: number): number => earlier.reduce((sum, each) => sum + tokensOf(format(each, cap)), 0);
  let cap = budget;
  while (sizeWithCap(cap) > budget && cap > MIN_INSTRUCTION_TOKENS) cap = Math.max(cap * 0.8, MIN_INSTRUCTION_TOKENS);

  const leftOut = new Set<Instruction>();
  let excess = sizeWithCap(cap) - budget;
  for (const each of earlier.toSorted((a, b) => weightOf(a) - weightOf(b) || b.text.length - a.text.length)) {
    if (excess <= 0) break;
    excess -= tokensOf(format(each, cap));
    leftOut.add(each);
  }
  const texts = all.filter((each) => !leftOut.has(each)).map((each) => format(each, cap));
  if (leftOut.size > 0)
    texts.unshift(`[${leftOut.size} longer messages of the user's are left out; recall finds them]`);
  return texts;
}

function statusOf({ run }: Instruction, ledger: Ledger): string {
  if (ledger.finished.has(run)) return "finished";
  return run === ledger.run?.run ? "open" : "interrupted; a later one may carry it on";
}

function quoteInstruction(
  { seq, text, attachments = [] }: Instruction,
  textTokens: number,
  attachmentRoom: number,
): string[] {
  const gap = `[cut; recall id ${recallId(seq)}]`;
  const tokensEach = Math.max(attachmentRoom / attachments.length, 2 * TITLE_TOKENS);
  return [clip(text, textTokens, gap), ...attachments.map((attached) => escapeTags(clip(attached, tokensEach, gap)))];
}
