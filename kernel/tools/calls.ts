// What the executor does for its tools, for the kernel's own. The broker decides on both alike.
import type { Preparation } from "../../proto/gen/qi/v1/executor.ts";
import { PreparedCall, Result, type RunOptions, type ToolCall, type ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import { sha256 } from "../../proto/runtime/hash.ts";
import { unmet } from "../../proto/runtime/results.ts";
import { checkArguments, clipSummary, specOf } from "../../proto/runtime/tool-calls.ts";
import type { Body } from "../core/state.ts";
import type { Session } from "../session.ts";
import { TOOLS } from "./index.ts";
import type { Declared, Tool } from "./tool.ts";

export function ownSpecs(options: RunOptions): ToolSpec[] {
  return offered(options).map((tool) => specOf({ ...tool, capability: "read" }));
}

/** Nothing, if the call is for the executor. */
export function prepareOwn(
  call: ToolCall,
  options: RunOptions | undefined,
  workspace: string,
): Preparation | undefined {
  const declared = declare(call, options);
  if (declared === undefined) return undefined;
  if (typeof declared === "string")
    return { answer: { $case: "refusal", value: unmet("failed", "INVALID_ARGUMENTS", declared) } };
  const value = PreparedCall.create({
    tool: call.tool,
    workspace,
    argumentsHash: sha256(call.arguments),
    capability: "read",
    resources: [{ kind: "artifacts", name: "session" }],
    summary: clipSummary(declared.summary),
    question: "question" in declared ? declared.question : undefined,
  });
  return { answer: { $case: "prepared", value } };
}

export async function runOwn(
  call: ToolCall,
  options: RunOptions | undefined,
  session: Session,
): Promise<{ result: Result; events?: Body[] } | undefined> {
  const declared = declare(call, options);
  if (!options || typeof declared !== "object" || !("run" in declared)) return undefined;
  try {
    const { output, events } = await declared.run(session, options);
    return { result: Result.create({ outcome: "completed", output }), events };
  } catch (error) {
    return { result: unmet("failed", error instanceof Refusal ? "REJECTED" : "TOOL_ERROR", messageOf(error)) };
  }
}

function offered(options: RunOptions): Tool[] {
  return TOOLS.filter((tool) => tool.offered?.(options) ?? true);
}

function declare(call: ToolCall, options: RunOptions | undefined): Declared | string | undefined {
  const tool = options && offered(options).find(({ name }) => name === call.tool);
  const args = tool && checkArguments(tool, call.arguments);
  return typeof args === "object" ? tool?.declare(args) : args;
}
