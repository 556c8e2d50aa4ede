// One compaction: it prunes, has a model summarise if that is not enough, and cuts as a last resort.
import { ContextCompacted, type ContextCompactedCause } from "../proto/gen/qi/v1/events.ts";
import { Message } from "../proto/gen/qi/v1/gateway.ts";
import { ModelFault, type Preview, type Reply, Usage } from "../proto/gen/qi/v1/types.ts";
import { required } from "../proto/runtime/errors.ts";
import { digestOf, NOTES_SHARE } from "./context/digest.ts";
import { Pruning, recentFrom } from "./context/pruning.ts";
import { piecesOf, summarySystem } from "./context/summary.ts";
import { clip, messageTokens, tokensOf } from "./context/tokens.ts";
import { addCost, addUsage } from "./core/apply.ts";
import type { Command } from "./core/commands.ts";
import type { Workplace } from "./workplace.ts";

/** Shares of the room. Every compaction empties the provider's cache, so one has to go deep. */
const PRUNED_ENOUGH = 0.4;
const WORTH_A_SUMMARY = 0.1;
const TOLERABLE = 0.7;
/** Of the writer's window, for one piece of what it summarises. */
const PIECE_SHARE = 0.45;
const PIECE_TOKENS = { least: 400, most: 100_000 };
const MAX_SUMMARY_TOKENS = 1500;
const MAX_SUMMARY_RETRIES = 2;

type Generating = Extract<Command, { kind: "generate" }>;

interface Summary extends Pick<ContextCompacted, "usage" | "costUsd"> {
  text: string;
  fault?: ModelFault;
}

/** Nothing, if it would change nothing. A fault is for the core's retry policy. */
export async function compact(
  cause: ContextCompactedCause,
  command: Generating,
  at: Workplace,
  signal: AbortSignal,
): Promise<{ compacted?: ContextCompacted; fault?: ModelFault }> {
  const { transcript, gauge, ledger } = at.session;
  const { entries } = transcript;
  const [room, asked] = [gauge.room(transcript), gauge.requested !== undefined];
  const from = recentFrom(transcript, room, asked);
  let pruning = new Pruning(transcript).prune(from, room * PRUNED_ENOUGH);
  const old = pruning.before(from);
  // A provider that refuses what seems to fit is not helped by a little less.
  const unmoved = cause === "overflow" && pruning.stubs.length === 0;
  const wanted = asked || unmoved || (pruning.tokens > room * PRUNED_ENOUGH && old > room * WORTH_A_SUMMARY);
  const summary = wanted && old > 0 ? await summarise(from, room, command, at, signal) : undefined;
  const { fault, text = "", usage, costUsd } = summary ?? { costUsd: 0 };
  if (fault?.kind === "transient" && command.retries < MAX_SUMMARY_RETRIES) return { fault };

  let digest = "";
  if (text) {
    const changes = at.session.state.run?.dirty ? (await at.survey(signal)).changes : [];
    digest = digestOf({ ledger, summary: text, changes, keptSeq: entries[from]?.seq ?? 0, room });
    pruning = new Pruning(transcript, from);
  }
  const taken = digest ? messageTokens(Message.create({ text: digest })) : 0;
  const left = room - taken;
  if (pruning.tokens > left * TOLERABLE) pruning.prune(entries.length, left * TOLERABLE);
  if (pruning.tokens > left) pruning.squeeze(left * TOLERABLE, ledger.runSeq).squeeze(left, ledger.runSeq);
  // What nobody needed is not half done.
  const untouched = fault && asked && cause !== "overflow";
  const after = untouched ? transcript.tokens : transcript.openingTokens + taken + pruning.tokens;
  if (!summary && !asked && after >= transcript.tokens) return {};
  const compacted = ContextCompacted.create({
    ...{ cause, digest, usage, costUsd, summary: text, problem: fault?.message },
    stubs: untouched ? [] : pruning.stubs,
    dropped: digest ? from : 0,
    beforeTokens: gauge.counted(transcript.tokens),
    afterTokens: gauge.counted(after),
  });
  return { compacted };
}

/** In pieces that fit the writer's window, and smaller ones if it says that they do not. */
async function summarise(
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
    request: ledger.instructions.findLast(({ seq }) => seq === ledger.runSeq)?.text ?? "",
    focus: gauge.requested?.focus ?? "",
  };
  const preview = ({ text }: Preview): void => at.preview({ kind: "summary", text });
  const paid: Reply[] = [];
  const result = (text: string, fault?: ModelFault): Summary => {
    if (fault?.kind !== "transient" || command.retries >= MAX_SUMMARY_RETRIES) at.summaries.clear();
    const usage = paid.reduce((sum, reply) => addUsage(sum, reply.usage), Usage.create());
    return {
      text,
      fault,
      usage,
      costUsd: paid.reduce<number | undefined>((sum, reply) => addCost(sum, reply.costUsd), 0),
    };
  };
  const window = (summarizer?.windowTokens || gauge.window) / Math.max(gauge.ratio, 1);
  let size = Math.min(Math.max(window * PIECE_SHARE, PIECE_TOKENS.least), PIECE_TOKENS.most);
  for (let [pieces, texts] = [piecesOf(material, size), [] as string[]]; ; ) {
    const piece = pieces[texts.length];
    if (piece === undefined) return result(texts.join("\n\n"));
    const tokens = Math.min((room * NOTES_SHARE) / 2 / pieces.length, MAX_SUMMARY_TOKENS);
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
