// One compaction: it prunes, has a model summarise if that is not enough, and cuts as a last resort.
import { ContextCompacted, type ContextCompactedCause } from "../proto/gen/qi/v1/events.ts";
import { Message } from "../proto/gen/qi/v1/gateway.ts";
import type { ModelFault } from "../proto/gen/qi/v1/types.ts";
import { persist } from "../proto/runtime/connect.ts";
import { digestOf } from "./context/digest.ts";
import { Pruning, recentFrom } from "./context/pruning.ts";
import { messageTokens } from "./context/tokens.ts";
import type { Generating } from "./core/commands.ts";
import { summarise } from "./summarise.ts";
import type { Workplace } from "./workplace.ts";

/** Shares of the room. Every compaction empties the provider's cache, so one has to go deep. */
const PRUNED_ENOUGH = 0.4;
const WORTH_A_SUMMARY = 0.1;
const TOLERABLE = 0.7;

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
  const { fault, again, text = "", usage, costUsd } = summary ?? { costUsd: 0 };
  if (again) return { fault };

  let digest = "";
  const dropped = text ? from : 1;
  // One that was made for a larger window, or around a request that is no longer open, can be made smaller.
  if (text || (entries[0]?.digest && entries[0].tokens > room * TOLERABLE && !(fault && asked))) {
    const changes = at.session.state.run?.dirty ? (await at.survey(signal)).changes : [];
    const { tasks } = await persist(() => at.peers.executor.listTasks(at.session.ref, { signal }), signal);
    digest = digestOf({ ledger, summary: text, changes, tasks, keptSeq: entries[dropped]?.seq ?? 0, room });
    pruning = new Pruning(transcript, dropped);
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
    dropped: digest ? dropped : 0,
    beforeTokens: gauge.counted(transcript.tokens),
    afterTokens: gauge.counted(after),
  });
  return { compacted };
}
