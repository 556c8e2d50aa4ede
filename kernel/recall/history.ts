// Finds what was said and seen in one Session, however long ago it left the context.
import { join } from "node:path";
import type { Event } from "../../proto/gen/qi/v1/events.ts";
import { RESUME_PROMPT } from "../context/prompt.ts";
import { clip } from "../context/tokens.ts";
import { recallId } from "../context/transcript.ts";
import { unheaded } from "../core/notes.ts";
import type { Session } from "../session.ts";
import { Index } from "./index.ts";
import { stemOf, wordsOf } from "./terms.ts";

/** These only repeat what is in the log, and would match their own queries. */
const ECHOES = ["recall", "inspect", "remember", "compact", "todo"];
const EXCERPT_CHARS = 600;
const CANDIDATES = 40;
/** How far before a result its call can be. */
const MAX_CALL_DISTANCE = 400;
const LABEL_TOKENS = 30;
/** For what comes unasked: how many, how good a match, and how good beside the best. */
const UNASKED = { count: 3, score: 1, share: 0.5 };

export interface Passage {
  seq: number;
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
      return from("your notes", body.value.summary);
    default:
      return undefined;
  }
}

function indexed(event: Event): { text: string } | undefined {
  const passage =
    event.body && "tool" in event.body.value && ECHOES.includes(event.body.value.tool) ? undefined : passageOf(event);
  // In JSON, a line break would join the next word.
  return passage?.source === "your call" ? { text: passage.text.replace(/\\[nrt]/g, " ") } : passage;
}

/** The best first. */
export async function search(
  session: Session,
  query: string,
  limit = CANDIDATES,
): Promise<(Passage & { score: number })[]> {
  const { directory, log } = session;
  const hits = await Index.using(join(directory, "recall.db"), log, indexed, (index) => index.search(query, limit));
  return hits.flatMap(({ seq, score }) => {
    const event = session.history.isInConversation(seq) ? log.at(seq) : undefined;
    const passage = event && passageOf(event);
    return passage ? { ...passage, score } : [];
  });
}

/** Verbatim, each under its id. One that says what a better one does is left out. */
export function excerpts(session: Session, passages: readonly Passage[], query: string, count: number): string[] {
  const found = new Map<string, string>();
  for (const passage of passages) {
    const text = excerpt(passage.text, wordsOf(query));
    if (found.size < count && !found.has(text))
      found.set(text, `${heading(session, passage, text)}\n${unheaded(text)}`);
  }
  return [...found.values()];
}

export function heading({ log }: Session, { seq, source, text }: Passage, shown: string): string {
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

/** What a new request is about, among the results and replies that compactions took away. */
export async function recalledFor(session: Session, prompt: string): Promise<string[]> {
  const { entries } = session.transcript;
  const firstSeq = entries[0]?.digest ? (entries[1]?.seq ?? Infinity) : 0;
  const stubs = new Set(entries.flatMap(({ gist, seq }) => (gist === undefined ? [] : seq)));
  if (!firstSeq && stubs.size === 0) return [];
  const digest = entries[0]?.digest ? entries[0].message.text : "";
  const gone = (await search(session, prompt)).filter(
    ({ seq, text }) => (seq < firstSeq || stubs.has(seq)) && !digest.includes(text),
  );
  const least = Math.max(UNASKED.score, (gone[0]?.score ?? 0) * UNASKED.share);
  return excerpts(
    session,
    gone.filter(({ score }) => score >= least),
    prompt,
    UNASKED.count,
  );
}

/** The stretch with the most of the words, a word counting for more the rarer it is there. */
function excerpt(text: string, words: readonly string[]): string {
  if (text.length <= EXCERPT_CHARS) return text;
  const places = words.map((word) => Array.from(text.matchAll(new RegExp(stemOf(word), "giu")), ({ index }) => index));
  const worth = (start: number): number =>
    places.reduce(
      (sum, all) => sum + (all.some((at) => at >= start && at < start + EXCERPT_CHARS / 2) ? 1 + 1 / all.length : 0),
      0,
    );
  const [best = 0] = places
    .flatMap((all) => all.slice(0, 10))
    .map((start) => [start, worth(start)] as const)
    .reduce((a, b) => (b[1] > a[1] ? b : a), [0, 0]);
  const earliest = Math.max(Math.min(best - EXCERPT_CHARS / 4, text.length - EXCERPT_CHARS), 0);
  const line = text.indexOf("\n", earliest - 1) + 1;
  const start = earliest > 0 && line > 0 && line <= best ? line : earliest;
  return text.slice(start, start + EXCERPT_CHARS).toWellFormed();
}
