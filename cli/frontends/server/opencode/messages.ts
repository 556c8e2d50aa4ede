// A Session's events as OpenCode's messages and parts: one message for each prompt, and one for each Step.
// Their ids follow from the log, so they are the same whenever it is read.

import type { AssistantMessage, Message, Part, ToolState } from "@opencode-ai/sdk/v2";
import { currentModel } from "../../../../proto/domain/model-in-use.ts";
import { asKind, isUserOperation } from "../../../../proto/domain/run-kinds.ts";
import type { Event, RunStarted } from "../../../../proto/gen/qi/v1/events.ts";
import { type Preview, Usage } from "../../../../proto/gen/qi/v1/types.ts";
import { type ActionView, argumentsOf, isSilent, OpenActions } from "../../../client/actions.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import { type RunEnding, RunSummary } from "../../../client/run-summary.ts";
import { structuredOutputOf } from "../../../view/answer.ts";
import { resultJson } from "../../../view/json.ts";
import { nextCommand } from "../../../view/next-command.ts";
import { statusOf } from "../../../view/text.ts";
import { type OpenCodeEvent, toAgentName, toOpenCodeTodos } from "./conversions.ts";

export interface MessageWithParts<Info extends Message = Message> {
  info: Info;
  parts: Part[];
}

type Unplaced<Each = Part> = Each extends Part ? Omit<Each, "id" | "sessionID" | "messageID"> : never;

/** A client's own id for its message is kept as the id of the request. */
export const CLIENT_MESSAGE_ID = /^msg[\w-]{1,100}$/;

export class MessageTranslator {
  /** Oldest first, and no more than were asked for. */
  readonly messages: MessageWithParts[] = [];
  /** The latest. */
  reply: MessageWithParts<AssistantMessage> | undefined;
  readonly #session: string;
  readonly #workspace: string;
  readonly #kept: number;
  readonly #actions = new OpenActions();
  readonly #summary: RunSummary;
  #run: RunStarted | undefined;
  #parent = "";
  #at = { seq: 0, timeMs: 0 };
  #notices: OpenCodeEvent[] = [];

  constructor(session: string, workspace: string, kept = 0) {
    this.#session = session;
    this.#workspace = workspace;
    this.#kept = kept;
    this.#summary = new RunSummary(session);
  }

  get #open(): MessageWithParts<AssistantMessage> | undefined {
    return this.reply?.info.time.completed ? undefined : this.reply;
  }

  /** Returns what to tell subscribers. It must be written before the next event is added. */
  add(event: Event): OpenCodeEvent[] {
    this.#at = event;
    this.#summary.add(event);
    this.#fold(event, this.#actions.add(event));
    return this.#notices.splice(0);
  }

  /** The root client reads the delta in an update; the v2 client appends its own, and then gets the same whole. */
  stream({ kind, text: delta }: Preview): OpenCodeEvent[] {
    const reply = this.#open;
    const type = kind === "answer" ? "text" : "reasoning";
    if (!reply || (kind !== "answer" && kind !== "thinking")) return [];
    const before = reply.parts.find((part) => part.type === type);
    const sofar = before && "text" in before ? before.text : "";
    const { id: partID, messageID } = before ?? this.#say(reply, type, "");
    this.#tell("message.part.delta", { messageID, partID, field: "text", delta });
    this.#say(reply, type, sofar + delta, delta);
    return this.#notices.splice(0);
  }

  #fold({ body, timeMs }: Event, action: ActionView | undefined): void {
    switch (body?.$case) {
      case "runStarted":
      case "runResumed":
        this.#run = body.value;
        if (!body.value.continuation) this.#begin(body.value, body.$case === "runResumed");
        return;
      case "runSteered":
        this.#ask("", { type: "text", text: body.value.text });
        return;
      case "stepStarted":
        this.#close();
        this.#put(this.#answer(), "0", { type: "step-start" });
        return;
      case "stepRetried": {
        const { retry: attempt, message, waitMs } = body.value;
        for (const part of this.#open?.parts ?? []) if ("text" in part) part.text = "";
        this.#tell("session.status", { status: { type: "retry", attempt, message, next: timeMs + waitMs } });
        return;
      }
      case "stepCompleted": {
        const reply = this.#answer();
        const { text, reasoning, usage, costUsd = 0, finish } = body.value;
        if (reasoning?.text) this.#say(reply, "reasoning", reasoning.text, undefined, timeMs);
        if (text) this.#say(reply, "text", text, undefined, timeMs);
        Object.assign(reply.info, { cost: costUsd, tokens: tokensOf(usage), finish });
        return;
      }
      case "contextCompacted":
        if (isUserOperation(this.#run)) this.#say(this.#answer(), "text", body.value.summary, undefined, timeMs);
        this.#tell("session.compacted", {});
        return;
      case "todosUpdated":
        this.#tell("todo.updated", { todos: toOpenCodeTodos(body.value.todos) });
        return;
      case "runEnded": {
        const { ending } = this.#summary;
        if (ending) this.#end(ending);
        return;
      }
      default:
        if (action) this.#act(action, body?.$case);
    }
  }

  #begin(run: RunStarted, synthetic: boolean): void {
    const { request, prompt } = run;
    const part: Unplaced = asKind(run, "compact")
      ? { type: "compaction", auto: false }
      : { type: "text", text: prompt, synthetic };
    this.#ask(CLIENT_MESSAGE_ID.test(request) ? request : "", part);
    this.#tell("session.status", { status: { type: "busy" } });
  }

  #act(action: ActionView, type: string | undefined): void {
    const shown = action.hook === "no_hook" ? type !== "actionDecided" : action.result && !isSilent(action);
    if (!shown) return;
    const reply = this.#answer();
    if (action.by === "model") reply.info.finish = "tool-calls";
    const { action: callID, tool } = action;
    this.#put(reply, `3${callID.slice(1).padStart(8, "0")}`, {
      type: "tool",
      callID,
      tool,
      state: stateOf(action, this.#at.timeMs),
    });
  }

  #end(ending: RunEnding): void {
    const { ended } = ending;
    const reply = this.#answer();
    if (ended.plan) this.#put(reply, "4", { type: "text", text: ended.plan.text });
    const error = errorOf(ending);
    Object.assign(reply.info, { error, structured: structuredOutputOf(ending), qi: resultJson(ending) });
    this.#close();
    if (error) this.#tell("session.error", { error });
    this.#tell("session.status", { status: { type: "idle" } });
    this.#tell("session.idle", {});
  }

  #ask(own: string, part: Unplaced): void {
    const { provider: providerID = "", model: modelID = "" } = currentModel(this.#summary.model) ?? {};
    const mode = this.#summary.model.options?.mode;
    const time = { created: this.#at.timeMs };
    this.#parent = own || this.#newId();
    const info = { id: this.#parent, sessionID: this.#session, time, agent: toAgentName(mode) };
    this.#put(this.#start({ ...info, role: "user", model: { providerID, modelID } }), "0", part);
  }

  #answer(): MessageWithParts<AssistantMessage> {
    const { provider: providerID = "", model: modelID = "" } = currentModel(this.#summary.model) ?? {};
    const mode = this.#summary.model.options?.mode;
    this.reply =
      this.#open ??
      this.#start({
        id: this.#newId(),
        sessionID: this.#session,
        role: "assistant",
        parentID: this.#parent,
        providerID,
        modelID,
        mode: toAgentName(mode),
        agent: toAgentName(mode),
        cost: 0,
        tokens: tokensOf(),
        time: { created: this.#at.timeMs },
        path: { cwd: this.#workspace, root: this.#workspace },
        summary: asKind(this.#run, "compact") && true,
      });
    return this.reply;
  }

  #close(): void {
    const reply = this.#open;
    if (!reply) return;
    const { info } = reply;
    if (info.finish)
      this.#put(reply, "9", { type: "step-finish", reason: info.finish, cost: info.cost, tokens: info.tokens });
    info.time.completed = this.#at.timeMs;
    this.#tell("message.updated", { info });
  }

  #start<Info extends Message>(info: Info): MessageWithParts<Info> {
    const turn = { info, parts: [] };
    if (this.messages.push(turn) > this.#kept) this.messages.shift();
    this.#tell("message.updated", { info: structuredClone(info) });
    return turn;
  }

  #say(reply: MessageWithParts, type: "text" | "reasoning", text: string, delta?: string, end?: number): Part {
    return this.#put(
      reply,
      type === "text" ? "2" : "1",
      { type, text, time: { start: reply.info.time.created, end } },
      delta,
    );
  }

  /** Clients sort a message's parts by their ids. */
  #put({ info, parts }: MessageWithParts, place: string, content: Unplaced, delta?: string): Part {
    const id = `prt${info.id.slice(3)}_${place}`;
    const part = { id, sessionID: this.#session, messageID: info.id, ...content } as Part;
    const at = parts.findIndex((each) => each.id >= id);
    parts.splice(at < 0 ? parts.length : at, Number(parts[at]?.id === id), part);
    this.#tell("message.part.updated", { part, delta, time: this.#at.timeMs });
    return part;
  }

  #newId(): string {
    return `msg_${this.#session}_${String(this.#at.seq).padStart(9, "0")}`;
  }

  #tell(type: string, properties: object): void {
    this.#notices.push({ type, properties: { sessionID: this.#session, ...properties } });
  }
}

function errorOf(ending: RunEnding): object | undefined {
  const { ended } = ending;
  if (ended.status === "completed") return undefined;
  const status = statusOf(ended).replace(/^(?=parked|cancelled)/, "is ");
  const lines = [`The Run ${status}.`, describeProblem(ended), nextCommand(ending)];
  const name = ended.status === "cancelled" ? "MessageAbortedError" : "UnknownError";
  return { name, data: { message: lines.filter(Boolean).join("\n") } };
}

function stateOf(action: ActionView, nowMs: number): ToolState {
  const { result, startedAtMs, prepared } = action;
  const input = argumentsOf(action);
  const title = prepared?.summary ?? "";
  if (!result && startedAtMs) return { status: "running", input, title, time: { start: startedAtMs } };
  if (!result) return { status: "pending", input, raw: action.arguments };
  const { outcome, code, output, diff, exitCode: exit } = result;
  const ended = { input, metadata: { outcome, code, diff, exit }, time: { start: startedAtMs ?? nowMs, end: nowMs } };
  return outcome === "completed"
    ? { status: "completed", output, title, ...ended }
    : { status: "error", error: output, ...ended };
}

/** OpenCode counts the cached tokens apart. */
function tokensOf({ input, output, cached }: Usage = Usage.create()): AssistantMessage["tokens"] {
  return { input: input - cached, output, reasoning: 0, cache: { read: cached, write: 0 } };
}
