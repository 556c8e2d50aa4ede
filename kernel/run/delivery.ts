// What the kernel supplies to a delivery: the names that the user left open, and the facts from the Session's history.
import { asKind } from "../../proto/domain/run-kinds.ts";
import type { DeliveryFacts } from "../../proto/gen/qi/v1/delivery.ts";
import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { evidenceToDeliver, summarizeCommitChecks } from "../core/delivery.ts";
import { findLastDeliveryPlan, listDeliveries, listPrompts, listUndelivered } from "../session/deliveries.ts";
import type { Session } from "../session/session.ts";
import { recordingsOf } from "../session/undo-targets.ts";

export const NO_DELIVERY = { commit: false, branch: "", push: false, remote: "", pullRequest: false } as const;

const DEFAULT_REMOTE = "origin";
const MAX_NAME_WORDS = 5;
const MAX_WORD_CHARS = 20;
const ID_CHARS = 6;

interface DeliveringSession {
  id: string;
  title: string;
  /** It is absent if the Session is new. */
  stored?: Session;
}

/** A later Run goes on with the Session's branch and remote, unless it names others. */
export function nameDelivery(options: RunOptions, { id, title, stored }: DeliveringSession): RunOptions {
  if (!options.commit) return options;
  const earlier = stored && findLastDeliveryPlan(stored.history);
  const words =
    title
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  const ownName = [
    ...words.slice(0, MAX_NAME_WORDS).map((word) => word.slice(0, MAX_WORD_CHARS)),
    id.slice(0, ID_CHARS),
  ];
  return {
    ...options,
    branch: options.branch || earlier?.branch || `qi/${ownName.join("-")}`,
    remote: options.push ? options.remote || earlier?.remote || DEFAULT_REMOTE : "",
  };
}

export function gatherDeliveryFacts({ history, state, summary, log }: Session): DeliveryFacts {
  const run = required(state.run, "the Run");
  const { branch } = required(run.settings.delivery, "the plan of the delivery");
  const uncommitted = listUndelivered(history, branch);
  const firstWithChanges = uncommitted.findIndex((each) => each.hasSourceChanges);
  const withChanges = uncommitted.slice(Math.max(firstWithChanges, 0));
  const earlier = listDeliveries(history, branch);
  const unpushed = listUndelivered(history, branch, { pushed: true });
  const withCommands = unpushed.filter(({ settings }) => !asKind(settings, "deliver"));
  const firstSeq = unpushed[0]?.firstSeq ?? 1;
  const [first] = log.read(firstSeq - 1, firstSeq);
  return {
    uncommitted: recordingsOf(uncommitted),
    unpushed: recordingsOf(unpushed),
    writable: [...new Set(withCommands.flatMap(({ writable }) => writable))],
    startedAtMs: first?.timeMs ?? 0,
    ownCommits: earlier.map(({ commit }) => commit),
    lastPushed: earlier.findLast(({ pushedTo }) => pushedTo),
    pullRequest: earlier.findLast(({ pullRequest }) => pullRequest)?.pullRequest ?? "",
    isEvidenceEarlier: asKind(run.settings, "deliver") !== undefined,
    baseBranch: earlier.findLast(({ baseBranch }) => baseBranch)?.baseBranch ?? "",
    prompts: listPrompts(history, history.segments),
    newPrompt: listPrompts(history, withChanges)[0] ?? listPrompts(history, uncommitted).at(-1) ?? summary.title,
    evidence: evidenceToDeliver(run),
    commitChecks: summarizeCommitChecks(run),
  };
}
