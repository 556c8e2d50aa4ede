// Some models, such as Claude, lose all their thinking at a compaction. Before one, such a model gets the results of its
// latest calls while it still has its thinking, and writes a note from which it can go on.
import type { Preview } from "../../proto/gen/qi/v1/types.ts";
import type { Transcript } from "../context/transcript.ts";
import type { Spending } from "../core/budgets.ts";
import { BEFORE_COMPACTION } from "../core/notes-to-model.ts";
import { clip } from "../core/tokens.ts";
import { isFault } from "./conversation.ts";
import type { StepContext } from "./step-context.ts";

const MAX_NOTE_TOKENS = 1000;
/** The note may take this share of the room: the tokens that the context has for messages. */
const NOTE_SHARE = 0.05;

export interface NoteToSelf extends Spending {
  text: string;
}

export const NO_NOTE: NoteToSelf = { text: "", usage: undefined, costUsd: 0 };

/** The text is empty if the model needs no note, or if the request does not fit or fails. The Run goes on without it. */
export async function askForNoteToSelf(room: number, context: StepContext, signal: AbortSignal): Promise<NoteToSelf> {
  const { transcript, gauge } = context.session;
  const fits = !gauge.refusal && gauge.correct(transcript.tokens) <= gauge.promptLimit;
  if (!fits || !hasUnansweredResults(transcript) || !hasThinkingToLose(transcript)) return NO_NOTE;

  const model = await context.currentModel(signal);
  const showPreview = ({ text }: Preview): void => context.showPreview({ kind: "summary", text });
  // Forbidding tools would empty the provider's cache. So the model is only told to call none, and no call is run.
  const answer = await context.conversation.askAside(BEFORE_COMPACTION, model, showPreview, signal);
  if (isFault(answer)) return NO_NOTE;
  const text = clip(answer.text.trim(), Math.min(MAX_NOTE_TOKENS, room * NOTE_SHARE));
  return { text, usage: answer.usage, costUsd: answer.costUsd };
}

function hasUnansweredResults({ entries }: Transcript): boolean {
  const lastReply = entries.findLast(({ message }) => message.role === "assistant");
  return lastReply !== undefined && lastReply.message.calls.length > 0;
}

function hasThinkingToLose({ entries }: Transcript): boolean {
  return entries.some(({ message: { reasoning } }) => reasoning?.needsSameHistory && !reasoning.stale);
}
