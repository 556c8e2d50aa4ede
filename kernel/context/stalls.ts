// Tells a Run that goes in circles from one that works. Each sign of a stall is a streak, which anything new ends. The
// model is nudged when a streak is long enough, and the Run parks if the same streak then goes on.
import type { EventBody } from "../../proto/domain/events.ts";
import type { ReminderTopic } from "../../proto/gen/qi/v1/events.ts";
import type { FileVersion, LeaseCapability, Result } from "../../proto/gen/qi/v1/types.ts";
import { normaliseOutput, normalizeError } from "./normalise-output.ts";

/** The lengths of a streak at which the model is nudged and the Run parks. */
interface Limits {
  nudge: number;
  park: number;
}

const REPEATS: Limits = { nudge: 3, park: 7 };
/** A wait for a task, or a command that succeeds and reports no failure, may be polling for something. */
const POLLING_REPEATS: Limits = { nudge: 3, park: 30 };
const FAILURES: Limits = { nudge: 4, park: 8 };
const REVERTS: Limits = { nudge: 3, park: 6 };
const REMEMBERED_STEPS = 8;
const REMEMBERED_VERSIONS = 16;
/** A pipe hides a command's exit code, so its output is searched too. */
const FAILURE_WORDS = /(?<!\b(?:0|no) )\b(?:fail(?:ed|ures?|ing)?|errors?|not ok|traceback)\b(?!\W+0\b)/i;
const ONLY_EXIT_CODE = /^\[exit code \d+\]$/;
const SUMMARY_CHARS = 120;

export interface Stall {
  topic: ReminderTopic;
  /** The model has already been nudged about it. */
  parks: boolean;
  what: string;
  /** The repeated commands may be changing files although their results are the same. */
  mayHideWork: boolean;
}

interface Streak {
  count: number;
  wasNudged: boolean;
  /** The call, error or file that it is about. */
  about: string;
}

interface Call {
  /** The tool and its arguments. */
  key: string;
  summary: string;
  capability: LeaseCapability;
  result?: Result;
}

/** A settled call, compared with those of recent Steps. */
interface Observation extends Call {
  result: Result;
  isOk: boolean;
  isRead: boolean;
  isWait: boolean;
  files: FileVersion[];
  /** The result's code and its output, without times and the like. */
  output: string;
  /** It is the same for two calls that asked the same and got about the same. */
  signature: string;
  /** The output that a recent call with the same signature had. */
  earlierOutput: string | undefined;
}

const NO_STREAK: Streak = { count: 0, wasNudged: false, about: "" };

export class StallDetector {
  /** Names the state of the workspace at the last nudge about repeats that may hide work. */
  snapshot = "";
  /** The model's calls in this Step, by Action. */
  private calls = new Map<string, Call>();
  /** For each recent Step, its calls' outputs by signature. */
  private recentSteps: Map<string, string>[] = [];
  /** Steps that only repeat earlier calls, and whether any of them may have hidden work or been polling. */
  private repeats = NO_STREAK;
  private mayHideWork = false;
  private mayBePolling = false;
  /** Steps that end in the same error. */
  private errors = NO_STREAK;
  private lastError = "";
  /** Files that go back to an earlier state. */
  private reverts = NO_STREAK;
  /** By call, the commands that keep failing in the same way. */
  private failingCommands = new Map<string, Streak & { error: string }>();
  /** By path, the hashes that each file has had, the latest last. */
  private versions = new Map<string, string[]>();
  private editedFiles = new Set<string>();

  add(body: EventBody): void {
    switch (body.$case) {
      case "runStarted":
      case "runResumed":
      case "runSteered":
        Object.assign(this, new StallDetector());
        return;
      case "actionProposed": {
        const { action, by, tool, arguments: args } = body.value;
        if (by === "model") this.calls.set(action, { key: tool + args, summary: tool, capability: "read" });
        return;
      }
      case "actionDecided": {
        const { action, prepared } = body.value;
        const call = this.calls.get(action);
        if (!call || !prepared) return;
        call.summary = prepared.summary.slice(0, SUMMARY_CHARS).toWellFormed();
        call.capability = prepared.capability;
        return;
      }
      case "actionSettled": {
        const call = this.calls.get(body.value.action);
        if (call) call.result = body.value.result;
        return;
      }
      case "stepStarted":
        this.#closeStep();
        return;
      case "stepReminded":
        if (body.value.stall) this.#markNudged(body.value.snapshot);
        return;
      default:
        return;
    }
  }

  findStall(): Stall | undefined {
    const { repeats, errors, reverts } = this;
    if (isDue(repeats, this.mayBePolling ? POLLING_REPEATS : REPEATS)) {
      const what = `${repeats.count} Steps in a row repeated earlier calls, with the same results (${repeats.about})`;
      return { ...stallOf("repetition", repeats, what), mayHideWork: this.mayHideWork };
    }
    if (isDue(errors, FAILURES))
      return stallOf("error", errors, `${errors.count} Steps in a row ended in the same error (${errors.about})`);
    if (isDue(reverts, REVERTS))
      return stallOf("churn", reverts, `${reverts.about} went back to an earlier state ${reverts.count} times`);
    const failing = [...this.failingCommands.values()].find((streak) => isDue(streak, FAILURES));
    return failing && stallOf("churn", failing, `\`${failing.about}\` failed ${failing.count} times in the same way`);
  }

  /** One nudge counts for every streak that is under way. */
  #markNudged(snapshot: string): void {
    const mark = (streak: Streak): Streak => ({ ...streak, wasNudged: streak.count > 1 });
    this.repeats = mark({ ...this.repeats, count: Math.min(this.repeats.count, REPEATS.nudge) });
    this.errors = mark(this.errors);
    this.reverts = mark(this.reverts);
    for (const streak of this.failingCommands.values()) streak.wasNudged = streak.count > 1;
    this.snapshot = snapshot || this.snapshot;
  }

  #closeStep(): void {
    const calls = [...this.calls.values()].flatMap((call) => this.#observe(call) ?? []);
    this.calls.clear();
    if (calls.length === 0) return;
    const outputs = new Map(calls.map(({ signature, output }) => [signature, output]));
    this.recentSteps = [...this.recentSteps, outputs].slice(-REMEMBERED_STEPS);
    this.#countRepeats(calls);
    this.#countErrors(calls);
    const counted = new Set<string>();
    for (const call of calls) {
      for (const file of call.files) this.#addVersion(file, !call.isRead);
      this.#countFailingCommand(call, counted);
    }
  }

  #observe({ result, ...call }: Call): Observation | undefined {
    if (!result || result.outcome === "cancelled") return undefined;
    const isOk = result.outcome === "completed";
    const isRead = call.capability === "read";
    const isWait = call.capability === "background" && (isOk || result.code === "WAIT_UNMATCHED");
    const output = result.code + (isRead ? result.output : normaliseOutput(result.output));
    const files = [...result.seen, ...result.touched];
    const got = isOk ? output + files.map(({ hash }) => hash).join() : normalizeError(output);
    const signature = `${call.key}\0${got}`;
    const earlierOutput = this.recentSteps.findLast((step) => step.has(signature))?.get(signature);
    return { ...call, result, isOk, isRead, isWait, files, output, signature, earlierOutput };
  }

  #countRepeats(calls: readonly Observation[]): void {
    const onlyRepeats = calls.every(isRepeat);
    const effects = calls.filter(({ isRead }) => !isRead);
    const mayHaveWorked = effects.some((call) => call.isOk || call.isWait || call.output !== call.earlierOutput);
    const mayHavePolled = effects.some((call) => call.isWait || (call.isOk && !FAILURE_WORDS.test(call.output)));
    this.mayHideWork = onlyRepeats && (this.mayHideWork || mayHaveWorked);
    this.mayBePolling = onlyRepeats && (this.mayBePolling || mayHavePolled);
    this.repeats = onlyRepeats ? extend(this.repeats, calls.at(-1)?.summary ?? "") : NO_STREAK;
  }

  #countErrors(calls: readonly Observation[]): void {
    const hasNewSuccess = calls.some((call) => call.isOk && !isRepeat(call));
    const failure = hasNewSuccess ? undefined : calls.find(({ isOk, isWait }) => !isOk && !isWait);
    if (!failure) {
      this.errors = NO_STREAK;
      this.lastError = "";
      return;
    }
    // Many commands fail without a word, each for its own reason, so such a failure is known by its call.
    const error = ONLY_EXIT_CODE.test(failure.result.output) ? failure.signature : failure.output;
    this.errors = extend(error === this.lastError ? this.errors : NO_STREAK, failure.result.code);
    this.lastError = error;
  }

  /** `counted` has the commands that were already counted in this Step. */
  #countFailingCommand(call: Observation, counted: Set<string>): void {
    const { key, summary, isOk, output, files, result } = call;
    const failing = this.failingCommands;
    if (isOk) {
      // What a new command did is not known, so it may have been progress.
      if (!isRepeat(call) && result.exitCode === 0 && files.length === 0) failing.clear();
      failing.delete(key);
      return;
    }
    if (result.exitCode === undefined || counted.has(key)) return;
    counted.add(key);
    const before = failing.get(key);
    failing.set(key, { ...extend(before?.error === output ? before : NO_STREAK, summary), error: output });
    const [oldest = ""] = failing.keys();
    if (failing.size > REMEMBERED_STEPS) failing.delete(oldest);
  }

  #addVersion({ path, hash }: FileVersion, wasChanged: boolean): void {
    const earlier = this.versions.get(path) ?? [];
    if (earlier.at(-1) === hash) return;
    this.versions.set(path, [...earlier, hash].slice(-REMEMBERED_VERSIONS));
    if (!wasChanged && earlier.length === 0) return;
    const name = path.slice(path.lastIndexOf("/") + 1);
    this.reverts = earlier.includes(hash) ? extend(this.reverts, name) : NO_STREAK;
    // Work that moves on to another file is not churn on one.
    if (!this.editedFiles.has(path)) this.failingCommands.clear();
    this.editedFiles.add(path);
  }
}

function isRepeat({ earlierOutput }: Observation): boolean {
  return earlierOutput !== undefined;
}

function isDue({ count, wasNudged }: Streak, { nudge, park }: Limits): boolean {
  return count >= (wasNudged ? park : nudge);
}

function stallOf(topic: ReminderTopic, { wasNudged }: Streak, what: string): Stall {
  return { topic, parks: wasNudged, what, mayHideWork: false };
}

function extend({ count, wasNudged }: Streak, about: string): Streak {
  return { count: count + 1, wasNudged, about };
}
