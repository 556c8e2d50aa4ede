// Works out from a Session's history which changes an undo, a redo, a rewind or a diff is about.
import { refusal } from "../../proto/domain/problems/index.ts";
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { UndoRun } from "../../proto/gen/qi/v1/events.ts";
import type { Reversal } from "../../proto/gen/qi/v1/kernel.ts";
import type { Refusal } from "../../proto/sys/errors.ts";
import type { History, RunSegment } from "./history.ts";

export interface UndoTarget {
  run: string;
  /** The changes to reverse. They are the Run's own, or for a redo those of its undos. */
  recordings: string[];
  /** For a rewind, or the redo of one: the last event of the conversation that is to go on. */
  afterSeq?: number;
  /** For a rewind: the prompt that it goes back to. */
  prompt?: string;
}

/** All that the Session has changed where it works now, its undos included. */
export function findAllChanges(history: History): UndoTarget {
  return { run: "", recordings: recordingsOf(segmentsInPlace(history)) };
}

/** A rewind takes back the named Run, or else the last prompt, and all that came after it. */
export function findRewindTarget(history: History, run: string): UndoTarget {
  const { segments } = history;
  const isPrompt = ({ settings, firstSeq }: RunSegment): boolean =>
    !isUserOperation(settings) && !settings.continuation && history.isInConversation(firstSeq);
  const first = segments.findLast((each) => !each.isResumption && (run ? each.settings.run === run : isPrompt(each)));
  if (!first) throw nothingTo("rewind", run);
  const isOutsideWorktree = ({ settings, recording }: RunSegment): boolean => recording !== "" && !settings.worktree;
  const outside = history.worktree ? segments.slice(segments.indexOf(first)).find(isOutsideWorktree) : undefined;
  if (outside) throw refusal("runBeforeWorktree", { run: outside.settings.run });
  refuseMiddleOfWorktree(segments, first);
  return {
    run: first.settings.run,
    recordings: recordingsOf(segmentsInPlace(history).filter(({ firstSeq }) => firstSeq >= first.firstSeq)),
    afterSeq: Math.max(first.openingSeq - 1, 1),
    prompt: undoOf(first)?.reverses ? "" : first.settings.prompt,
  };
}

/** A worktree's changes were applied together, so they can only go back together. */
function refuseMiddleOfWorktree(segments: readonly RunSegment[], first: RunSegment): void {
  if (!first.isWorktreeClosed) return;
  const before = segments.slice(0, segments.indexOf(first));
  const earlierInWorktree = before.slice(before.findLastIndex(({ isWorktreeClosed }) => !isWorktreeClosed) + 1);
  const closing = segments.slice(before.length).find(({ isWorktreeClosed }) => !isWorktreeClosed);
  if (closing?.recording && earlierInWorktree.some(({ recording }) => recording))
    throw refusal("runInAppliedWorktree", { run: first.settings.run, first: earlierInWorktree[0]?.settings.run ?? "" });
}

/** Undo goes back one Run at a time, and redo forward again. For a diff (`isViewing`), an undone Run counts too. */
export function findUndoTarget(
  history: History,
  { run: named, redo, force }: Reversal,
  isViewing: boolean,
): UndoTarget {
  const isViewable = ({ settings }: RunSegment): boolean => isViewing && Boolean(named || settings.options?.child);
  const segments = history.segments.filter((segment) => isViewable(segment) || isInPlace(history, segment));
  const undos = groupUndos(segments);
  const last = history.segments.at(-1);
  // A forced undo right after one that left conflicts applies to that same Run, to overwrite those conflicts.
  const wanted = named || (force && last?.leftConflicts && undoOf(last)?.reverses) || "";
  if (redo) return findRedoTarget(history, undos, wanted);

  const changing = segments.filter((segment) => !undoOf(segment)?.reverses && (segment.recording || segment.problem));
  // A rewind also reverses any undos that were made after the point that it returns to.
  const isInForce = (undo: RunSegment): boolean =>
    hasCompleted(undo) && history.isInConversation(undo.firstSeq) && !awaitsSwitchBack(undo);
  const canBeUndone = ({ settings, firstSeq }: RunSegment): boolean =>
    history.isInConversation(firstSeq) && !undos.get(settings.run)?.some(isInForce);
  const candidates = changing.filter((each) =>
    wanted ? each.settings.run === wanted : isViewing || canBeUndone(each),
  );
  const worthViewing = isViewing ? candidates.findLast(({ hasSourceChanges }) => hasSourceChanges) : undefined;
  const run = (worthViewing ?? candidates.at(-1))?.settings.run;
  if (!run) throw nothingTo(isViewing ? "show" : "undo", wanted);
  return { run, recordings: recordingsOf(changing.filter(({ settings }) => settings.run === run)) };
}

export function isUndone(history: History, run: string): boolean {
  const undos = groupUndos(history.segments).get(run) ?? [];
  const last = undos.findLast((undo) => hasCompleted(undo) && history.isInConversation(undo.firstSeq));
  return last !== undefined && !last.leftConflicts;
}

function findRedoTarget(history: History, undos: Map<string, RunSegment[]>, wanted: string): UndoTarget {
  const reversedBy = ([first]: RunSegment[]): string => undoOf(first)?.reverses ?? "";
  const group = [...undos.values()].findLast((each) => !wanted || reversedBy(each) === wanted);
  if (!group) throw nothingTo("redo", wanted);
  const rewind = group.find((segment) => hasCompleted(segment) && undoOf(segment)?.rewinds);
  const isLaterPrompt = ({ firstSeq, settings }: RunSegment): boolean =>
    firstSeq > (rewind?.firstSeq ?? 0) && !isUserOperation(settings);
  if (rewind && history.segments.some(isLaterPrompt)) throw refusal("conversationWentOn", { run: rewind.settings.run });
  return { run: reversedBy(group), recordings: recordingsOf(group), afterSeq: rewind && rewind.firstSeq - 1 };
}

/**
 * Groups the undos by the Run that they reverse. A group has those since that Run was last resumed or redone. Rewinds to
 * before a Run are a group of their own. The group that was added to last comes last.
 */
function groupUndos(segments: readonly RunSegment[]): Map<string, RunSegment[]> {
  const groups = new Map<string, RunSegment[]>();
  let lastPromptSeq = 0;
  for (const segment of segments) {
    if (!isUserOperation(segment.settings)) {
      lastPromptSeq = segment.firstSeq;
      groups.delete(segment.settings.run);
    }
    const undo = undoOf(segment);
    if (!undo?.reverses) continue;
    const key = undo.rewinds ? `before ${undo.reverses}` : undo.reverses;
    if (undo.redo) {
      if (hasCompleted(segment) && !segment.leftConflicts) groups.delete(key);
      continue;
    }
    const earlier = (groups.get(key) ?? []).filter(({ firstSeq }) => !undo.rewinds || firstSeq > lastPromptSeq);
    groups.delete(key);
    groups.set(key, [...earlier, segment]);
  }
  return groups;
}

function segmentsInPlace(history: History): RunSegment[] {
  return history.segments.filter((segment) => isInPlace(history, segment));
}

/** Whether the segment worked where the Session works now: in the open worktree, or else in the workspace itself. */
function isInPlace(history: History, { isWorktreeClosed, settings }: RunSegment): boolean {
  return !isWorktreeClosed && Boolean(settings.worktree) === Boolean(history.worktree);
}

function undoOf(segment: RunSegment | undefined): UndoRun | undefined {
  return asKind(segment?.settings, "undo");
}

/** The user was told to switch back, and the next undo is then for the same Run. */
function awaitsSwitchBack(undo: RunSegment): boolean {
  return undo.wasOnOtherBranch && !JSON.parse(undoOf(undo)?.call?.arguments ?? "{}").force;
}

function hasCompleted({ ended }: RunSegment): boolean {
  return ended?.status === "completed";
}

export function recordingsOf(segments: readonly RunSegment[]): string[] {
  const unknown = segments.find(({ problem, recording }) => problem && !recording);
  if (unknown) throw refusal("changesUnknown", { run: unknown.settings.run, cause: unknown.problem });
  return segments.flatMap(({ recording }) => recording || []);
}

function nothingTo(verb: string, run: string): Refusal {
  return refusal(run ? "nothingToReverseInRun" : "nothingToReverse", { verb, run });
}
