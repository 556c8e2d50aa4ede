// One Step's model call, with all that has to come before it.
import { setTimeout as sleep } from "node:timers/promises";
import type { CommandOf } from "../core/commands.ts";
import type { Input } from "../core/inputs.ts";
import { isFault } from "./conversation.ts";
import { findMismatch } from "./output-schema.ts";
import { prepareContext } from "./prepare-context.ts";
import type { StepContext } from "./step-context.ts";

export async function generate(
  command: CommandOf<"generate">,
  context: StepContext,
  signal: AbortSignal,
): Promise<Input> {
  const { key, waitMs, isHandoff } = command;
  if (waitMs > 0) await sleep(waitMs, undefined, { signal });
  const model = await context.currentModel(signal);
  const preparation = await prepareContext(command, context, signal);
  if (preparation) return preparation;
  const answer = await context.conversation.ask({ ...model, forbidTools: isHandoff }, context.showPreview, signal);
  if (isFault(answer)) return { kind: "faulted", key, fault: answer };
  return { kind: "replied", key, reply: answer, mismatch: await findMismatch(context.session.state.run, answer) };
}
