// Runs a program that the model wrote, which can only compute and call tools. Each call is an Action like the model's
// own, so the program itself counts as a read. Once it has made a call, it is never run again.
import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import { ProgramInput } from "../../proto/gen/qi/v1/executor.ts";
import { Resource, type Result, type ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { isConnectionLost, isStaleGrant } from "../../proto/rpc/errors.ts";
import { required } from "../../proto/sys/errors.ts";
import { listProgramEffects } from "../core/notes-to-model.ts";
import type { ActionState } from "../core/state.ts";
import { type Declared, defineTool, OWN_SESSION, type Tool, type ToolContext, type ToolOutcome } from "./tool.ts";

const MAX_CODE_CHARS = 64_000;
const MAX_CALLS = 200;
/** A program cannot call these tools, since their results are meant for a person or a model to read. */
const WITHHELD_TOOLS = ["codeact", "delegate", "ask"];
const INTERRUPTED: Result = failureResult("failed", "INTERRUPTED", "Qi was interrupted, and the program stopped.");

export const codeact: Tool = defineTool({
  name: "codeact",
  description:
    "Run the body of an async JavaScript function, to make many tool calls in one step. `await tools.NAME(args)` gives a call's output, or throws. It has no files or network of its own. You see only what it logs or returns.",
  capability: "execute",
  inOrder: true,
  isUseful: ({ extensions }) => extensions?.codeact ?? false,
  parameters: z.strictObject({ code: z.string().min(1).max(MAX_CODE_CHARS) }),
  declare: ({ code }): Declared => ({
    summary: code,
    // It has no effect of its own, but it needs the grant to execute because the code is not Qi's.
    capability: "read",
    resources: [OWN_SESSION, Resource.create({ kind: "tool", name: "codeact", capability: "execute" })],
    run: runOnce,
  }),
});

async function runOnce(context: ToolContext): Promise<ToolOutcome> {
  const hasRunBefore = actionsOfProgram(context).length > 0;
  const { outcome, code, output } = hasRunBefore ? INTERRUPTED : await runProgram(context);
  await awaitCalls(context);
  if (outcome === "completed") return { output };
  const effects = listProgramEffects(actionsOfProgram(context));
  return { failure: failureResult("failed", code, [output, effects].filter(Boolean).join("\n")) };
}

async function runProgram(context: ToolContext): Promise<Result> {
  const { stream, start } = context.openProgram();
  try {
    let { update } = await stream.exchange(start, context.signal);
    for (let calls = 1; update?.$case === "call"; calls += 1) {
      if (calls > MAX_CALLS)
        return failureResult("failed", "ACTION_BATCH_LIMIT", `A program makes at most ${MAX_CALLS} calls.`);
      const result = await makeCall(update.value, context);
      update = (await stream.exchange(ProgramInput.create({ result }), context.signal)).update;
    }
    return update?.$case === "result" ? update.value : INTERRUPTED;
  } catch (error) {
    if (isConnectionLost(error) || isStaleGrant(error)) return INTERRUPTED;
    throw error;
  } finally {
    stream.close();
  }
}

async function makeCall(call: ToolCall, context: ToolContext): Promise<Result> {
  if (WITHHELD_TOOLS.includes(call.tool))
    return failureResult("failed", "UNKNOWN_TOOL", `A program cannot call ${call.tool}.`);
  const countBefore = actionsOfProgram(context).length;
  context.proposeCall(call);
  await awaitCalls(context);
  // The other new Actions are the call's hooks.
  const added = actionsOfProgram(context).slice(countBefore);
  return required(added.find(({ by }) => by === "program")?.result, "the call's result");
}

function awaitCalls(context: ToolContext): Promise<void> {
  return context.until(() => actionsOfProgram(context).every(({ result }) => result));
}

function actionsOfProgram({ session, action }: ToolContext): ActionState[] {
  return (session.state.run?.actions ?? []).filter(({ within }) => within === action);
}
