// Offers, prepares and runs the kernel's own tools, as the executor does its own. The broker decides on both alike.
import { reportBug } from "../../proto/domain/bugs.ts";
import { failureResult } from "../../proto/domain/results.ts";
import { isScripted } from "../../proto/domain/run-kinds.ts";
import { checkArguments, describeCall, offerTools } from "../../proto/domain/tool.ts";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Preparation } from "../../proto/gen/qi/v1/executor.ts";
import { Result, type RunOptions, type ToolCall, type ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { errorMessage, logError } from "../../proto/rpc/errors.ts";
import { isProgrammingError, Refusal, required } from "../../proto/sys/errors.ts";
import type { Input } from "../core/inputs.ts";
import { TOOLS } from "./index.ts";
import { type Declared, OWN_SESSION, type Tool, type ToolContext } from "./tool.ts";

export function offerKernelTools(options: RunOptions): ToolSpec[] {
  return offerTools(TOOLS, options);
}

/** A call that is not the kernel's goes to the executor, which also answers one to a tool that does not exist. */
export function isKernelTool(call: ToolCall, settings: RunStarted): boolean {
  const tool = findTool(call);
  if (!tool || !settings.options || (tool.internal && !isScripted(settings))) return false;
  return tool.isUseful?.(settings.options) ?? true;
}

export function prepareKernelCall(call: ToolCall, workspace: string): Preparation {
  const tool = required(findTool(call), "the tool");
  const declared = declare(tool, call);
  if (typeof declared === "string")
    return { answer: { $case: "refusal", value: failureResult("failed", "INVALID_ARGUMENTS", declared) }, branch: "" };
  const value = describeCall(tool, call, workspace, { resources: [OWN_SESSION], ...declared });
  return { answer: { $case: "prepared", value }, branch: "" };
}

export async function runKernelCall(call: ToolCall, context: ToolContext): Promise<Input> {
  const { action } = context;
  try {
    const declared = declare(required(findTool(call), "the tool"), call);
    if (typeof declared === "string") throw new Refusal(declared);
    const outcome = await required(declared.run, "the tool's work")(context);
    if ("failure" in outcome) return { kind: "settled", action, result: outcome.failure };
    const result = Result.create({ outcome: "completed", output: outcome.output });
    return { kind: "settled", action, result, events: outcome.events };
  } catch (error) {
    context.signal.throwIfAborted();
    return { kind: "settled", action, result: resultOfError(error) };
  }
}

function findTool(call: ToolCall): Tool | undefined {
  return TOOLS.find(({ name }) => name === call.tool);
}

/** Returns a text that says what is wrong, if the arguments do not fit. */
function declare(tool: Tool, call: ToolCall): Declared | string {
  const args = checkArguments(tool, call.arguments);
  return typeof args === "string" ? args : tool.declare(args);
}

function resultOfError(error: unknown): Result {
  if (error instanceof Refusal) return failureResult("failed", "INVALID_ARGUMENTS", error.message);
  if (isProgrammingError(error)) return reportBug(error);
  logError(error);
  return failureResult("failed", "TOOL_ERROR", errorMessage(error));
}
