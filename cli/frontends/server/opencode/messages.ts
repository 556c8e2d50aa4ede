// Draws a Session's timeline as OpenCode's messages and parts: one message for each prompt and for each Step. A part is
// one piece of a message, such as a text or a tool call.

import type { AssistantMessage, Message, Part } from "@opencode-ai/sdk/v2";
import { currentModel } from "../../../../proto/domain/model-in-use.ts";
import { asKind, isUserOperation } from "../../../../proto/domain/run-kinds.ts";
import type { Event, RunStarted } from "../../../../proto/gen/qi/v1/events.ts";
import { type Preview, Usage } from "../../../../proto/gen/qi/v1/types.ts";
import { type ActionView, isHook, runsCommand } from "../../../client/actions.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import type { RunEnding } from "../../../client/run-summary.ts";
import { parseStructuredOutput } from "../../../view/answer.ts";
import type { Entry } from "../../../view/entries.ts";
import { drawEndingAsText, hasWorkToReport } from "../../../view/headless/ending.ts";
import { drawAside } from "../../../view/headless/entries.ts";
import { resultJson } from "../../../view/json.ts";
import { toCodeBlock } from "../../../view/markdown.ts";
import { nextCommand } from "../../../view/next-command.ts";
import { formatStatus } from "../../../view/text.ts";
import { Timeline } from "../../../view/timeline.ts";
import { type OpenCodeEvent, toAgentName, toOpenCodeTodos } from "./conversions.ts";
import { nameMessage, namePromptMessage } from "./message-ids.ts";
import { toToast } from "./toasts.ts";
import { toToolContent } from "./tool-parts.ts";

export interface MessageWithParts<Info extends Message = Message> {
  info: Info;
  parts: Part[];
}

/** A part without the ids that place it in a message. */
type PartContent<Each = Part> = Each extends Part ? Omit<Each, "id" | "sessionID" | "messageID"> : never;

/** Clients sort a message's parts by their ids, so each id ends in the part's position. */
const POSITIONS = { first: "0", reasoning: "1", text: "2", tool: "3", plan: "4", closing: "5", last: "9" };

export class MessageTranslator {
  /** The last `maxMessages` messages, oldest first. */
  readonly messages: MessageWithParts[] = [];
  /** The assistant's latest message. */
  reply: MessageWithParts<AssistantMessage> | undefined;
  readonly #session: string;
  readonly #workspace: string;
  readonly #maxMessages: number;
  readonly #timeline: Timeline;
  /** The id of the user's message that the assistant is replying to. */
  #parentId = "";
  #currentEvent = { seq: 0, timeMs: 0 };
  #outbox: OpenCodeEvent[] = [];

  constructor(session: string, workspace: string, maxMessages = 0) {
    this.#session = session;
    this.#workspace = workspace;
    this.#maxMessages = maxMessages;
    this.#timeline = new Timeline(session);
  }

  get #unfinishedReply(): MessageWithParts<AssistantMessage> | undefined {
    return this.reply?.info.time.completed ? undefined : this.reply;
  }

  /** Returns the OpenCode events to publish. Serialize them before the next call, which may mutate them. */
  add(event: Event): OpenCodeEvent[] {
    this.#currentEvent = event;
    for (const entry of this.#timeline.add(event)) this.#drawEntry(entry);
    return this.#outbox.splice(0);
  }

  /**
   * Emits streamed text in two forms. OpenCode's v1 client reads `delta` from the part's update. Its v2 client appends
   * the text of the delta event, and the update then overwrites the part with the same full text.
   */
  stream({ kind, text: delta }: Preview): OpenCodeEvent[] {
    if (kind === "waiting") {
      this.#emit("session.status", { status: { type: "retry", attempt: 1, message: delta, next: Date.now() } });
      return this.#outbox.splice(0);
    }
    if (kind === "output") {
      this.#streamOutput({ kind, text: delta });
      return this.#outbox.splice(0);
    }
    const reply = this.#unfinishedReply;
    if (!reply || (kind !== "answer" && kind !== "thinking")) return [];
    const type = kind === "answer" ? "text" : "reasoning";
    const existing = reply.parts.find((part) => part.type === type);
    const textSoFar = existing && "text" in existing ? existing.text : "";
    const { id: partID, messageID } = existing ?? this.#putText(reply, type, "");
    this.#emit("message.part.delta", { messageID, partID, field: "text", delta });
    this.#putText(reply, type, textSoFar + delta, { delta });
    return this.#outbox.splice(0);
  }

  /** A command's output is shown while it runs, in its call's part. */
  #streamOutput(preview: Preview): void {
    const timeline = this.#timeline;
    timeline.stream(preview);
    const { activity } = timeline;
    const isRunning = typeof activity === "object" && !activity.result && runsCommand(activity) && !isHook(activity);
    if (isRunning) this.#putToolPart(activity, timeline.preview?.text);
  }

  #drawEntry(entry: Entry): void {
    switch (entry.kind) {
      case "event":
        this.#drawEvent(entry.event);
        return;
      case "runStarted":
        if (!entry.run.continuation) this.#startRun(entry.run, entry.isResumed);
        return;
      case "prompt":
        if (entry.isSteering) this.#addUserMessage({ type: "text", text: entry.text });
        return;
      case "step":
        this.#finishReply();
        this.#putPart(this.#ensureReply(), POSITIONS.first, { type: "step-start" });
        return;
      case "actionStarted":
        // A hook is shown only after it finishes, and only if it failed or printed something.
        if (!isHook(entry.action)) this.#putToolPart(entry.action);
        return;
      case "action":
      case "operation":
        this.#putToolPart(entry.action);
        return;
      case "todos":
        this.#emit("todo.updated", { todos: toOpenCodeTodos(entry.todos) });
        return;
      default:
        // A retry is shown as the Session's status.
        if (this.#timeline.retryAtMs) return;
        for (const { text, tone } of drawAside(entry))
          this.#outbox.push(toToast(tone === "caution" ? "warning" : "info", text));
    }
  }

  /** Draws what OpenCode's clients need and the timeline has no entry for. */
  #drawEvent({ body, timeMs }: Event): void {
    const { actions, run, summary } = this.#timeline;
    switch (body?.$case) {
      case "actionProposed":
      case "actionAsked": {
        const action = actions.open.get(body.value.action);
        if (action && !isHook(action)) this.#putToolPart(action);
        return;
      }
      case "stepRetried": {
        const { retry: attempt, message, waitMs } = body.value;
        for (const part of this.#unfinishedReply?.parts ?? []) if ("text" in part) part.text = "";
        this.#emit("session.status", { status: { type: "retry", attempt, message, next: timeMs + waitMs } });
        return;
      }
      case "stepResumed":
        this.#emit("session.status", { status: { type: "busy" } });
        return;
      case "stepCompleted": {
        const reply = this.#ensureReply();
        const { text, reasoning, usage, costUsd = 0, finish } = body.value;
        if (reasoning?.text) this.#putText(reply, "reasoning", reasoning.text, { end: timeMs });
        if (text) this.#putText(reply, "text", text, { end: timeMs });
        Object.assign(reply.info, { cost: costUsd, tokens: toTokenCounts(usage), finish });
        return;
      }
      case "contextCompacted":
        if (isUserOperation(run)) this.#putText(this.#ensureReply(), "text", body.value.summary, { end: timeMs });
        this.#emit("session.compacted", {});
        return;
      case "runEnded":
        if (summary.ending) this.#endRun(summary.ending);
        return;
    }
  }

  #startRun(run: RunStarted, isResumed: boolean): void {
    const { request, prompt } = run;
    // Clients hide a synthetic text. The user's own command is shown by its call.
    const synthetic = isResumed || asKind(run, "command") !== undefined;
    const content: PartContent = asKind(run, "compact")
      ? { type: "compaction", auto: false }
      : { type: "text", text: prompt, synthetic };
    this.#addUserMessage(content, namePromptMessage(this.#session, request, this.#currentEvent.seq));
    this.#emit("session.status", { status: { type: "busy" } });
  }

  #putToolPart(action: ActionView, liveOutput?: string): void {
    const reply = this.#ensureReply();
    if (action.by === "model") reply.info.finish = "tool-calls";
    // An Action's id is "a" and a number. Zero-padding the number makes the parts sort in order.
    const position = POSITIONS.tool + action.action.slice(1).padStart(8, "0");
    this.#putPart(reply, position, toToolContent(action, this.#currentEvent.timeMs, liveOutput));
  }

  #endRun(ending: RunEnding): void {
    const { ended } = ending;
    const reply = this.#ensureReply();
    // `opencode run` prints only a text that has ended.
    const time = { start: this.#currentEvent.timeMs, end: this.#currentEvent.timeMs };
    if (ended.plan) this.#putPart(reply, POSITIONS.plan, { type: "text", text: ended.plan.text, time });
    if (hasWorkToReport(ending)) {
      const lines = drawEndingAsText(ending).map(({ text }) => text);
      this.#putPart(reply, POSITIONS.closing, {
        type: "text",
        text: toCodeBlock(lines.join("\n")),
        synthetic: true,
        time,
      });
    }
    const error = toOpenCodeError(ending);
    Object.assign(reply.info, { error, structured: parseStructuredOutput(ending), qi: resultJson(ending) });
    this.#finishReply();
    if (error) this.#emit("session.error", { error });
    this.#emit("session.status", { status: { type: "idle" } });
    this.#emit("session.idle", {});
  }

  #describeModel(): { providerID: string; modelID: string; agent: string } {
    const { model } = this.#timeline.summary;
    const { provider: providerID = "", model: modelID = "" } = currentModel(model) ?? {};
    return { providerID, modelID, agent: toAgentName(model.options?.mode) };
  }

  #addUserMessage(content: PartContent, id = this.#makeMessageId()): void {
    const { providerID, modelID, agent } = this.#describeModel();
    this.#parentId = id;
    const message = this.#addMessage({
      id,
      sessionID: this.#session,
      time: { created: this.#currentEvent.timeMs },
      agent,
      role: "user",
      model: { providerID, modelID },
    });
    this.#putPart(message, POSITIONS.first, content);
  }

  /** Returns the assistant's unfinished message, and starts one if there is none. */
  #ensureReply(): MessageWithParts<AssistantMessage> {
    const unfinished = this.#unfinishedReply;
    if (unfinished) return unfinished;
    const { providerID, modelID, agent } = this.#describeModel();
    this.reply = this.#addMessage<AssistantMessage>({
      id: this.#makeMessageId(),
      sessionID: this.#session,
      role: "assistant",
      parentID: this.#parentId,
      providerID,
      modelID,
      mode: agent,
      agent,
      cost: 0,
      tokens: toTokenCounts(),
      time: { created: this.#currentEvent.timeMs },
      path: { cwd: this.#workspace, root: this.#workspace },
      summary: asKind(this.#timeline.run, "compact") && true,
    });
    return this.reply;
  }

  #finishReply(): void {
    const reply = this.#unfinishedReply;
    if (!reply) return;
    const { info } = reply;
    const { finish: reason, cost, tokens } = info;
    if (reason) this.#putPart(reply, POSITIONS.last, { type: "step-finish", reason, cost, tokens });
    info.time.completed = this.#currentEvent.timeMs;
    this.#emit("message.updated", { info });
  }

  #addMessage<Info extends Message>(info: Info): MessageWithParts<Info> {
    const message = { info, parts: [] };
    this.messages.push(message);
    if (this.messages.length > this.#maxMessages) this.messages.shift();
    this.#emit("message.updated", { info: structuredClone(info) });
    return message;
  }

  #putText(
    reply: MessageWithParts,
    type: "text" | "reasoning",
    text: string,
    { delta, end }: { delta?: string; end?: number } = {},
  ): Part {
    const time = { start: reply.info.time.created, end };
    return this.#putPart(reply, POSITIONS[type], { type, text, time }, delta);
  }

  /** Adds a part to a message in the order of the ids, or replaces the part that has that position. */
  #putPart({ info, parts }: MessageWithParts, position: string, content: PartContent, delta?: string): Part {
    const id = `prt${info.id.slice("msg".length)}_${position}`;
    const part = { id, sessionID: this.#session, messageID: info.id, ...content } as Part;
    const index = parts.findIndex((each) => each.id >= id);
    if (index < 0) parts.push(part);
    else if (parts[index]?.id === id) parts[index] = part;
    else parts.splice(index, 0, part);
    this.#emit("message.part.updated", { part, delta, time: this.#currentEvent.timeMs });
    return part;
  }

  #makeMessageId(): string {
    return nameMessage(this.#session, this.#currentEvent.seq);
  }

  #emit(type: string, properties: object): void {
    this.#outbox.push({ type, properties: { sessionID: this.#session, ...properties } });
  }
}

/** Returns the events that give a client a whole message. */
export function toMessageEvents({ info, parts }: MessageWithParts): OpenCodeEvent[] {
  const { sessionID } = info;
  return [
    { type: "message.updated", properties: { sessionID, info } },
    ...parts.map((part) => ({
      type: "message.part.updated",
      properties: { sessionID, part, time: info.time.created },
    })),
  ];
}

function toOpenCodeError(ending: RunEnding): object | undefined {
  const { ended } = ending;
  if (ended.status === "completed") return undefined;
  const needsVerb = ended.status === "parked" || ended.status === "cancelled";
  const status = needsVerb ? `is ${formatStatus(ended)}` : formatStatus(ended);
  const lines = [`The Run ${status}.`, describeProblem(ended), nextCommand(ending)];
  const name = ended.status === "cancelled" ? "MessageAbortedError" : "UnknownError";
  return { name, data: { message: lines.filter(Boolean).join("\n") } };
}

/** OpenCode's count of input tokens leaves out the cached ones. */
function toTokenCounts({ input, output, cached }: Usage = Usage.create()): AssistantMessage["tokens"] {
  return { input: input - cached, output, reasoning: 0, cache: { read: cached, write: 0 } };
}
