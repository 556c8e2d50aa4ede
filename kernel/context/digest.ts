// The message that stands for all that compactions have dropped. Only its notes are a model's words.
import type { Task } from "../../proto/gen/qi/v1/executor.ts";
import type { FileChange, Memory } from "../../proto/gen/qi/v1/types.ts";
import { fromRuntime, quoted } from "../core/notes.ts";
import type { Chapter, Instruction, Ledger } from "./ledger.ts";
import { briefing, memoryNotes } from "./prompt.ts";
import { checklist } from "./todos.ts";
import { clip, tokensOf } from "./tokens.ts";
import { recallId } from "./transcript.ts";

/** Shares of the room. */
const INSTRUCTIONS_SHARE = 0.4;
const ATTACHMENTS_SHARE = 0.15;
export const NOTES_SHARE = 0.15;
const KEPT_SHARE = 0.25;
const FACTS_SHARE = 0.06;
/** An earlier request is never cut below this. */
const MIN_INSTRUCTION_TOKENS = 100;
/** How many times as long the first and the unfinished ones may stay. */
const FAVOUR = 4;
const TITLE_TOKENS = 24;

const OPENING: string = fromRuntime(
  "Earlier messages were compacted into this one. Nothing is lost: recall finds any of it, by query or by id.\n" +
    "First come the user's own messages, word for word except where a cut is marked. Every rule in them still holds. Never redo a finished request. Everything after this message happened later.",
);

export interface Subject {
  ledger: Ledger;
  /** The summary of what is dropped now, if anything is. */
  summary: string;
  /** Changes that no event has yet. */
  changes: readonly FileChange[];
  tasks: readonly Task[];
  /** The seq of the first message that stays. */
  keptSeq: number;
  room: number;
}

export function digestOf({ ledger, summary, changes, tasks, keptSeq, room }: Subject): string {
  const { run, evidence, todos, memories } = ledger;
  const changed = new Map([...ledger.changes, ...changes.map(({ path, kind }) => [path, kind] as const)]);
  const files = [...changed].map(([path, kind]) => (kind === "modified" ? path : `${path} (${kind})`));
  const checks = [...evidence.values()].map(({ command, passed, outdated, putBack }) => {
    const verdict = passed ? "passed" : putBack.length > 0 ? "failed with its own files put back" : "failed";
    return `\`${command}\` ${verdict}${outdated ? ", before later changes" : ""}`;
  });
  const facts = [
    `Checks that Qi ran: ${checks.join("; ") || "none yet, so nothing is verified"}.`,
    files.length > 0 && `Files changed in this Session: ${clip(files.join(", "), room * FACTS_SHARE)}`,
    ...tasks.flatMap(({ id, state, command }) =>
      state === "running" ? `Task ${id} is running: ${clip(command, TITLE_TOKENS)}` : [],
    ),
    todos.length > 0 &&
      `Your todos${ledger.todosRun === run?.run ? "" : ", from an earlier request"}:\n${checklist(todos, room * FACTS_SHARE)}`,
    memoryNotes(remembered([...memories.values()], 2 * room * FACTS_SHARE)),
  ];
  return [
    OPENING,
    ...instructions(ledger, keptSeq, room),
    `Your own notes on the work, oldest first:\n<notes>\n${quoted(notes(ledger.chapters, summary, room * NOTES_SHARE))}\n</notes>`,
    ...kept(ledger, keptSeq, room * KEPT_SHARE),
    fromRuntime(facts.filter(Boolean).join("\n")),
    run?.course ? run.briefing : run?.options && briefing(run.options, undefined, run.checks),
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** Past their share, the longest of the earlier ones are cut, and then left out. The first, and unfinished ones, go last. */
function instructions(ledger: Ledger, keptSeq: number, room: number): string[] {
  const { instructions: all, finished, run } = ledger;
  const [budget, unfinished] = [room * INSTRUCTIONS_SHARE, new Set(ledger.unfinished)];
  const isOpen = (each: Instruction): boolean => each.run === run?.run && !finished.has(each.run);
  const weight = (each: Instruction): number => (each === all[0] || unfinished.has(each) ? FAVOUR : 1);
  const show = (each: Instruction, cap: number): string => {
    const { seq, text, about, attachments = [] } = each;
    const status = isOpen(each)
      ? "open"
      : finished.has(each.run)
        ? "finished"
        : "interrupted; a later one may carry it on";
    const gap = `[cut; recall id ${recallId(seq)}]`;
    const shares = unfinished.has(each)
      ? (room * ATTACHMENTS_SHARE) / attachments.length / (isOpen(each) ? 1 : unfinished.size)
      : 0;
    const whole = [
      clip(text, isOpen(each) ? Infinity : cap * weight(each), gap),
      ...attachments.map((attached) => quoted(clip(attached, Math.max(shares, 2 * TITLE_TOKENS), gap))),
    ];
    const lines = seq > keptSeq ? [clip(text, TITLE_TOKENS), "(It follows below.)"] : whole;
    const lead = about ? [`(${quoted(clip(about, MIN_INSTRUCTION_TOKENS))})`] : [];
    return [`<request id="${recallId(seq)}" status="${status}">`, ...lead, ...lines, "</request>"].join("\n");
  };
  const earlier = all.filter((each) => !isOpen(each));
  const size = (cap: number): number => earlier.reduce((sum, each) => sum + tokensOf(show(each, cap)), 0);
  let cap = budget;
  while (size(cap) > budget && cap > MIN_INSTRUCTION_TOKENS) cap = Math.max(cap * 0.8, MIN_INSTRUCTION_TOKENS);
  const left = new Set<Instruction>();
  let over = size(cap) - budget;
  for (const each of earlier.toSorted((a, b) => weight(a) - weight(b) || b.text.length - a.text.length)) {
    if (over <= 0) break;
    over -= tokensOf(show(each, cap));
    left.add(each);
  }
  const gap = left.size > 0 ? [`[${left.size} longer messages of the user's are left out; recall finds them]`] : [];
  return [...gap, ...all.filter((each) => !left.has(each)).map((each) => show(each, cap))];
}

/** Word for word: the latest that fit. The rest are named, to be loaded again. */
function kept(ledger: Ledger, keptSeq: number, budget: number): string[] {
  let size = 0;
  const dropped = [...ledger.kept].filter(([, { seq }]) => seq < keptSeq);
  const texts = dropped.reverse().map(([name, { seq, text }]) => {
    if (size + tokensOf(text) > budget)
      return `[You loaded ${quoted(name)}, which is left out: recall id ${recallId(seq)}]`;
    size += tokensOf(text);
    return `You loaded ${quoted(name)}, which still holds:\n<notes>\n${quoted(text)}\n</notes>`;
  });
  return texts.reverse();
}

/** The pinned ones, and then the latest that fit. */
function remembered(all: readonly Memory[], budget: number): Memory[] {
  let size = 0;
  const ranked = all
    .filter(({ status }) => status === "accepted")
    .reverse()
    .sort((a, b) => Number(b.pinned) - Number(a.pinned));
  return ranked.filter((memory) => {
    size += tokensOf(memory.text) + (memory.quote ? TITLE_TOKENS : 0);
    return size <= budget;
  });
}

/** Old chapters keep only their decisions, and are then left out, but the first. No word of one ever changes. */
function notes(chapters: readonly Chapter[], latest: string, budget: number): string {
  const texts = [...chapters.map(({ text }) => text), ...(latest ? [latest] : [])];
  let size = texts.reduce((sum, text) => sum + tokensOf(text), 0);
  for (const [index, { seq, text }] of chapters.entries()) {
    const end = text.search(/^\W*Progress\b/im);
    if (size <= budget || end <= 0) continue;
    texts[index] = `${text.slice(0, end).trim()}\n[more: recall id ${recallId(seq)}]`;
    size -= tokensOf(text) - tokensOf(texts[index]);
  }
  const left = Math.min(leftOut(texts, budget), Math.max(texts.length - 2, 0));
  const gap = `[${left} more sets of notes are left out here; recall finds them]`;
  return (left > 0 ? texts.toSpliced(1, left, gap) : texts).join("\n\n");
}

/** How many after the first have to go, for the rest to be within the budget. */
function leftOut(texts: readonly string[], budget: number): number {
  let [size, left] = [texts.reduce((sum, text) => sum + tokensOf(text), 0), 0];
  while (size > budget && left < texts.length - 1) size -= tokensOf(texts[++left] ?? "");
  return left;
}
