// The facts that must outlast every compaction: the user's messages, changed files, checks, todos and skills. They are
// folded from events, so that no model's summary has to carry them.

import type { EventBody } from "../../proto/domain/events.ts";
import { asKind, isScripted, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { Evidence, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { FileChange, Memory, Result, Todo } from "../../proto/gen/qi/v1/types.ts";
import { RESUME_PROMPT } from "../core/notes-to-model.ts";

const MAX_ERRORS = 20;
const ERROR_CHARS = 300;

/** Something that the user wrote. */
export interface Instruction {
  seq: number;
  run: string;
  text: string;
  /** What it is in answer to. */
  about?: string;
  attachments?: string[];
}

/** A text, and the event that has it. */
export interface LoggedText {
  seq: number;
  text: string;
}

export class Ledger {
  readonly instructions: Instruction[] = [];
  /** The Runs that completed. */
  readonly finished: Set<string> = new Set();
  /** Each compaction's summary. None is ever written from another. */
  readonly summaries: LoggedText[] = [];
  /** The files that the Session has changed, the latest last. */
  readonly changes: Map<string, FileChange["kind"]> = new Map();
  /** Each check's latest result, and whether an effect may have changed files since. */
  readonly evidence: Map<string, Evidence & { outdated: boolean }> = new Map();
  /** The memories that the model has been told of, as they were then. */
  readonly memories: Map<string, Memory> = new Map();
  /** The latest calls that did not complete. */
  readonly errors: string[] = [];
  /** Results that outlast compactions, such as skills, by name. The latest last. */
  readonly pinnedResults: Map<string, LoggedText> = new Map();
  todos: Todo[] = [];
  /** The model's latest Run, as last amended, and the seq of its first prompt. */
  run: RunStarted | undefined;
  runSeq = 0;
  /** The Run that last changed the todos. */
  todosRun = "";
  private pendingMemories: readonly Memory[] = [];
  private isInUserOperation = false;
  private readonly questions = new Map<string, string>();

  add(body: EventBody, seq: number): void {
    switch (body.$case) {
      case "runStarted":
      case "runResumed":
        this.#beginRun(body.value, body.$case === "runStarted", seq);
        return;
      case "stepStarted":
        for (const memory of this.pendingMemories) this.memories.set(memory.id, memory);
        this.pendingMemories = [];
        return;
      case "runAmended":
        this.run &&= { ...this.run, options: body.value.options };
        return;
      case "runSteered":
        this.#addInstruction(seq, body.value.text);
        return;
      case "actionAsked":
        this.questions.set(body.value.action, body.value.question?.text ?? "");
        return;
      case "actionAnswered": {
        const question = this.questions.get(body.value.action);
        this.#addInstruction(seq, body.value.text, { about: question ? `answering: ${question}` : "refusing a call" });
        return;
      }
      case "runEnded":
        this.questions.clear();
        if (!this.isInUserOperation && body.value.status === "completed") this.finished.add(body.value.run);
        return;
      case "contextCompacted":
        if (body.value.summary) this.summaries.push({ seq, text: body.value.summary });
        return;
      case "workspaceDiffed":
        for (const { path, kind } of body.value.changes) {
          this.changes.delete(path);
          this.changes.set(path, kind);
        }
        return;
      case "evidenceRecorded":
        this.evidence.set(body.value.check, { ...body.value, outdated: false });
        return;
      case "actionDecided":
        if (body.value.decision?.grant && ["write", "execute"].includes(body.value.prepared?.capability ?? ""))
          for (const each of this.evidence.values()) each.outdated = true;
        return;
      case "actionSettled":
        if (body.value.result) this.#addResult(body.value.tool, body.value.result, seq);
        return;
      case "todosUpdated":
        this.todos = body.value.todos;
        this.todosRun = this.run?.run ?? "";
        return;
      case "memoryRecorded":
        this.memories.set(body.value.id, body.value);
        return;
      default:
        return;
    }
  }

  /** The instructions since the last Run that completed. The latest Run may be carrying any of them on. */
  get unfinished(): Instruction[] {
    return this.instructions.slice(this.instructions.findLastIndex(({ run }) => this.finished.has(run)) + 1);
  }

  #beginRun(settings: RunStarted, isNew: boolean, seq: number): void {
    const { prompt, attachments, memories, continuation } = settings;
    this.isInUserOperation = isUserOperation(settings);
    if (this.isInUserOperation) return;
    this.run = settings;
    if (isNew) this.runSeq = seq;
    this.finished.delete(settings.run);
    if (prompt !== RESUME_PROMPT) this.#addInstruction(seq, prompt, { attachments });
    const willCallModel = !isScripted(settings) || asKind(settings, "workflow") !== undefined;
    if (!continuation) this.pendingMemories = willCallModel ? memories : [];
  }

  #addResult(tool: string, { pinnedAs, outcome, code, output }: Result, seq: number): void {
    if (pinnedAs) {
      this.pinnedResults.delete(pinnedAs);
      this.pinnedResults.set(pinnedAs, { seq, text: output });
    }
    if (outcome === "completed") return;
    this.errors.push(`e${seq} ${tool} ${outcome} ${code}: ${output.slice(-ERROR_CHARS)}`.toWellFormed());
    if (this.errors.length > MAX_ERRORS) this.errors.shift();
  }

  #addInstruction(seq: number, text: string, more: Partial<Instruction> = {}): void {
    if (text) this.instructions.push({ seq, run: this.run?.run ?? "", text, ...more });
  }
}
