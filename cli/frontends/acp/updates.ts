// Draws a Session's timeline as the updates of the Agent Client Protocol.

import type { PlanEntry, SessionUpdate } from "@agentclientprotocol/sdk";
import { currentModel } from "../../../proto/domain/model-in-use.ts";
import { isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type { Event, StepCompleted } from "../../../proto/gen/qi/v1/events.ts";
import type { Preview, Todo } from "../../../proto/gen/qi/v1/types.ts";
import { type ActionView, isHook } from "../../client/actions.ts";
import { describeProblem, type Language } from "../../client/problem-words/index.ts";
import type { RunEnding } from "../../client/run-summary.ts";
import type { Entry } from "../../view/entries.ts";
import { drawEndingAsText, hasWorkToReport } from "../../view/headless/ending.ts";
import { drawAside } from "../../view/headless/entries.ts";
import { toCodeBlock } from "../../view/markdown.ts";
import { oneLine } from "../../view/text.ts";
import { Timeline } from "../../view/timeline.ts";
import { messageChunk, textBlock } from "./content.ts";
import { loadDiffs, type ReadArtifact } from "./diffs.ts";
import { toToolCall } from "./tool-calls.ts";

const MAX_ASIDE_CHARS = 800;
const CHUNK_TYPES = { answer: "agent_message_chunk", thinking: "agent_thought_chunk" } as const;

export interface TranslatorOptions {
  /** A replay of history also sends the user's prompts, and leaves out asides, which are Qi's own words to the user. */
  isReplay: boolean;
  language: Language;
  readArtifact: ReadArtifact;
}

export class UpdateTranslator {
  readonly #timeline: Timeline;
  readonly #options: TranslatorOptions;
  /** The text of the current Step that the editor has been sent so far. */
  #streamed = { answer: "", thinking: "" };

  constructor(session: string, options: TranslatorOptions) {
    this.#timeline = new Timeline(session);
    this.#options = options;
  }

  stream({ kind, text }: Preview): SessionUpdate[] {
    if (kind === "waiting") return [asideChunk(text)];
    if (kind !== "answer" && kind !== "thinking") return [];
    this.#streamed[kind] += text;
    return [{ sessionUpdate: CHUNK_TYPES[kind], content: textBlock(text) }];
  }

  async add(event: Event): Promise<SessionUpdate[]> {
    const updates: SessionUpdate[] = [];
    for (const entry of this.#timeline.add(event)) updates.push(...(await this.#drawEntry(entry)));
    return updates;
  }

  async #drawEntry(entry: Entry): Promise<SessionUpdate[]> {
    const { isReplay, language } = this.#options;
    switch (entry.kind) {
      case "event":
        return this.#drawEvent(entry.event);
      case "prompt":
        return entry.text && (isReplay || entry.isSteering) ? [messageChunk("user", entry.text)] : [];
      case "step":
        this.#streamed = { answer: "", thinking: "" };
        return [];
      case "actionStarted":
        return isHook(entry.action) ? [] : this.#drawCall("tool_call_update", entry.action);
      case "action":
      case "operation":
        // A hook is first shown when it has settled, since one that passes in silence is not shown at all.
        return this.#drawCall(isHook(entry.action) ? "tool_call" : "tool_call_update", entry.action);
      case "todos":
        return [toPlanUpdate(entry.todos)];
      default:
        return isReplay ? [] : drawAside(entry, language).map(({ text }) => asideChunk(text));
    }
  }

  /** An editor also needs a call that is only proposed, the rest of a streamed text, and the end of a user operation. */
  async #drawEvent({ body }: Event): Promise<SessionUpdate[]> {
    const { actions, summary } = this.#timeline;
    switch (body?.$case) {
      case "actionProposed": {
        const action = actions.open.get(body.value.action);
        return action && !isHook(action) ? this.#drawCall("tool_call", action) : [];
      }
      case "stepCompleted":
        return this.#completeStep(body.value);
      case "runEnded":
        return summary.ending ? drawEnding(summary.ending, this.#options.language) : [];
      default:
        return [];
    }
  }

  async #drawCall(sessionUpdate: "tool_call" | "tool_call_update", action: ActionView): Promise<SessionUpdate[]> {
    const call = toToolCall(action, await loadDiffs(action, this.#options.readArtifact));
    return [{ sessionUpdate, ...call } as SessionUpdate];
  }

  #completeStep({ text, reasoning, usage, windowTokens }: StepCompleted): SessionUpdate[] {
    const updates = [...this.#streamRest("thinking", reasoning?.text ?? ""), ...this.#streamRest("answer", text)];
    const size = currentModel(this.#timeline.summary.model)?.windowTokens || windowTokens;
    const used = (usage?.input ?? 0) + (usage?.output ?? 0);
    if (size) updates.push({ sessionUpdate: "usage_update", used, size });
    return updates;
  }

  /**
   * Sends the part of the final text that has not been streamed. If the streamed text is not a prefix of it (the model
   * call was retried), the whole text is sent again.
   */
  #streamRest(kind: keyof typeof CHUNK_TYPES, fullText: string): SessionUpdate[] {
    const sent = this.#streamed[kind];
    if (fullText === "" || fullText === sent) return [];
    const text = fullText.startsWith(sent) ? fullText.slice(sent.length) : `\n\n${fullText}`;
    return this.stream({ kind, text });
  }
}

/** Returns a message that summarises how the Run ended, unless the Run only answered and changed nothing. */
function drawEnding(ending: RunEnding, language: Language): SessionUpdate[] {
  const { started, ended } = ending;
  if (ended.status === "cancelled" && ended.unreconciled.length === 0) return [];
  const planOrQuestion = ended.plan?.text ?? (ended.reason === "question" && describeProblem(ended, language));
  if (planOrQuestion) return [messageChunk("agent", `\n\n${planOrQuestion}`)];
  if (ended.status === "completed" && !hasWorkToReport(ending) && !isUserOperation(started)) return [];
  const lines = drawEndingAsText(ending, { language }).map(({ text }) => text);
  return [messageChunk("agent", `\n\n${toCodeBlock(lines.join("\n"))}`)];
}

/** The protocol has no update for an aside, so it is sent as code: a provider's words must not be drawn as Markdown. */
function asideChunk(text: string): SessionUpdate {
  return messageChunk("agent", `\n\n${toCodeBlock(oneLine(text, MAX_ASIDE_CHARS))}\n\n`);
}

function toPlanUpdate(todos: readonly Todo[]): SessionUpdate {
  const entries: PlanEntry[] = [];
  for (const { title, status } of todos) {
    if (status === "dropped") continue;
    entries.push({ content: title, priority: "medium", status: status === "done" ? "completed" : status });
  }
  return { sessionUpdate: "plan", entries };
}
