// Implements the model's calls that start and interact with background tasks, and builds their results.

import { failureResult } from "../../../proto/domain/results.ts";
import { Policy, type Result } from "../../../proto/gen/qi/v1/types.ts";
import { completedResult, ToolFailure } from "../../base/results.ts";
import type { CommandContext } from "../context.ts";
import { OutputCapture } from "../output.ts";
import type { LiveTask, TaskGrant } from "./live-task.ts";
import type { Tasks } from "./tasks.ts";
import { waitForMatch, waitUntilQuiet } from "./waits.ts";

/** The policy's lists in which an entry gives more access. */
const ALLOW_LISTS = ["reveal", "sockets", "passedVariables"] as const;
/** The policy's lists in which an entry takes access away. */
const DENY_LISTS = ["denyRead", "denyWrite", "sensitive"] as const;

interface TaskContext extends CommandContext {
  tasks: Tasks;
}

export interface TaskCall {
  id: string;
  /** Keystrokes to type into the task's terminal. */
  keys?: string;
  /** Output to wait for. */
  pattern?: string;
  timeoutMs: number;
  stop?: boolean;
}

export async function startTask(line: string, lifetimeMs: number, context: TaskContext): Promise<Result> {
  const { scope, sandbox, sandboxes, tasks, signal } = context;
  const startMs = Date.now();
  const task = await tasks.start(line, lifetimeMs, context);
  await waitUntilQuiet(task, context);
  if (signal.aborted) await task.stop();
  sandboxes.layoutBuilder(scope).masks.commandEnded(startMs, sandbox.writable ? line : undefined);
  if (task.running) {
    return withNewOutput(completedResult(`[${task.record.id} is running, and outlives this Run]`), task, context);
  }
  const endResult = await task.ended;
  const wasStoppedByQi = endResult.outcome === "cancelled" && !signal.aborted;
  const result = wasStoppedByQi ? failureResult("failed", "TASK_ENDED", "") : endResult;
  return withNewOutput({ ...result, output: tasks.describeState(scope, task.record) }, task, context);
}

/** Sends input, waits for output and stops the task, in that order. Each step happens only if the call asks for it. */
export async function interactWithTask(call: TaskCall, context: TaskContext): Promise<Result> {
  const { id, keys, pattern, timeoutMs, stop } = call;
  const { scope, tasks, signal } = context;
  const found = tasks.find(scope, id);
  const { record, live } = found;
  const withState = (result: Result, earlierOutput = ""): Result => {
    const lines = [earlierOutput, result.output, tasks.describeState(scope, record)];
    return { ...result, output: lines.filter(Boolean).join("\n") };
  };
  const isInputTooLate = keys !== undefined && record.state !== "running";
  const inputNotSent = failureResult("failed", "TASK_ENDED", "[the input was not sent]");
  if (!live) return withState(isInputTooLate ? inputNotSent : completedResult(""), found.output);
  if (isInputTooLate) return withNewOutput(withState(inputNotSent), live, context);

  if (keys !== undefined) typeInto(live, keys, context);
  let result = completedResult("");
  if (pattern) {
    const whyUnmatched = await waitForMatch(live, pattern, keys ?? "", timeoutMs, context);
    if (whyUnmatched) result = failureResult("failed", "WAIT_UNMATCHED", whyUnmatched);
  } else if (keys !== undefined) {
    await waitUntilQuiet(live, context);
  }
  if (signal.aborted) result = failureResult("cancelled", "CANCELLED", "[the wait was cancelled]");
  else if (stop) await live.stop();
  // Later waits match only output after this point. `startTask` does not advance the position, because the model may
  // send a start and a wait in the same Step, and the wait must see the startup output.
  live.searchedTo = live.log.end;
  return withNewOutput(withState(result), live, context);
}

function typeInto(task: LiveTask, keys: string, now: TaskGrant): void {
  const { id } = task.record;
  if (exceedsCurrentGrant(task.granted, now)) {
    const message = `Nothing was sent: ${id} can reach more than is granted now. You can read it, or stop it and start it again.`;
    throw new ToolFailure("TASK_TOO_WIDE", message, { outcome: "denied" });
  }
  if (task.keyboard.writableLength > 0) {
    throw new ToolFailure(
      "TASK_NOT_READING",
      `Nothing was sent: ${id} has not read its earlier input. Wait, or stop it.`,
    );
  }
  task.searchedTo = task.log.end;
  task.keyboard.write(keys);
}

/** Whether the task's sandbox has more access than is granted now, so that typing into it would bypass the grant. */
export function exceedsCurrentGrant(task: TaskGrant, now: TaskGrant): boolean {
  if (now.sandbox.kind === "host") return false;
  if (task.sandbox.kind !== now.sandbox.kind || task.scope.workspace !== now.scope.workspace) return true;
  const taskPolicy = task.scope.policy ?? Policy.create();
  const policy = now.scope.policy ?? Policy.create();

  const canStillWrite = now.sandbox.writable && isSubset(taskPolicy.writable, policy.writable);
  if (task.sandbox.writable && !canStillWrite) return true;
  const allowsTaskHosts = !policy.hosts || (taskPolicy.hosts && isSubset(taskPolicy.hosts.names, policy.hosts.names));
  if (task.sandbox.network && !(now.sandbox.network && allowsTaskHosts)) return true;
  const mountedPaths = ({ mounts }: Policy): string[] => mounts.map(({ path }) => path);
  if (!isSubset(mountedPaths(taskPolicy), mountedPaths(policy))) return true;
  if (ALLOW_LISTS.some((list) => !isSubset(taskPolicy[list], policy[list]))) return true;
  return DENY_LISTS.some((list) => !isSubset(policy[list], taskPolicy[list]));
}

function isSubset(some: readonly string[], all: readonly string[]): boolean {
  return some.every((each) => all.includes(each));
}

/** Prepends the task's output since the last read to the result's output. */
async function withNewOutput(result: Result, task: LiveTask, context: CommandContext): Promise<Result> {
  const { bytes, dropped } = task.log.since(task.readTo);
  task.readTo = task.log.end;
  const capture = new OutputCapture();
  capture.add(bytes);
  const { output, artifact, masked } = await capture.finish(context);
  const lines = [dropped > 0 && `[${dropped} earlier bytes were not kept]`, output, result.output];
  return { ...result, artifact, masked: masked + task.takeMasked(), output: lines.filter(Boolean).join("\n") };
}
