// A Session's events as an editor's updates.
import { resolve } from "node:path";
import type { ContentBlock, SessionUpdate, ToolCall, ToolCallContent, ToolKind } from "@agentclientprotocol/sdk";
import { parsePatch } from "diff";
import type { Event, StepCompleted } from "../../../proto/gen/qi/v1/events.ts";
import type { Preview, Todo } from "../../../proto/gen/qi/v1/types.ts";
import { Actions, type ActionView, argumentsOf, isHook, isSilent, runsCommand } from "../../view/actions.ts";
import { hasChanges } from "../../view/changes.ts";
import { fenced } from "../../view/markdown.ts";
import { RunSummary } from "../../view/run-summary.ts";
import { exact, oneLine } from "../../view/text.ts";

const KINDS: Record<string, ToolKind> = {
  read: "read",
  grep: "search",
  find: "search",
  remove: "delete",
  move: "move",
};
const NEEDS: Record<string, ToolKind> = { write: "edit", execute: "execute", verify: "execute", network: "fetch" };
const CHUNKS = { answer: "agent_message_chunk", thinking: "agent_thought_chunk" } as const;

export class Updates {
  readonly closing: RunSummary;
  readonly #actions = new Actions();
  /** In a replay, the editor is told the prompts too. */
  readonly #replay: boolean;
  /** Of the Step in hand. */
  #streamed = { answer: "", thinking: "" };
  #window = 0;

  constructor(session: string, replay: boolean) {
    this.closing = new RunSummary(session);
    this.#replay = replay;
  }

  stream({ kind, text }: Preview): SessionUpdate[] {
    if (kind !== "answer" && kind !== "thinking") return [];
    this.#streamed[kind] += text;
    return [{ sessionUpdate: CHUNKS[kind], content: textOf(text) }];
  }

  add(event: Event): SessionUpdate[] {
    const [{ body }, action] = [event, this.#actions.note(event)];
    this.closing.note(event);
    switch (body?.$case) {
      case "runStarted":
        this.#window = body.value.options?.windowTokens ?? 0;
        return this.#replay && !body.value.continuation && body.value.prompt ? [said("user", body.value.prompt)] : [];
      case "runSteered":
        return [said("user", body.value.text)];
      case "stepStarted":
        this.#streamed = { answer: "", thinking: "" };
        return [];
      case "stepCompleted":
        return this.#completed(body.value);
      case "todosUpdated":
        return [planOf(body.value.todos)];
      case "runEnded":
        return body.value.continues ? [] : this.#ending();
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
    const [size, used] = [this.#window || windowTokens, (usage?.input ?? 0) + (usage?.output ?? 0)];
    return [
      ...rest("thinking", reasoning?.text),
      ...rest("answer", text),
      ...(size ? [{ sessionUpdate: "usage_update", used, size } as const] : []),
    ];
  }

  /** The runtime's own word on the Run, unless that was a plain answer. */
  #ending(): SessionUpdate[] {
    const { ended, workspaceDiff, evidence = [] } = this.closing.ending ?? {};
    if (!ended || (ended.status === "cancelled" && ended.unreconciled.length === 0)) return [];
    const own = ended.plan?.text ?? (ended.reason === "question" && ended.message);
    if (own) return [said("agent", `\n\n${own}`)];
    const hasNews =
      hasChanges(workspaceDiff) || workspaceDiff?.agedOut || evidence.length > 0 || this.closing.isUserOperation;
    if (ended.status === "completed" && !hasNews) return [];
    return [
      said(
        "agent",
        `\n\n${fenced(
          this.closing
            .lines()
            .map(({ text }) => text)
            .join("\n"),
        )}`,
      ),
    ];
  }
}

export function textOf(text: string): ContentBlock {
  return { type: "text", text };
}

export function said(by: "user" | "agent", text: string): SessionUpdate {
  return { sessionUpdate: `${by}_message_chunk`, content: textOf(text) };
}

/** An editor shows text as Markdown, so a command and an output go in a code block. */
export function block(text: string): ToolCallContent {
  return { type: "content", content: textOf(fenced(text)) };
}

export function toolCallOf(action: ActionView): ToolCall {
  const { tool, prepared, result, asked, startedAtMs } = action;
  const files = prepared?.resources.flatMap(({ kind, name }) => (kind === "file" ? name : [])) ?? [];
  const [diff, path] = [result ? result.diff : asked?.diff, resolve(prepared?.workspace ?? "", files[0] ?? "")];
  const command = runsCommand(action) ? [block(exact(prepared?.resources[0]?.name ?? ""))] : [];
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
    content: [...command, ...(hunks.length > 0 ? hunks : shown ? [block(shown)] : [])],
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
