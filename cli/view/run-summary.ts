import { asKind, isScripted, isUserOperation } from "../../proto/domain/run-kinds.ts";
import { jsonIn } from "../../proto/domain/structured-answer.ts";
import type { Event, Evidence, RunEnded } from "../../proto/gen/qi/v1/events.ts";
import type { Goal, RunOptions, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import { describeProblem } from "../client/problem-words/index.ts";
import { startsTask } from "./actions.ts";
import { describeSurvey, hasChanges } from "./changes.ts";
import { mergeWorkspaceDiffs } from "./surveys.ts";
import { count, duration, inert, oneLine, plain, spending, statusOf } from "./text.ts";
import type { Line } from "./text-renderer.ts";
import { sayInEnglish } from "./words.ts";

const MAX_NAMED_FILES = 12;

export interface Ending {
  ended: RunEnded;
  workspaceDiff?: WorkspaceDiff;
  evidence: Evidence[];
  /** Flags that would have let a denied call or a stopped command through. */
  wanted: string[];
  worktree: boolean;
  goal?: Goal;
  tookMs: number;
}

/** How a Run ended: what changed, what was checked, and what to type next. */
export class RunSummary {
  /** For a goal, with the totals of all its Runs. */
  ended: RunEnded | undefined;
  /** As it stopped, if this was a goal's Run. */
  goal: Goal | undefined;
  isUserOperation = false;
  #structured = false;
  readonly #session: string;
  #options: RunOptions | undefined;
  #checks = 0;
  #workspaceDiff: WorkspaceDiff | undefined;
  #evidence = new Map<string, Evidence>();
  #wanted = new Set<string>();
  /** That of the last denied effect. */
  #blocking = "";
  #worktree = false;
  #led = false;
  #pursues = false;
  /** What a goal's earlier Runs, or a workflow's earlier nodes, changed. */
  #earlier: WorkspaceDiff | undefined;
  /** A best-of-N's. */
  #winner = "";
  #startedTask = false;
  #startedAtMs = 0;
  #endedAtMs = 0;

  constructor(session: string) {
    this.#session = session;
  }

  note({ body, timeMs }: Event): void {
    // Whoever has missed the Run's start counts from here.
    this.#startedAtMs ||= timeMs;
    if (body?.$case === "runStarted" || body?.$case === "runResumed") {
      this.#options = body.value.options;
      [this.isUserOperation, this.#structured] = [isUserOperation(body.value), body.value.outputSchema !== ""];
      [this.#led, this.#pursues] = [isScripted(body.value), asKind(body.value, "goal") !== undefined];
      this.#checks = body.value.checks.length;
      if (!body.value.continuation?.count)
        [this.#startedAtMs, this.#startedTask, this.#workspaceDiff] = [timeMs, false, undefined];
      this.#earlier = this.#workspaceDiff;
      [this.ended, this.goal, this.#winner, this.#evidence] = [undefined, undefined, "", new Map()];
      [this.#wanted, this.#blocking, this.#worktree] = [new Set(), "", body.value.worktree !== ""];
    }
    if (body?.$case === "runAmended") this.#options = body.value.options;
    if (body?.$case === "actionDecided" && body.value.decision?.denial && !body.value.decision.denial.wants) {
      const { flag } = body.value.decision.denial;
      if (flag) this.#wanted.add(flag);
      if (body.value.prepared?.capability !== "read") this.#blocking = flag;
    }
    if (body?.$case === "actionDecided" && body.value.decision?.grant) this.#startedTask ||= startsTask(body.value);
    if (body?.$case === "actionSettled") {
      const { wantedFlags: wanted = [], outcome } = body.value.result ?? {};
      for (const flag of wanted) this.#wanted.add(flag);
      if (outcome === "denied") this.#blocking = wanted[0] ?? this.#blocking;
    }
    if (body?.$case === "workspaceSurveyed") {
      // Each survey repeats its Run's changes, and tells only once of the Runs that left the store.
      const agedOut = (this.#workspaceDiff?.agedOut ?? 0) + body.value.agedOut;
      this.#workspaceDiff = { ...mergeWorkspaceDiffs(this.#earlier, body.value), agedOut };
    }
    if (body?.$case === "evidenceRecorded") this.#evidence.set(body.value.check, body.value);
    if (body?.$case === "attemptChosen") this.#winner = body.value.child;
    if (body?.$case === "goalStopped" && this.#pursues) this.goal = body.value;
    if (body?.$case === "runEnded" && !body.value.continues) {
      const { steps, usage, costUsd } = this.goal ?? body.value;
      [this.ended, this.#endedAtMs] = [
        { ...body.value, steps, usage, costUsd, message: describeProblem(body.value) },
        timeMs,
      ];
    }
  }

  /** What a program takes as the answer. With an output schema that is JSON, or nothing unless it completed. */
  get answer(): string {
    const { plan, text = "", status } = this.ended ?? {};
    if (!this.#structured) return plain(plan?.text ?? text).trim();
    return status === "completed" ? inert(jsonIn(text)) : "";
  }

  /** Undefined unless the Run had an output schema, and completed. */
  get output(): unknown {
    return this.#structured && this.answer ? JSON.parse(this.answer) : undefined;
  }

  get ending(): Ending | undefined {
    const [ended, workspaceDiff, worktree] = [this.ended, this.#workspaceDiff, this.#worktree];
    const [evidence, wanted] = [[...this.#evidence.values()], [...this.#wanted]];
    return (
      ended && {
        ended,
        workspaceDiff,
        evidence,
        wanted,
        worktree,
        goal: this.goal,
        tookMs: this.#endedAtMs - this.#startedAtMs,
      }
    );
  }

  /** The command that carries the work on. `flags` are those that a resumed Run does not inherit. */
  next(flags: readonly string[] = []): string | undefined {
    const { ended } = this;
    if (!ended) return undefined;
    if (ended.status === "completed") return this.#worktree ? `qi worktree apply ${this.#session}` : undefined;
    const [action] = ended.unreconciled;
    if (this.goal?.status === "cancelled" && !action) return undefined;
    const resume = this.goal ? "qi goal resume" : "qi resume";
    const grants = this.#options?.allow.includes("write") ? [] : ["--allow write,execute"];
    if (ended.plan && !action) return ["qi plan accept", this.#session, ...grants, ...flags].join(" ");
    if (ended.reason === "review" && !action && this.goal) return ["qi goal accept", this.#session, ...flags].join(" ");
    if (ended.reason === "review" && !action) return ["qi resume", this.#session, "--accept", ...flags].join(" ");
    if (ended.reason === "question" && !action) return [resume, this.#session, ...flags, "--answer TEXT"].join(" ");
    if (action) return `qi reconcile ${this.#session} ${action} --as completed/failed`;
    if (this.isUserOperation) return undefined;
    return [resume, this.#session, ...(ended.reason === "denied" ? this.#widening(ended) : []), ...flags].join(" ");
  }

  lines(flags: readonly string[] = []): Line[] {
    const { ended } = this;
    if (!ended) return [];
    const { status, message, steps, openTodos } = ended;
    const facts = [
      statusOf(ended),
      ...(this.isUserOperation ? [] : [...(ended.plan ? [] : [this.#verdict(ended)]), ...this.#effort(steps)]),
      ...spending(ended),
      duration(this.#endedAtMs - this.#startedAtMs),
    ];
    const tone = status === "failed" ? "bad" : status !== "completed" ? "caution" : ended.verified ? "good" : "strong";
    const next = this.next(flags);
    return [
      ...this.#changes(),
      ...(this.#startedTask
        ? [{ tone: "normal", text: `Tasks outlive the Run. To see or stop them: qi tasks ${this.#session}` } as const]
        : []),
      ...(this.#wanted.size > 0
        ? [
            {
              tone: "caution",
              text: oneLine(
                `Not granted, and wanted by a call: ${[...this.#wanted].slice(0, MAX_NAMED_FILES).join(" ")}`,
                600,
              ),
            } as const,
          ]
        : []),
      ...(openTodos.length > 0
        ? [
            {
              tone: "caution",
              text: oneLine(`${count(openTodos.length, "todo")} still open: ${openTodos.join("; ")}`, 600),
            } as const,
          ]
        : []),
      ...(this.goal?.assertions ?? []).map(
        ({ text, met }): Line => ({ tone: met ? "good" : "normal", text: `[${met ? "x" : " "}] ${oneLine(text)}` }),
      ),
      ...(this.#winner && !this.#workspaceDiff?.changed
        ? [{ tone: "normal", text: `To see the winner: qi diff ${this.#winner}` } as const]
        : []),
      { tone, text: facts.join(" · ") },
      ...(message ? [{ tone, text: oneLine(message, 900) } as const] : []),
      ...(next
        ? [
            {
              tone: "strong",
              text: oneLine(`${this.#lead(ended)}: ${next}`, 2000),
            } as const,
          ]
        : []),
    ];
  }

  /** A Run with no Steps of its own has nothing to count. */
  #effort(steps: number): string[] {
    return [
      ...(this.goal ? [count(this.goal.runs, "Run")] : []),
      ...(steps > 0 || !this.#led ? [count(steps, "step")] : []),
    ];
  }

  #lead({ unreconciled, reason, status, plan }: RunEnded): string {
    if (status === "completed")
      return `The workspace is untouched. To drop the result: qi worktree drop ${this.#session}. To keep it`;
    if (unreconciled.length > 0) return `After a look at qi reconcile ${this.#session}, to settle it`;
    if (plan) return `To ask for changes: qi plan revise ${this.#session} TEXT. To carry it out`;
    return reason === "review" ? `After a look at qi diff ${this.#session}, to accept` : "To go on";
  }

  #widening({ missing }: RunEnded): string[] {
    const options = this.#options;
    const blocking = this.#blocking ? [this.#blocking] : [];
    if (!options || missing.length === 0) return blocking;
    const lacking = missing.filter(
      (name) => !options.allow.includes(name) && !(name === "verify" && options.verify.length > 0),
    );
    return [
      ...(lacking.length > 0 ? [`--allow ${lacking.join(",")}`] : []),
      ...blocking,
      ...(options.mode === "agent" ? [] : ["--mode agent"]),
      ...(options.safe ? ["--no-safe"] : []),
    ];
  }

  #verdict({ verified, status }: RunEnded): string {
    const evidence = [...this.#evidence.values()];
    if (verified) return `verified: ${evidence.map(({ command }) => oneLine(command, 60)).join(", ")} exited 0`;
    const failed = evidence.findLast(({ passed }) => !passed);
    if (failed?.putBack.length) return "not verified: the check passes only as changed";
    if (failed)
      return `not verified: ${oneLine(failed.command, 60)} ${failed.exitCode === undefined ? "failed" : `exited ${failed.exitCode}`}`;
    if (status !== "completed") return "not verified";
    if (this.goal) return "accepted by you";
    if (this.#checks === 0) return "not verified: no check";
    return `not verified: ${hasChanges(this.#workspaceDiff) ? "no source file changed" : "no change was seen"}, so no check ran`;
  }

  #changes(): Line[] {
    const workspaceDiff = this.#workspaceDiff;
    if (workspaceDiff?.problem)
      return [{ tone: "caution", text: `Changed files are not known: ${oneLine(workspaceDiff.problem, 300)}` }];
    const notes = describeSurvey(sayInEnglish, workspaceDiff);
    if (!workspaceDiff?.changed) return notes;
    // What was lost matters most, so it is named first.
    const names = workspaceDiff.changes
      .toSorted((a, b) => Number(b.kind === "deleted") - Number(a.kind === "deleted"))
      .slice(0, MAX_NAMED_FILES)
      .map(({ path, kind }) => oneLine(path) + (kind === "modified" ? "" : ` (${kind})`));
    const more = workspaceDiff.changed > names.length ? `, and ${workspaceDiff.changed - names.length} more` : "";
    return [
      { tone: "normal", text: `${count(workspaceDiff.changed, "file")} changed: ${names.join(", ")}${more}` },
      ...notes,
    ];
  }
}
