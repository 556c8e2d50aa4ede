// Full-text search over one Session's log, including the parts that compactions have dropped from the context.
import { join } from "node:path";
import type { Event } from "../../proto/gen/qi/v1/events.ts";
import { recallId, type Transcript } from "../context/transcript.ts";
import { escapeHeadings, RESUME_PROMPT } from "../core/notes-to-model.ts";
import { clip } from "../core/tokens.ts";
import type { EventLog } from "../store/log.ts";
import { stemOf, wordsOf } from "./terms.ts";
import { TextIndex } from "./text-index.ts";

/** Calls to these tools only repeat what is in the log, and would match their own queries. */
const UNINDEXED_TOOLS = ["recall", "inspect", "remember", "compact", "todo"];
const EXCERPT_CHARS = 600;
const CANDIDATES = 40;
/** How far before a result its call can be. */
const MAX_CALL_DISTANCE = 400;
const LABEL_TOKENS = 30;
/** For the excerpts that go with a new prompt: how many, the least score, and the least share of the best score. */
const WITH_PROMPT = { count: 3, score: 1, share: 0.5 };

/** What a search needs of a Session. */
interface SearchedSession {
  directory: string;
  log: EventLog;
  transcript: Transcript;
  history: { isInConversation(seq: number): boolean };
}

export interface Passage {
  seq: number;
  /** The model reads this label, so "you" is the model. */
  source: "user" | "you" | "your call" | "result" | "your notes";
  text: string;
}

export function passageOf({ seq, body }: Event): Passage | undefined {
  const from = (source: Passage["source"], text: string): Passage | undefined =>
    text ? { seq, source, text } : undefined;
  switch (body?.$case) {
    case "runStarted":
    case "runResumed":
      return body.value.prompt === RESUME_PROMPT
        ? undefined
        : from("user", [body.value.prompt, ...body.value.attachments].join("\n\n"));
    case "runSteered":
    case "actionAnswered":
      return from("user", body.value.text);
    case "stepCompleted":
      return from("you", body.value.text);
    case "actionProposed":
      return from("your call", `${body.value.tool} ${body.value.arguments}`);
    case "actionSettled":
      return from("result", body.value.result?.output ?? "");
    case "contextCompacted":
      return from("your notes", `${body.value.summary}\n\n${body.value.noteToSelf}`.trim());
    default:
      return undefined;
  }
}

function extractText(event: Event): { text: string } | undefined {
  const passage =
    event.body && "tool" in event.body.value && UNINDEXED_TOOLS.includes(event.body.value.tool)
      ? undefined
      : passageOf(event);
  // In JSON, a line break would join the next word.
  return passage?.source === "your call" ? { text: passage.text.replace(/\\[nrt]/g, " ") } : passage;
}

/** Returns the best matches first. */
export async function search(
  session: SearchedSession,
  query: string,
  limit = CANDIDATES,
): Promise<(Passage & { score: number })[]> {
  const { directory, log } = session;
  const hits = await TextIndex.using(join(directory, "recall.db"), log, extractText, (index) =>
    index.search(query, limit),
  );
  return hits.flatMap(({ seq, score }) => {
    const event = session.history.isInConversation(seq) ? log.at(seq) : undefined;
    const passage = event && passageOf(event);
    return passage ? { ...passage, score } : [];
  });
}

/** Quotes each passage word for word, under its id. One that says the same as a better one is left out. */
export function quotePassages(
  session: SearchedSession,
  passages: readonly Passage[],
  query: string,
  count: number,
): string[] {
  const found = new Map<string, string>();
  for (const passage of passages) {
    const text = findBestPart(passage.text, wordsOf(query));
    if (found.size < count && !found.has(text))
      found.set(text, `${headingOf(session, passage, text)}\n${escapeHeadings(text)}`);
  }
  return [...found.values()];
}

export function headingOf({ log }: SearchedSession, { seq, source, text }: Passage, shown: string): string {
  const part = shown.length < text.length ? `, ${shown.length} of ${text.length} characters` : "";
  const own = log.at(seq)?.body;
  for (let at = seq - 1; own?.$case === "actionSettled" && at > Math.max(seq - MAX_CALL_DISTANCE, 0); at -= 1) {
    const { body } = log.at(at) ?? {};
    if (body?.$case !== "actionProposed" || body.value.action !== own.value.action) continue;
    const call = clip(`${body.value.tool} ${body.value.arguments}`, LABEL_TOKENS).replaceAll("\n", "");
    return `[${recallId(seq)}: result of ${call}${part}]`;
  }
  return `[${recallId(seq)}: ${source}${part}]`;
}

/** Finds what a new prompt is about, among the results and replies that compactions took away. */
export async function recallForPrompt(session: SearchedSession, prompt: string): Promise<string[]> {
  const { entries } = session.transcript;
  const firstSeq = entries[0]?.isDigest ? (entries[1]?.seq ?? Infinity) : 0;
  const stubs = new Set(entries.flatMap(({ gist, seq }) => (gist === undefined ? [] : seq)));
  if (!firstSeq && stubs.size === 0) return [];
  const digest = entries[0]?.isDigest ? entries[0].message.text : "";
  const gone = (await search(session, prompt)).filter(
    ({ seq, text }) => (seq < firstSeq || stubs.has(seq)) && !digest.includes(text),
  );
  const least = Math.max(WITH_PROMPT.score, (gone[0]?.score ?? 0) * WITH_PROMPT.share);
  return quotePassages(
    session,
    gone.filter(({ score }) => score >= least),
    prompt,
    WITH_PROMPT.count,
  );
}

/** Returns the part of the text that has the most of the words. A word counts for more the rarer it is in the text. */
export function findBestPart(text: string, words: readonly string[], chars: number = EXCERPT_CHARS): string {
  if (text.length <= chars) return text;
  const places = words.map((word) => Array.from(text.matchAll(new RegExp(stemOf(word), "giu")), ({ index }) => index));
  const worth = (start: number): number =>
    places.reduce(
      (sum, all) => sum + (all.some((at) => at >= start && at < start + chars / 2) ? 1 + 1 / all.length : 0),
      0,
    );
  const [best = 0] = places
    .flatMap((all) => all.slice(0, 10))
    .map((start) => [start, worth(start)] as const)
    .reduce((a, b) => (b[1] > a[1] ? b : a), [0, 0]);
  const earliest = Math.max(Math.min(best - chars / 4, text.length - chars), 0);
  const line = text.indexOf("\n", earliest - 1) + 1;
  const start = earliest > 0 && line > 0 && line <= best ? line : earliest;
  return text.slice(start, start + chars).toWellFormed();
}
