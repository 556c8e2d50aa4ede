// The digest is the one message that stands for all that compactions have dropped. Only its notes are a model's words.
// The rest comes from the ledger, so no number of compactions can wear it down.
import { asKind } from "../../proto/domain/run-kinds.ts";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Task } from "../../proto/gen/qi/v1/executor.ts";
import type { FileChange, Memory } from "../../proto/gen/qi/v1/types.ts";
import { writeBriefing } from "../core/briefing.ts";
import { escapeTags, fromRuntime } from "../core/notes-to-model.ts";
import { clip, tokensOf } from "../core/tokens.ts";
import { listInstructions, TITLE_TOKENS } from "./digest-instructions.ts";
import type { Ledger, LoggedText } from "./ledger.ts";
import { listMemoriesForModel } from "./prompt.ts";
import { formatTodos } from "./todos.ts";
import { recallId } from "./transcript.ts";

// These are shares of the room: the tokens that the context has for messages.
export const NOTES_SHARE = 0.15;
const PINNED_SHARE = 0.25;
const FACTS_SHARE = 0.06;

const OPENING: string = fromRuntime(
  "Earlier messages were compacted into this one. Nothing is lost: recall finds any of it, by query or by id.\n" +
    "First come the user's own messages, word for word except where a cut is marked. Every rule in them still holds. Never redo a finished request. Everything after this message happened later.",
);

export interface DigestSource {
  ledger: Ledger;
  /** The summary of the messages that are dropped now, if any are. */
  summary: string;
  /** The changes to files that no event has yet. */
  changes: readonly FileChange[];
  /** The Session's background commands. */
  tasks: readonly Task[];
  /** The seq of the first message that stays. */
  firstKeptSeq: number;
  room: number;
}

export function writeDigest(source: DigestSource): string {
  const { ledger, summary, firstKeptSeq, room } = source;
  const notes = joinSummaries(ledger.summaries, summary, room * NOTES_SHARE);
  const parts = [
    OPENING,
    ...listInstructions(ledger, firstKeptSeq, room),
    `Your own notes on the work, oldest first:\n<notes>\n${escapeTags(notes)}\n</notes>`,
    ...listPinnedResults(ledger, firstKeptSeq, room * PINNED_SHARE),
    fromRuntime(listFacts(source).join("\n")),
    ledger.run && repeatBriefing(ledger.run),
  ];
  return parts.filter(Boolean).join("\n\n");
}

/** A workflow's briefing says which part the model is to do now. Any other is written anew, as for a first prompt. */
function repeatBriefing(run: RunStarted): string {
  if (asKind(run, "workflow")) return run.briefing;
  return run.options ? writeBriefing(run.options, undefined, run.checks) : "";
}

function listFacts({ ledger, changes, tasks, room }: DigestSource): string[] {
  const { run, evidence, todos, memories } = ledger;
  const tokensEach = room * FACTS_SHARE;
  const checks = [...evidence.values()].map(({ command, passed, outdated, putBack }) => {
    const failure = putBack.length > 0 ? "failed with its own files put back" : "failed";
    return `\`${command}\` ${passed ? "passed" : failure}${outdated ? ", before later changes" : ""}`;
  });
  const facts = [`Checks that Qi ran: ${checks.join("; ") || "none yet, so nothing is verified"}.`];
  const changed = new Map([...ledger.changes, ...changes.map(({ path, kind }) => [path, kind] as const)]);
  const files = [...changed].map(([path, kind]) => (kind === "modified" ? path : `${path} (${kind})`));
  if (files.length > 0) facts.push(`Files changed in this Session: ${clip(files.join(", "), tokensEach)}`);
  for (const { id, state, command } of tasks)
    if (state === "running") facts.push(`Task ${id} is running: ${clip(command, TITLE_TOKENS)}`);
  const origin = ledger.todosRun === run?.run ? "" : ", from an earlier request";
  if (todos.length > 0) facts.push(`Your todos${origin}:\n${formatTodos(todos, tokensEach)}`);
  facts.push(listMemoriesForModel(fitMemories([...memories.values()], 2 * tokensEach)));
  return facts.filter(Boolean);
}

/** The latest that fit are given word for word. The rest are named, so that the model can load them again. */
function listPinnedResults(ledger: Ledger, firstKeptSeq: number, budget: number): string[] {
  const dropped = [...ledger.pinnedResults].filter(([, { seq }]) => seq < firstKeptSeq);
  const texts: string[] = [];
  let size = 0;
  for (const [name, { seq, text }] of dropped.reverse()) {
    if (size + tokensOf(text) > budget) {
      texts.unshift(`[You loaded ${escapeTags(name)}, which is left out: recall id ${recallId(seq)}]`);
    } else {
      size += tokensOf(text);
      texts.unshift(`You loaded ${escapeTags(name)}, which still holds:\n<notes>\n${escapeTags(text)}\n</notes>`);
    }
  }
  return texts;
}

/** The pinned memories come first, and then the latest that fit. */
function fitMemories(all: readonly Memory[], budget: number): Memory[] {
  const latestFirst = all.filter(({ status }) => status === "accepted").reverse();
  const ranked = latestFirst.sort((a, b) => Number(b.pinned) - Number(a.pinned));
  let size = 0;
  return ranked.filter((memory) => {
    size += tokensOf(memory.text) + (memory.quote ? TITLE_TOKENS : 0);
    return size <= budget;
  });
}

/**
 * Over the budget, older summaries first lose their part on progress and keep their decisions. Then all but the first
 * and the last may be left out. No summary is ever reworded.
 */
function joinSummaries(earlier: readonly LoggedText[], latest: string, budget: number): string {
  const texts = earlier.map(({ text }) => text).concat(latest || []);
  let size = texts.reduce((sum, text) => sum + tokensOf(text), 0);
  for (const [index, { seq, text }] of earlier.entries()) {
    const progressStart = text.search(/^\W*Progress\b/im);
    if (size <= budget || progressStart <= 0) continue;
    texts[index] = `${text.slice(0, progressStart).trim()}\n[more: recall id ${recallId(seq)}]`;
    size -= tokensOf(text) - tokensOf(texts[index]);
  }
  let leftOut = 0;
  for (const text of texts.slice(1, -1)) {
    if (size <= budget) break;
    size -= tokensOf(text);
    leftOut += 1;
  }
  const gap = `[${leftOut} more sets of notes are left out here; recall finds them]`;
  return (leftOut > 0 ? texts.toSpliced(1, leftOut, gap) : texts).join("\n\n");
}
