// A Session's Runs and what each changed, folded from events. Undo reads this, and so does the gate, which has to know
// whether the checks' own files were altered.

import type { EventBody } from "../../proto/domain/events.ts";
import { foldOpenWorktree, NO_WORKTREE, type OpenWorktree } from "../../proto/domain/open-worktree.ts";
import { isInConversation } from "../../proto/domain/rewinds.ts";
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { RunEnded, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Rewind } from "../../proto/gen/qi/v1/kernel.ts";
import type { Authority } from "../../proto/gen/qi/v1/types.ts";

/** The part of a Run from a start or a resumption to the next end. */
export interface RunSegment {
  /** The event that began it, with the options and authority as last amended. */
  settings: RunStarted;
  isResumption: boolean;
  /** The seq of that event. */
  firstSeq: number;
  /** The seq of the first event of the same commit, which may be a plan's acceptance, say. */
  openingSeq: number;
  /** The seq of its `run.ended`, or 0 while it is live. */
  endSeq: number;
  /** Its `run.ended`, without the answer's text. */
  ended?: RunEnded;
  /** The executor's id for the recording of its changes. It is empty if there were none. */
  recording: string;
  /** In logs of Qi 0.1.0, the recording of what a background task changed before this segment began. */
  recordingBefore: string;
  /** Why its changes are not known, if they are not. */
  problem: string;
  hasSourceChanges: boolean;
  /** The segment is an undo that left conflicts. */
  leftConflicts: boolean;
  /** It is an undo that left changes in place because another branch was checked out. */
  wasOnOtherBranch: boolean;
  /** The directories beside the workspace in which any of its commands could write. With no sandbox, that is `/`. */
  writable: string[];
  /** It worked in a worktree that has since been applied or dropped. */
  isWorktreeClosed: boolean;
  /** That worktree was dropped, and no branch has the segment's changes. */
  isDropped: boolean;
  /** Names its files as they last were. */
  snapshot: string;
}

export class History {
  /** Oldest first. */
  readonly segments: RunSegment[] = [];
  readonly rewinds: Rewind[] = [];
  /** In a fork, how many of the first segments are copies of another Session's. */
  inheritedSegments = 0;
  private openWorktree: OpenWorktree = NO_WORKTREE;

  add(seq: number, body: EventBody, openingSeq: number): void {
    const last = this.segments.at(-1);
    if (body.$case === "runStarted" || body.$case === "runResumed")
      this.segments.push(newSegment(body.value, body.$case === "runResumed", seq, openingSeq));
    // The end of the rewind's own Run follows in the same commit, and is left behind with the rest.
    else if (body.$case === "contextRewound") this.rewinds.push({ seq: seq + 1, afterSeq: body.value.afterSeq });
    else if (last) updateSegment(last, seq, body);

    const hadWorktree = this.worktree !== "";
    this.openWorktree = foldOpenWorktree(this.openWorktree, body);
    if (hadWorktree && !this.worktree) this.#closeWorktree();
    if (body.$case === "sessionForked") this.inheritedSegments = this.segments.length;
  }

  /** The path of the open worktree, or an empty text. Every Run works there until it is applied or dropped. */
  get worktree(): string {
    return this.openWorktree.path;
  }

  /** The settings of the last Run, or of the user's own command after it. No other user operation counts. */
  get lastSettings(): RunStarted | undefined {
    const counts = ({ settings }: RunSegment): boolean =>
      !isUserOperation(settings) || Boolean(asKind(settings, "command"));
    return this.segments.findLast((segment) => segment.settings.options && counts(segment))?.settings;
  }

  /** The last Run that gave the model a task, and that no rewind has left behind. */
  get lastModelRun(): RunSegment | undefined {
    return this.#findLastInConversation((settings) => !isUserOperation(settings));
  }

  get lastGoalRun(): RunSegment | undefined {
    return this.#findLastInConversation((settings) => asKind(settings, "goal") !== undefined);
  }

  /** Whether an event is still part of the conversation, or a rewind has left it behind. */
  isInConversation(seq: number): boolean {
    return isInConversation(this.rewinds, seq);
  }

  /**
   * Returns the recordings since the user last accepted changes to the checks' own files, oldest first. What the user's
   * own commands and undos changed is left out. A diff of the workspace adds the live segment's recording by itself.
   */
  unacceptedRecordings({ withLive }: { withLive: boolean }): string[] {
    return this.#sinceAccepted()
      .filter(({ endSeq }) => endSeq || withLive)
      .flatMap(({ settings, recording, recordingBefore }) => [
        recordingBefore,
        isUserOperation(settings) ? "" : recording,
      ])
      .filter(Boolean);
  }

  /** Whether some of the changes that the user has not accepted are unknown. */
  get hasUnknownChanges(): boolean {
    return this.#sinceAccepted().some(
      ({ endSeq, problem, settings }) => endSeq && problem && !isUserOperation(settings),
    );
  }

  #closeWorktree(): void {
    const closing = asKind(this.segments.at(-1)?.settings, "undo")?.call;
    const isDropped = closing !== undefined && !JSON.parse(closing.arguments).worktree;
    const inWorktree = this.segments.filter(({ settings, isWorktreeClosed }) => settings.worktree && !isWorktreeClosed);
    const lastDelivered = inWorktree.findLastIndex(({ ended }) => ended?.delivery?.isOnBranch);
    for (const [index, segment] of inWorktree.entries())
      Object.assign(segment, { isWorktreeClosed: true, isDropped: isDropped && index > lastDelivered });
  }

  #sinceAccepted(): RunSegment[] {
    const accepted = this.segments.findLastIndex(({ settings }) => settings.acceptsChanges);
    return this.segments.slice(Math.max(accepted, 0));
  }

  #findLastInConversation(isWanted: (settings: RunStarted) => boolean): RunSegment | undefined {
    return this.segments.findLast(({ settings, firstSeq }) => isWanted(settings) && this.isInConversation(firstSeq));
  }
}

function newSegment(settings: RunStarted, isResumption: boolean, firstSeq: number, openingSeq: number): RunSegment {
  return {
    settings,
    isResumption,
    firstSeq,
    openingSeq,
    endSeq: 0,
    recording: "",
    recordingBefore: "",
    problem: "",
    hasSourceChanges: false,
    leftConflicts: false,
    wasOnOtherBranch: false,
    writable: listWritable(settings.authority),
    isWorktreeClosed: false,
    isDropped: false,
    snapshot: "",
  };
}

function listWritable(authority: Authority | undefined): string[] {
  return authority?.sandbox === "host" ? ["/"] : (authority?.policy?.writable ?? []);
}

function updateSegment(segment: RunSegment, seq: number, body: EventBody): void {
  if (body.$case === "runAmended" || body.$case === "actionAnswered") {
    segment.writable = [...new Set([...segment.writable, ...listWritable(body.value.authority)])];
  }
  if (body.$case === "runAmended") {
    segment.settings = { ...segment.settings, options: body.value.options, authority: body.value.authority };
  } else if (body.$case === "workspaceDiffed") {
    segment.recording = body.value.manifest;
    segment.recordingBefore = body.value.between;
    segment.snapshot = body.value.snapshot;
    segment.problem = body.value.problem;
    segment.hasSourceChanges = body.value.changed > 0;
  } else if (body.$case === "actionSettled") {
    segment.leftConflicts = Boolean(body.value.result?.conflicts.length || body.value.result?.obstacles.length);
    segment.wasOnOtherBranch = body.value.result?.obstacles.some(({ kind }) => kind === "switched") ?? false;
  } else if (body.$case === "runEnded") {
    segment.endSeq = seq;
    segment.ended = { ...body.value, text: "" };
  }
}
