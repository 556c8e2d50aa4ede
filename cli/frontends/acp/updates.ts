// A Session's events as an editor's updates.

import { resolve } from "node:path";
import type { ContentBlock, SessionUpdate, ToolCall, ToolCallContent, ToolKind } from "@agentclientprotocol/sdk";
import { parsePatch } from "diff";
import { currentModel } from "../../../proto/domain/model-in-use.ts";
import { isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type { Event, StepCompleted } from "../../../proto/gen/qi/v1/events.ts";
import type { Preview, Todo } from "../../../proto/gen/qi/v1/types.ts";
import { type ActionView, argumentsOf, isHook, isSilent, OpenActions, runsCommand } from "../../client/actions.ts";
import { describeProblem, type Language } from "../../client/problem-words/index.ts";
import { RunSummary } from "../../client/run-summary.ts";
import { hasChanges } from "../../view/changes.ts";
import { drawEndingAsText } from "../../view/headless/ending.ts";
import { fenced } from "../../view/markdown.ts";
import { oneLine, revealHidden } from "../../view/text.ts";

const KINDS: Record<string, ToolKind> = {
  read: "read",
  grep: "search",
  find: "search",
  remove: "delete",
  move: "move",
};
const NEEDS: Record<string, ToolKind> = { write: "edit", execute: "execute", verify: "execute", network: "fetch" };
const CHUNKS = { answer: "agent_message_chunk", thinking: "agent_thought_chunk" } as const;

export class UpdateTranslator {
  readonly #summary: RunSummary;
  readonly #actions = new OpenActions();
  /** In a replay, the editor is told the prompts too. */
  readonly #replay: boolean;
  readonly #language: Language;
  /** What has streamed of the current Step. */
  #streamed = { answer: "", thinking: "" };

  constructor(session: string, replay: boolean, language: Language) {
    this.#summary = new RunSummary(session);
    this.#replay = replay;
    this.#language = language;
  }

  stream({ kind, text }: Preview): SessionUpdate[] {
    if (kind !== "answer" && kind !== "thinking") return [];
    this.#streamed[kind] += text;
    return [{ sessionUpdate: CHUNKS[kind], content: textBlock(text) }];
  }

  add(event: Event): SessionUpdate[] {
    const { body } = event;
    const action = this.#actions.add(event);
    this.#summary.add(event);
    switch (body?.$case) {
      case "runStarted":
        return this.#replay && !body.value.continuation && body.value.prompt
          ? [messageChunk("user", body.value.prompt)]
          : [];
      case "runSteered":
        return [messageChunk("user", body.value.text)];
      case "stepStarted":
        this.#streamed = { answer: "", thinking: "" };
        return [];
      case "stepCompleted":
        return this.#completed(body.value);
      case "todosUpdated":
        return [planOf(body.value.todos)];
      case "runEnded":
        return this.#describeEnding();
      case "actionProposed":
        return action && !isHook(action) ? [{ sessionUpdate: "tool_call", ...toolCallOf(action) }] : [];
      case "actionStarted":
        return action && !isHook(action) ? [{ sessionUpdate: "tool_call_update", ...toolCallOf(action) }] : [];
      case "actionSettled":
        if (!action || isSilent(action)) return [];
        if (isHook(action)) return [{ sessionUpdate: "tool_call", ...toolCallOf(action) }];
        return [{ sessionUpdate: "tool_call_update", ...toolCallOf(action) }];
      default:
        return [];
    }
  }

  /** What streamed may be only a start, or that of a try that failed. */
  #completed({ text, reasoning, usage, windowTokens }: StepCompleted): SessionUpdate[] {
    const rest = (kind: keyof typeof CHUNKS, whole = ""): SessionUpdate[] => {
      const sent = this.#streamed[kind];
      const more = whole.startsWith(sent) ? whole.slice(sent.length) : whole && `\n\n${whole}`;
      return more ? this.stream({ kind, text: more }) : [];
    };
    const size = currentModel(this.#summary.model)?.windowTokens || windowTokens;
    const used = (usage?.input ?? 0) + (usage?.output ?? 0);
    return [
      ...rest("thinking", reasoning?.text),
      ...rest("answer", text),
      ...(size ? [{ sessionUpdate: "usage_update", used, size } as const] : []),
    ];
  }

  /** The runtime adds its own words to the Run, unless that was a plain answer. */
  #describeEnding(): SessionUpdate[] {
    const { ending } = this.#summary;
    if (!ending) return [];
    const { started, ended, workspaceDiff, evidence } = ending;
    if (ended.status === "cancelled" && ended.unreconciled.length === 0) return [];
    const planOrQuestion = ended.plan?.text ?? (ended.reason === "question" && describeProblem(ended, this.#language));
    if (planOrQuestion) return [messageChunk("agent", `\n\n${planOrQuestion}`)];
    const hasNews =
      hasChanges(workspaceDiff) || workspaceDiff?.agedOut || evidence.length > 0 || isUserOperation(started);
    if (ended.status === "completed" && !hasNews) return [];
    const lines = drawEndingAsText(ending, { language: this.#language }).map(({ text }) => text);
    return [messageChunk("agent", `\n\n${fenced(lines.join("\n"))}`)];
  }
}

export function textBlock(text: string): ContentBlock {
  return { type: "text", text };
}

export function messageChunk(by: "user" | "agent", text: string): SessionUpdate {
  return { sessionUpdate: `${by}_message_chunk`, content: textBlock(text) };
}

/** An editor shows text as Markdown, so a command and an output go in a code block. */
export function codeBlock(text: string): ToolCallContent {
  return { type: "content", content: textBlock(fenced(text)) };
}

export function toolCallOf(action: ActionView): ToolCall {
  const { tool, prepared, result, asked, startedAtMs } = action;
  const files = prepared?.resources.flatMap(({ kind, name }) => (kind === "file" ? name : [])) ?? [];
  const diff = result ? result.diff : asked?.diff;
  const path = resolve(prepared?.workspace ?? "", files[0] ?? "");
  const command = runsCommand(action) ? [codeBlock(revealHidden(prepared?.resources[0]?.name ?? ""))] : [];
  const hunks = diff && files.length === 1 ? hunksOf(path, diff) : [];
  const shown = diff || result?.output;
  return {
    toolCallId: action.action,
    title: `${tool} ${oneLine(prepared?.summary ?? "").replace(/[\\`*[\]<]/g, "\\$&")}`.trim(),
    kind: (Object.hasOwn(KINDS, tool) ? KINDS[tool] : NEEDS[prepared?.capability ?? ""]) ?? "other",
    status: result
      ? // A question that the next message answers has done its work.
        result.outcome === "completed" || (tool === "ask" && result.outcome === "cancelled")
        ? "completed"
        : "failed"
      : startedAtMs
        ? "in_progress"
        : "pending",
    locations: files.map((each) => ({ path: each })),
    rawInput: argumentsOf(action),
    rawOutput: result && { outcome: result.outcome, code: result.code, output: result.output },
    content: [...command, ...(hunks.length > 0 ? hunks : shown ? [codeBlock(shown)] : [])],
  };
}

/** Each hunk as it was and as it is. None, for a diff that was cut short. */
function hunksOf(path: string, diff: string): ToolCallContent[] {
  const side = (lines: string[], sign: string): string =>
    lines.flatMap((line) => (line[0] === " " || line[0] === sign ? `${line.slice(1)}\n` : [])).join("");
  try {
    return parsePatch(diff).flatMap(({ hunks }) =>
      hunks.map(({ lines, oldLines }) => ({
        type: "diff" as const,
        path,
        oldText: oldLines > 0 ? side(lines, "-") : null,
        newText: side(lines, "+"),
      })),
    );
  } catch {
    return [];
  }
}

function planOf(todos: readonly Todo[]): SessionUpdate {
  const entries = todos.flatMap(({ title: content, status }) =>
    status === "dropped"
      ? []
      : ({ content, priority: "medium", status: status === "done" ? "completed" : status } as const),
  );
  return { sessionUpdate: "plan", entries };
}
