// What a Run does when a call of its model fails. It tries again soon a few times, then goes on with a backup
// model, and waits if none is left. From a backup it returns to the first model that is back. The inputs bring the
// time.
import { spellDuration } from "../../proto/domain/durations.ts";
import type { EventBody } from "../../proto/domain/events.ts";
import { currentModel } from "../../proto/domain/model-in-use.ts";
import { asKind } from "../../proto/domain/run-kinds.ts";
import type { ModelPaused, RunStarted, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { ModelFault } from "../../proto/gen/qi/v1/types.ts";
import type { InputOf } from "./inputs.ts";
import {
  FIRST_RETRY_WAIT_MS,
  LONGEST_RETRY_WAIT_MS,
  MAX_OVERFLOWS,
  MAX_SHORT_NAMED_WAITS,
  MAX_WAIT_MS,
  MIN_TIME_ON_BACKUP_MS,
  QUICK_RETRIES,
  QUICK_RETRIES_MS,
} from "./limits.ts";
import type { ModelPause, RunState, State } from "./state.ts";
import { failed, parked, stoppedWith } from "./stops.ts";

type Faulted = InputOf<"faulted">;

/** Jitter lengthens a wait by up to these shares, so that Sessions which failed together do not all retry together. */
const BACKOFF_JITTER = 0.25;
/** A named wait is one whose length the provider has given, as with Retry-After. */
const NAMED_WAIT_JITTER = 0.1;
const MAX_NAMED_WAIT_JITTER_MS = 5000;
/** A model that is slow to fail, as a silent one is, is left alone for this many times as long as that took. */
const TIME_ON_BACKUP_PER_FAILED_CALL = 10;

export function maxWaitOf(settings: RunStarted): number {
  const { maxWaitMs, detach, attended } = settings.options ?? {};
  const isHeadless = !detach && !attended && !settings.byKernel && !asKind(settings, "goal");
  return maxWaitMs || (isHeadless ? MAX_WAIT_MS.headless : MAX_WAIT_MS.other);
}

/** Whether the same call may succeed later. */
export function isTransientFault({ kind }: ModelFault): boolean {
  return kind === "transient" || kind === "busy" || kind === "unreachable";
}

export function recordFault(state: State, run: RunState, input: Faulted): EventBody[] {
  const { kind, message, windowTokens, problem } = input.fault;
  if (kind === "overflow") {
    if ((run.modelCall?.overflows ?? 0) >= MAX_OVERFLOWS)
      return [stop(parked("budget", "contextTooLong", { cause: message }))];
    return [{ $case: "contextOverflowed", value: { step: run.steps, message, windowTokens, problem } }];
  }
  // No backup helps with these: the gateway has lost all of the Run's keys, or the budget is for all models.
  if (kind === "no_handle" || kind === "over_budget") return [stop(endingOf(input.fault))];

  const current = state.model.backupNumber;
  const paused = pauseAfter(run, current, input);
  const pauses = addPause(run.pauses, current, paused);
  const after = { ...run, pauses, waitedMs: run.waitedMs + input.tookMs };
  return [{ $case: "modelPaused", value: paused }, ...chooseNextTry(state, after, input)];
}

export function addPause(pauses: RunState["pauses"], backupNumber: number, paused: ModelPaused): RunState["pauses"] {
  return { ...pauses, [backupNumber]: { ...paused, failures: (pauses[backupNumber]?.failures ?? 0) + 1 } };
}

/** Returns when a Run that is on a backup should try a model that it prefers, or Infinity if there is none. */
export function findReturnTime(state: State, run: RunState): number {
  return Math.min(...listPreferredModels(state, run).map((each) => run.pauses[each]?.returnAtMs ?? 0));
}

export function recordReturn(state: State, run: RunState, nowMs: number): EventBody[] {
  const due = listPreferredModels(state, run).find((each) => (run.pauses[each]?.returnAtMs ?? 0) <= nowMs);
  return due === undefined ? [] : [switchTo(state, run, due)];
}

function listPreferredModels({ model }: State, run: RunState): number[] {
  return listUsableModels(run).filter((each) => each < model.backupNumber);
}

/** Returns the backup numbers of the models that have not refused for good, with 0 for the Run's own. */
function listUsableModels({ settings, pauses }: RunState): number[] {
  const all = Array.from({ length: 1 + (settings.options?.backups.length ?? 0) }, (_, backupNumber) => backupNumber);
  return all.filter((each) => !pauses[each]?.isFinal);
}

function pauseAfter(run: RunState, backupNumber: number, { fault, nowMs, tookMs, jitter }: Faulted): ModelPaused {
  const { message, retryAfterMs, kind } = fault;
  const { failures = 0, neverReached = true } = run.pauses[backupNumber] ?? {};
  const { least, most } = LONGEST_RETRY_WAIT_MS;
  const longestMs = Math.min(Math.max(run.waitedMs / 10, least), most);
  const backoffMs = Math.min(FIRST_RETRY_WAIT_MS * 2 ** failures, longestMs) * (1 + BACKOFF_JITTER * jitter);
  const namedMs = retryAfterMs + Math.min(retryAfterMs * NAMED_WAIT_JITTER, MAX_NAMED_WAIT_JITTER_MS) * jitter;
  // The last try of a back-off is made at the limit, and not given up for lying beyond it.
  const leftMs = Math.max(maxWaitOf(run.settings) - run.waitedMs - tookMs, 0);
  const isNamedWaitEnough = retryAfterMs > 0 && failures < MAX_SHORT_NAMED_WAITS;
  const wantedMs = isNamedWaitEnough ? namedMs : Math.max(namedMs, backoffMs);
  const waitMs = Math.floor(Math.max(Math.min(wantedMs, leftMs), retryAfterMs));
  const awayMs = retryAfterMs > 0 ? 0 : Math.max(MIN_TIME_ON_BACKUP_MS, TIME_ON_BACKUP_PER_FAILED_CALL * tookMs);
  return {
    message,
    tookMs,
    untilMs: nowMs + waitMs,
    returnAtMs: nowMs + Math.max(waitMs, awayMs),
    isFinal: !isTransientFault(fault),
    neverReached: kind === "unreachable" && neverReached,
  };
}

/** `run` already has the pause for this fault. */
function chooseNextTry(state: State, run: RunState, { fault, nowMs }: Faulted): EventBody[] {
  const current = state.model.backupNumber;
  const limitMs = maxWaitOf(run.settings);
  const waitFor = (backupNumber: number): number => Math.max((run.pauses[backupNumber]?.untilMs ?? 0) - nowMs, 0);
  const isWithinLimit = (backupNumber: number): boolean =>
    run.waitedMs < limitMs && run.waitedMs + waitFor(backupNumber) <= limitMs;
  const pause = run.pauses[current];
  const isQuick = pause && pause.failures <= QUICK_RETRIES && run.waitedMs + waitFor(current) <= QUICK_RETRIES_MS;
  if (isQuick && !pause.isFinal && isWithinLimit(current)) return [wait(run, pause, nowMs)];

  const usable = listUsableModels(run);
  const untried = usable.find((each) => !run.pauses[each]);
  if (untried !== undefined) return [switchTo(state, run, untried, fault)];

  const worthWaitingFor = usable.filter((each) => !(run.pauses[each]?.neverReached && isFirstRequest(run)));
  const [soonest] = worthWaitingFor.toSorted((a, b) => waitFor(a) - waitFor(b));
  const soonestPause = soonest === undefined ? undefined : run.pauses[soonest];
  if (soonest === undefined || !soonestPause) return [stop(endingOf(fault))];
  if (!isWithinLimit(soonest)) {
    const values = { cause: soonestPause.message, limit: spellDuration(limitMs) };
    if (run.waitedMs >= limitMs) return [stop(failed("waitedTooLong", values))];
    const waitMs = waitFor(soonest);
    return [stop(failed("waitWouldBeTooLong", { ...values, wait: spellDuration(waitMs), waitMs }))];
  }
  const switches = soonest === current ? [] : [switchTo(state, run, soonest, fault)];
  return [...switches, wait(run, soonestPause, nowMs)];
}

/** At a person's first request, a server that cannot be reached is more likely a wrong address than an outage. */
function isFirstRequest({ hasReply, settings }: RunState): boolean {
  return !hasReply && !settings.continuation && !settings.byKernel;
}

function wait({ steps, modelCall }: RunState, { message, untilMs }: ModelPause, nowMs: number): EventBody {
  const retry = (modelCall?.retries ?? 0) + 1;
  return {
    $case: "stepRetried",
    value: { step: steps, retry, waitMs: Math.max(untilMs - nowMs, 0), message, untilMs },
  };
}

function switchTo(state: State, run: RunState, backupNumber: number, fault?: ModelFault): EventBody {
  const { provider = "", model = "" } = currentModel({ ...state.model, backupNumber }) ?? {};
  const { message = "", problem } = fault ?? {};
  return { $case: "modelSwitched", value: { step: run.steps, provider, model, backupNumber, message, problem } };
}

function endingOf({ kind, message, problem }: ModelFault): RunStopping {
  if (kind === "over_budget") return { ...stoppedWith("parked", message, "budget"), problem };
  const lacksKey = kind === "rejected_key" || kind === "no_handle";
  return { ...(lacksKey ? stoppedWith("parked", message, "credentials") : stoppedWith("failed", message)), problem };
}

function stop(value: RunStopping): EventBody {
  return { $case: "runStopping", value };
}
