// Describes an Action as one of OpenCode's tool calls. Its clients choose how to draw a call by the tool's name, and
// look for fields of their own, so a tool of Qi's takes the name and the fields of its counterpart.
import type { ToolState } from "@opencode-ai/sdk/v2";
import * as z from "zod";
import type { Result } from "../../../../proto/gen/qi/v1/types.ts";
import { type ActionView, argumentsOf, runsCommand } from "../../../client/actions.ts";
import { listCautions } from "../../../view/approvals.ts";
import { nameAction } from "../../../view/headless/actions.ts";
import { MARKS } from "../../../view/marks.ts";
import { escapeInvisibleCharacters, oneLine, plain } from "../../../view/text.ts";
import { sayInEnglish } from "../../../view/words/index.ts";
import { toOpenCodeTodos } from "./conversions.ts";
import { describeCall, listFilePatches } from "./patches.ts";

export interface ToolContent {
  type: "tool";
  callID: string;
  tool: string;
  state: ToolState;
  metadata: { qiTool: string };
}

interface Call {
  tool: string;
  input: Record<string, unknown>;
  metadata?: Record<string, unknown>;
  /** This replaces the result's output. */
  output?: string;
}

/** OpenCode's terminal client shows this many lines of a command's output until it is clicked. */
const SHOWN_OUTPUT_LINES = 10;
const MAX_LIVE_OUTPUT_CHARS = 2000;

/** A `todo` call has only the items that are new or have changed. */
const GivenTodos = z.array(
  z.object({
    title: z.string(),
    status: z
      .enum(["pending", "in_progress", "done", "completed", "dropped"])
      .default("pending")
      .transform((status) => (status === "completed" ? "done" : status)),
  }),
);

/** `liveOutput` is what a command that still runs has printed. */
export function toToolContent(action: ActionView, nowMs: number, liveOutput = ""): ToolContent {
  const isCommand = action.tool === "shell" || runsCommand(action);
  const call = isCommand ? toCommandCall(action, liveOutput) : toCounterpart(action);
  const state = toToolState(action, call, nowMs);
  return { type: "tool", callID: action.action, tool: call.tool, state, metadata: { qiTool: action.tool } };
}

function toToolState(action: ActionView, { input, metadata, output }: Call, nowMs: number): ToolState {
  const { result, startedAtMs, prepared, asked } = action;
  const title = oneLine(prepared?.summary ?? "");
  const start = startedAtMs ?? nowMs;
  // OpenCode's approval dialog shows a call's input only if the call's status is not "pending".
  if (!result && (startedAtMs || asked)) return { status: "running", input, title, metadata, time: { start } };
  if (!result) return { status: "pending", input, raw: action.arguments };
  const { outcome, code, exitCode: exit } = result;
  const ended = { input, metadata: { outcome, code, exit, ...metadata }, time: { start, end: nowMs } };
  // To OpenCode, a command that has exited is completed, whatever its exit status.
  return outcome === "completed" || exit !== undefined
    ? { status: "completed", output: output ?? plain(result.output), title, ...ended }
    : { status: "error", error: plain(result.output), ...ended };
}

function toCommandCall(action: ActionView, liveOutput: string): Call {
  const { prepared, result } = action;
  const { command: given = "", directory: workdir } = argumentsOf(action);
  const commandLine = action.tool === "shell" ? String(given) : (prepared?.resources[0]?.name ?? "");
  const command = escapeInvisibleCharacters([commandLine, ...describeRequestedAccess(action)].join("\n"));
  const output = result ? describeExit(action, result) : takeLastLines(liveOutput);
  return {
    tool: "bash",
    input: { command, workdir },
    metadata: { output },
    output: result?.exitCode === undefined ? undefined : output,
  };
}

/** An approval shows nothing but the command, so what that wants beyond its sandbox follows it as comments. */
function describeRequestedAccess(action: ActionView): string[] {
  const cautions = listCautions(action).map((phrase) => sayInEnglish(...phrase));
  if (cautions.length === 0) return [];
  const reason = sayInEnglish("givenReason", oneLine(action.prepared?.reason ?? "", 1000));
  return [...cautions, reason].map((line) => `# ${line}`);
}

/** The exit status comes first, because a long output is cut at its end. */
function describeExit(action: ActionView, { outcome, exitCode, output }: Result): string {
  if (exitCode === undefined) return outcome === "completed" ? plain(output) : "";
  const [mark] = MARKS[outcome];
  const label = action.tool === "shell" ? "" : `${nameAction(action)} · `;
  const printed = plain(output).replace(/^\[exit code \d+\]$\n?/m, "");
  return `${mark} ${label}exit ${exitCode}\n${printed}`.trimEnd();
}

function takeLastLines(output: string): string {
  const lines = plain(output.slice(-MAX_LIVE_OUTPUT_CHARS)).trimEnd().split("\n");
  return lines.slice(-SHOWN_OUTPUT_LINES).join("\n");
}

function toCounterpart(action: ActionView): Call {
  const given = argumentsOf(action);
  const { path, ...others } = given;
  switch (action.tool) {
    case "read":
      return { tool: "read", input: { filePath: path || ".", ...others } };
    case "find":
      return { tool: "glob", input: { pattern: given.glob, path } };
    case "write":
      // The content is drawn only if there are diagnostics, even if those are empty.
      return {
        tool: "write",
        input: { filePath: path, ...others },
        metadata: hasCompleted(action) ? { diagnostics: {} } : {},
      };
    case "edit": {
      const input = {
        filePath: path,
        oldString: given.old_text,
        newString: given.new_text,
        replaceAll: given.replace_all,
      };
      const [file] = hasCompleted(action) ? listFilePatches(action) : [];
      return { tool: "edit", input, metadata: { diff: file?.patch } };
    }
    case "apply_patch": {
      const files = hasCompleted(action) ? listFilePatches(action) : [];
      // With no file to draw, a call by OpenCode's name would be shown as unfinished for ever.
      if (hasCompleted(action) && files.length === 0)
        return { tool: "patch", input: { files: action.prepared?.summary } };
      return { tool: "apply_patch", input: given, metadata: { files } };
    }
    case "fetch":
      return { tool: "webfetch", input: given };
    case "todo": {
      const todos = toOpenCodeTodos(GivenTodos.safeParse(given.items).data ?? []);
      return todos.length > 0 && hasCompleted(action)
        ? { tool: "todowrite", input: { todos }, metadata: { todos } }
        : { tool: "todo", input: given };
    }
    case "ask": {
      const answers = hasCompleted(action) ? [[action.result?.output]] : undefined;
      return { tool: "question", input: { questions: [{ question: given.question }] }, metadata: { answers } };
    }
    case "delegate":
      return {
        tool: "task",
        input: { ...given, subagent_type: given.agent ?? "child", description: describeTasks(given.tasks) },
      };
    case "task":
      // OpenCode's tool of this name delegates, whereas Qi's reads or stops a background command.
      return { tool: "background_task", input: addCommandToApprove(action, given) };
    default:
      return { tool: action.tool, input: addCommandToApprove(action, given) };
  }
}

/** A call such as an MCP server's is approved as a command is, and that approval shows only the input's `command`. */
function addCommandToApprove(action: ActionView, input: Record<string, unknown>): Record<string, unknown> {
  const isAskedAsCommand = action.asked && !action.result && namePermission(action) === "bash";
  return isAskedAsCommand ? { ...input, command: describeCall(action) } : input;
}

/** Returns OpenCode's name for the permission that a call needs. */
export function namePermission({ prepared, tool }: ActionView): string {
  if (prepared?.capability === "write") return "edit";
  if (tool === "fetch") return "webfetch";
  return tool === "delegate" ? "task" : "bash";
}

function hasCompleted({ result }: ActionView): boolean {
  return result?.outcome === "completed";
}

function describeTasks(tasks: unknown): string {
  return plain([tasks].flat().join("\n"));
}
