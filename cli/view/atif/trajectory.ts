// Folds a Session's events into a trajectory in ATIF.
import type { EventBody } from "../../../proto/domain/events.ts";
import { currentModel, foldModelInUse, NO_MODEL_YET } from "../../../proto/domain/model-in-use.ts";
import { isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type {
  ActionProposed,
  ContextCompacted,
  Event,
  RunStarted,
  StepCompleted,
} from "../../../proto/gen/qi/v1/events.ts";
import type { ModelChoice } from "../../../proto/gen/qi/v1/types.ts";
import { VERSION } from "../../../proto/sys/build.ts";
import { describeRewind } from "../rewinds.ts";
import { sayInEnglish } from "../words/index.ts";
import { ATIF_VERSION, type AtifResult, type AtifStep, type ToolDefinition, type Trajectory } from "./format.ts";
import {
  type Spending,
  toActionStep,
  toCall,
  toCompactionStep,
  toEndingStep,
  toFinalMetrics,
  toMetrics,
  toModelName,
  toResult,
  toToolDefinition,
} from "./parts.ts";

const NO_RUN_YET: AtifStep = { source: "system", message: "The Session has no Run." };

export class TrajectoryBuilder {
  readonly #session: string;
  readonly #steps: AtifStep[] = [];
  readonly #spendings: Spending[] = [];
  readonly #tools = new Map<string, ToolDefinition>();
  /** By Action. A result gets its place when the call is proposed, so that results come in the order of the calls. */
  readonly #results = new Map<string, AtifResult>();
  /** By each child's Session, the Action that started it. */
  readonly #children = new Map<string, string>();
  /** What the user has said to a live Run, and no Step has yet passed on to the model. */
  readonly #unsentSteering: string[] = [];
  #model = NO_MODEL_YET;
  #lastReply: AtifStep | undefined;
  /** The time of the event that is being added. */
  #timestamp = "";

  constructor(session: string) {
    this.#session = session;
  }

  get childSessions(): string[] {
    return [...this.#children.keys()];
  }

  add({ body, timeMs }: Event): void {
    if (!body) return;
    this.#timestamp = new Date(timeMs).toISOString();
    this.#model = foldModelInUse(this.#model, body);
    this.#addBody(body);
  }

  /** Call this once, after the last event. `children` are the trajectories of those child Sessions that still exist. */
  finish(children: Trajectory[]): Trajectory {
    for (const { trajectory_id, session_id } of children) {
      const result = this.#results.get(this.#children.get(session_id) ?? "");
      if (!result) continue;
      result.subagent_trajectory_ref ??= [];
      result.subagent_trajectory_ref.push({ trajectory_id, session_id });
    }
    for (const message of this.#unsentSteering)
      this.#addStep({ source: "user", message, extra: { steering: "unsent" } });
    // ATIF demands at least one step.
    const steps = this.#steps.length > 0 ? this.#steps : [NO_RUN_YET];
    return {
      schema_version: ATIF_VERSION,
      session_id: this.#session,
      trajectory_id: this.#session,
      agent: {
        name: "qi",
        version: VERSION,
        model_name: toModelName(this.#model.options),
        tool_definitions: [...this.#tools.values()],
      },
      steps: steps.map((step, index) => ({ step_id: index + 1, ...step })),
      final_metrics: toFinalMetrics(this.#spendings, steps.length),
      subagent_trajectories: children.length > 0 ? children : undefined,
    };
  }

  #addBody(body: EventBody): void {
    switch (body.$case) {
      case "sessionForked":
        for (const step of this.#steps) step.is_copied_context = true;
        return;
      case "contextCheckpointed":
        for (const tool of body.value.tools) this.#tools.set(tool.name, toToolDefinition(tool));
        this.#addSystemText(body.value.system);
        return;
      case "contextCompacted":
        this.#addCompaction(body.value);
        return;
      case "contextRewound":
        this.#addSystemText(sayInEnglish(...describeRewind(body.value)));
        return;

      case "runStarted":
      case "runResumed":
        this.#addRunStart(body.value);
        return;
      case "runSteered":
        this.#unsentSteering.push(body.value.text);
        return;
      case "runAmended":
        this.#addSystemText(body.value.briefing);
        return;
      case "runEnded":
        this.#addStep(toEndingStep(body.value));
        return;

      case "stepStarted":
        for (const note of body.value.notes) this.#addNote(note);
        return;
      case "stepReminded":
        this.#addSystemText(body.value.text);
        return;
      case "stepCompleted":
        this.#addReply(body.value);
        return;

      case "actionProposed":
        this.#addAction(body.value);
        return;
      case "actionSettled": {
        const result = this.#results.get(body.value.action);
        if (result && body.value.result) Object.assign(result, toResult(body.value.result));
        return;
      }

      case "childStarted":
        this.#children.set(body.value.child, body.value.action);
        return;
      case "childEnded":
        this.#spendings.push(body.value);
        return;
      case "attemptChosen":
        this.#addSideCall("choice", body.value.why, body.value, currentModel(this.#model));
        return;

      // These add nothing to the conversation, or reach it as a call's result, a note or a Run's ending.
      case "sessionCreated":
      case "sessionRenamed":
      case "contextOverflowed":
      case "compactionRequested":
      case "runStopping":
      case "stepRetried":
      case "stepResumed":
      case "modelSwitched":
      case "modelPaused":
      case "actionDecided":
      case "actionStarted":
      case "actionReconciled":
      case "actionAsked":
      case "actionAnswered":
      case "workspaceDiffed":
      case "evidenceRecorded":
      case "branchSwitched":
      case "secretMasked":
      case "todosUpdated":
      case "memoryRecorded":
      case "planRevised":
      case "planReviewed":
      case "goalStarted":
      case "goalContinued":
      case "goalStopped":
      case "goalResumed":
      case "childWaited":
        return;
      default:
        body satisfies never;
    }
  }

  #addStep(fields: AtifStep): AtifStep {
    const step = { timestamp: this.#timestamp, ...fields };
    this.#steps.push(step);
    return step;
  }

  #addSystemText(message: string): void {
    if (message) this.#addStep({ source: "system", message });
  }

  /** A user's operation has no prompt, and shows as its Action. A continuation's prompt is Qi's, not the user's. */
  #addRunStart(started: RunStarted): void {
    if (isUserOperation(started)) return;
    const { run, recalled, prompt, attachments, briefing, continuation } = started;
    const message = [prompt, ...attachments].filter(Boolean).join("\n\n");
    this.#addSystemText(recalled);
    if (message) this.#addStep({ source: continuation ? "system" : "user", message, extra: { run } });
    this.#addSystemText(briefing);
  }

  /** Steering is placed where the model received it, which is after the reply that was under way. */
  #addNote(note: string): void {
    const index = this.#unsentSteering.indexOf(note);
    if (index < 0) {
      this.#addSystemText(note);
      return;
    }
    this.#unsentSteering.splice(index, 1);
    this.#addStep({ source: "user", message: note, extra: { steering: "sent" } });
  }

  #addReply(reply: StepCompleted): void {
    const model = currentModel(this.#model);
    this.#spendings.push(reply);
    this.#lastReply = this.#addStep({
      source: "agent",
      model_name: toModelName(model),
      reasoning_effort: model?.effort || undefined,
      message: reply.text,
      reasoning_content: reply.reasoning?.text || undefined,
      metrics: toMetrics(reply),
      llm_call_count: 1,
    });
  }

  #addAction(proposed: ActionProposed): void {
    const step = proposed.by === "model" && this.#lastReply ? this.#lastReply : this.#addStep(toActionStep(proposed));
    const result: AtifResult = { extra: { outcome: "unsettled" } };
    if (step.source === "agent") {
      step.tool_calls ??= [];
      step.tool_calls.push(toCall(proposed));
      result.source_call_id = proposed.action;
    }
    step.observation ??= { results: [] };
    step.observation.results.push(result);
    this.#results.set(proposed.action, result);
  }

  #addCompaction(compaction: ContextCompacted): void {
    const summarizer = this.#model.options?.summarizer ?? currentModel(this.#model);
    this.#addSideCall("summary", compaction.summary, compaction, summarizer);
    this.#addStep(toCompactionStep(compaction));
  }

  /**
   * Adds a model call outside the conversation, if one was made: for a compaction's summary, or for the choice of a
   * best-of-N's winner. Only an agent's step can hold what that cost.
   */
  #addSideCall(purpose: "summary" | "choice", message: string, spending: Spending, model?: ModelChoice): void {
    this.#spendings.push(spending);
    if (!spending.usage?.input) return;
    const metrics = toMetrics(spending);
    this.#addStep({ source: "agent", model_name: toModelName(model), message, metrics, extra: { purpose } });
  }
}
