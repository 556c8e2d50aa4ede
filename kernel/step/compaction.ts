// One compaction. It first prunes old results. If that is not enough, a model summarises the older messages, and one
// message, the digest, takes their place. As a last resort it cuts the largest messages.
import { ContextCompacted, type ContextCompactedCause } from "../../proto/gen/qi/v1/events.ts";
import { Message } from "../../proto/gen/qi/v1/gateway.ts";
import type { ModelFault } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { writeDigest } from "../context/digest.ts";
import { findRecentStart, Pruning } from "../context/pruning.ts";
import { addCost, addUsage } from "../core/budgets.ts";
import { messageTokens, tokensOf } from "../core/tokens.ts";
import { askForNoteToSelf, NO_NOTE } from "./note-to-self.ts";
import type { StepContext } from "./step-context.ts";
import { summarise } from "./summarise.ts";

// These are shares of the room: the tokens that the context has for messages. Every compaction empties the provider's
// cache, so it has to free a lot.
const PRUNED_ENOUGH = 0.4;
const WORTH_A_SUMMARY = 0.1;
const TOLERABLE = 0.7;

/** Returns neither field if a compaction would change nothing. A fault is one that the core may retry. */
export async function compact(
  cause: ContextCompactedCause,
  retries: number,
  context: StepContext,
  signal: AbortSignal,
): Promise<{ compacted?: ContextCompacted; fault?: ModelFault }> {
  const { transcript, gauge, ledger } = context.session;
  const { usual: room, most: mostRoom } = gauge.roomForMessages(transcript);
  const wasRequested = gauge.requested !== undefined;
  const recentStart = findRecentStart(transcript, room, wasRequested);
  let pruning = new Pruning(transcript).prune(recentStart, room * PRUNED_ENOUGH);

  const oldTokens = pruning.tokensBefore(recentStart);
  const isStillRefused = cause === "overflow" && pruning.stubs.length === 0;
  const isStillLarge = pruning.tokens > room * PRUNED_ENOUGH && oldTokens > room * WORTH_A_SUMMARY;
  const needsSummary = oldTokens > 0 && (wasRequested || isStillRefused || isStillLarge);
  const summary = needsSummary ? await summarise(recentStart, room, retries, context, signal) : undefined;
  const { fault, shouldRetry, text = "", usage, costUsd } = summary ?? { costUsd: 0 };
  if (shouldRetry) return { fault };

  // A digest that was made for a larger window, or around a prompt whose Run has since ended, can be made smaller.
  const [first] = transcript.entries;
  const hasFailedRequest = fault !== undefined && wasRequested;
  const hasLargeDigest = first?.isDigest && first.tokens > room * TOLERABLE && !hasFailedRequest;
  const dropped = text ? recentStart : 1;
  const digest = text || hasLargeDigest ? await makeDigest(context, text, dropped, room, signal) : "";
  if (digest) pruning = new Pruning(transcript, dropped);

  const digestTokens = digest ? messageTokens(Message.create({ text: digest })) : 0;
  const roomLeft = room - digestTokens;
  if (pruning.tokens > roomLeft * TOLERABLE) pruning.prune(transcript.entries.length, roomLeft * TOLERABLE);
  // Nothing that the model has yet to see is cut just to save money.
  const mostLeft = mostRoom - digestTokens;
  if (pruning.tokens > mostLeft)
    pruning.cutLargest(mostLeft * TOLERABLE, ledger.runSeq).cutLargest(mostLeft, ledger.runSeq);

  // If a compaction was only asked for and its summary failed, the conversation stays as it is.
  const changesNothing = hasFailedRequest && cause !== "overflow";
  const tokensAfter = changesNothing ? transcript.tokens : transcript.openingTokens + digestTokens + pruning.tokens;
  if (!summary && !wasRequested && tokensAfter >= transcript.tokens) return {};
  const stubs = changesNothing ? [] : pruning.stubs;
  const changesMessages = stubs.length > 0 || digest !== "";
  const note = changesMessages ? await askForNoteToSelf(room, context, signal) : NO_NOTE;
  const compacted = ContextCompacted.create({
    cause,
    digest,
    stubs,
    usage: note.usage ? addUsage(usage, note.usage) : usage,
    costUsd: addCost(costUsd, note.costUsd),
    summary: text,
    noteToSelf: note.text,
    problem: fault?.message,
    dropped: digest ? dropped : 0,
    beforeTokens: gauge.correct(transcript.tokens),
    afterTokens: gauge.correct(tokensAfter + tokensOf(note.text)),
  });
  return { compacted };
}

async function makeDigest(
  context: StepContext,
  summary: string,
  dropped: number,
  room: number,
  signal: AbortSignal,
): Promise<string> {
  const { state, ref, ledger, transcript } = context.session;
  const changes = state.run?.isDiffOutdated ? (await context.diffWorkspace(signal)).changes : [];
  const { tasks } = await retryWhileUnavailable(() => context.peers.executor.listTasks(ref, { signal }), signal);
  return writeDigest({ ledger, summary, changes, tasks, firstKeptSeq: transcript.entries[dropped]?.seq ?? 0, room });
}
