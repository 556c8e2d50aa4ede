// Says how a Session stands in the inbox and in other lists, for every front end.
import type { InboxEntry, SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";
import { describeProblem, type Language } from "../client/problem-words/index.ts";
import { deliveryJson } from "./delivery.ts";
import { nextCommandInList } from "./next-command.ts";
import type { Tone } from "./text.ts";
import type { Phrase } from "./words/index.ts";

/** A Session's status as a list shows it. It is unrelated to a recording's standing. */
export interface Standing {
  tone: Tone;
  /** They read in this order, as in "verified · pull request". */
  phrases: Phrase[];
}

/** An entry with the facts of its Session or, where there is none, of its watcher's occurrence. */
export interface InboxRow extends Standing {
  /** It is empty if there is no Session. */
  session: string;
  title: string;
  workspace: string;
  timeMs: number;
  /** What it asks, the start of its answer, or why it stopped. */
  text: string;
  pullRequest: string;
  /** The command to type. */
  next: string | undefined;
}

/** The summary must have its outcome. */
export function describeStanding(summary: SessionSummary): Standing {
  const { status, reason, asking, wait, worktree, outcome } = summary;
  if (asking)
    return { tone: "caution", phrases: [[asking.isQuestion ? "standing.asksQuestion" : "standing.asksApproval"]] };
  if (status === "running") return { tone: "normal", phrases: [[wait ? "standing.waiting" : "standing.running"]] };
  const { isOnBranch, pushedTo, pullRequest, branch = "" } = outcome?.delivery ?? {};
  const places: Phrase[] = [];
  if (pullRequest) places.push(["standing.pullRequest"]);
  else if (isOnBranch) places.push([pushedTo ? "standing.pushed" : "standing.onBranch", branch]);
  else if (worktree) places.push(["standing.inWorktree"]);
  if (status === "completed") {
    const { tone, phrases } = describeCompleted(summary);
    return { tone: worktree && !isOnBranch ? "caution" : tone, phrases: [...phrases, ...places] };
  }
  const stop: Phrase = status === "parked" && reason !== "no_reason" ? [`standing.${reason}`] : [`standing.${status}`];
  const undone: Phrase[] = outcome?.isUndone ? [["standing.undone"]] : [];
  return { tone: status === "failed" ? "bad" : "caution", phrases: [stop, ...undone, ...places] };
}

function describeCompleted({ outcome }: SessionSummary): Standing {
  if (outcome?.isUndone) return { tone: "quiet", phrases: [["standing.undone"]] };
  if (outcome?.needsNewCheck) return { tone: "caution", phrases: [["standing.outdated"]] };
  if (outcome?.verified) return { tone: "good", phrases: [["standing.verified"]] };
  if (outcome?.hasChanges) return { tone: "caution", phrases: [["standing.unchecked"]] };
  return { tone: "normal", phrases: [["standing.completed"]] };
}

export function toInboxRow({ session, occurrence }: InboxEntry, language?: Language): InboxRow {
  if (!session) {
    const {
      title = "",
      workspace = "",
      timeMs = 0,
      text = "",
      problem,
      pullRequest = "",
      status = "failed",
    } = occurrence ?? {};
    const standing: Standing = { tone: status === "failed" ? "bad" : "normal", phrases: [[`standing.${status}`]] };
    const said = describeProblem({ message: text, problem }, language);
    return { ...standing, session: "", title, workspace, timeMs, text: said, pullRequest, next: undefined };
  }
  const { id, title, workspace, updatedAtMs: timeMs, asking, status } = session;
  const outcome = status === "running" ? undefined : session.outcome;
  return {
    ...describeStanding(session),
    session: id,
    title,
    workspace,
    timeMs,
    text: asking?.text ?? describeProblem({ message: outcome?.text ?? "", problem: outcome?.problem }, language),
    pullRequest: outcome?.delivery?.pullRequest ?? "",
    next: nextCommandInList(session),
  };
}

export function inboxEntryJson(entry: InboxEntry): object {
  const { session: summary, occurrence, needsYou, unread } = entry;
  const { session, title, workspace, timeMs, text, next } = toInboxRow(entry);
  const { status, reason } = summary ?? occurrence ?? {};
  const { asking, outcome } = summary ?? {};
  const asked = asking && (asking.isQuestion ? "question" : "approval");
  return {
    session: session || null,
    needsYou,
    unread,
    status,
    reason: asked ?? (reason === "no_reason" ? null : reason),
    // If a Session needs no command, the suggestion is the one that shows it.
    next: next ?? (session ? `qi sessions show ${session}` : null),
    title,
    workspace,
    time: new Date(timeMs).toISOString(),
    text,
    verified: Boolean(outcome?.verified && !outcome.isUndone && !outcome.needsNewCheck && status !== "running"),
    worktree: summary?.worktree || null,
    watcher: summary?.watcher || occurrence?.watcher || null,
    costUsd: (outcome ?? occurrence)?.costUsd ?? null,
    delivery: deliveryJson(outcome?.delivery),
  };
}
