// What the model's calls do with a task, and what they tell it.

import { failureResult } from "../../../proto/domain/results.ts";
import { Policy, type Result } from "../../../proto/gen/qi/v1/types.ts";
import { ToolFailure } from "../../base/results.ts";
import { type Context, completed } from "../../tools/tool.ts";
import { Capture } from "../output.ts";
import type { LiveTask, Terms } from "./live.ts";
import { untilMatch, untilQuiet } from "./waits.ts";

export interface TaskCall {
  id: string;
  keys?: string;
  pattern?: string;
  timeoutMs: number;
  stop?: boolean;
}

export async function startTask(line: string, lifetimeMs: number, context: Context): Promise<Result> {
  const { scope, sandbox, sandboxes, tasks, signal } = context;
  const startMs = Date.now();
  const task = await tasks.start(line, lifetimeMs, context);
  await untilQuiet(task, context);
  if (signal.aborted) await task.stop();
  sandboxes.surveyor(scope).covers.commandEnded(startMs, sandbox.writable ? line : undefined);
  if (task.running) return withNews(completed(`[${task.record.id} is running, and outlives this Run]`), task, context);
  const verdict = await task.ended;
  const stopped = verdict.outcome === "cancelled" && !signal.aborted && failureResult("failed", "TASK_ENDED", "");
  return withNews({ ...(stopped || verdict), output: tasks.tell(scope, task.record) }, task, context);
}

export async function attendTask({ id, keys, pattern, timeoutMs, stop }: TaskCall, context: Context): Promise<Result> {
  const { scope, tasks, signal } = context;
  const found = tasks.find(scope, id);
  const { record } = found;
  const unsent =
    keys !== undefined &&
    record.state !== "running" &&
    failureResult("failed", "TASK_ENDED", "[the input was not sent]");
  const told = (verdict: Result, earlier = ""): Result => ({
    ...verdict,
    output: [earlier, verdict.output, tasks.tell(scope, record)].filter(Boolean).join("\n"),
  });
  if (!found.live) return told(unsent || completed(""), found.output);
  if (unsent) return withNews(told(unsent), found.live, context);

  const { live } = found;
  if (keys !== undefined) type(live, keys, context);
  const missed = pattern ? await untilMatch(live, pattern, keys ?? "", timeoutMs, context) : undefined;
  if (!pattern && keys !== undefined) await untilQuiet(live, context);
  const cancelled = signal.aborted && failureResult("cancelled", "CANCELLED", "[the wait was cancelled]");
  if (stop && !cancelled) await live.stop();
  // What the start showed is still searched, since a wait may have been proposed along with it.
  live.searchedTo = live.log.end;
  return withNews(
    told(cancelled || (missed ? failureResult("failed", "WAIT_UNMATCHED", missed) : completed(""))),
    live,
    context,
  );
}

function type(task: LiveTask, keys: string, now: Terms): void {
  const { id } = task.record;
  if (isWider(task.terms, now)) {
    const message = `Nothing was sent: ${id} can reach more than is granted now. You can read it, or stop it and start it again.`;
    throw new ToolFailure("TASK_TOO_WIDE", message, { outcome: "denied" });
  }
  if (task.keyboard.writableLength > 0)
    throw new ToolFailure(
      "TASK_NOT_READING",
      `Nothing was sent: ${id} has not read its earlier input. Wait, or stop it.`,
    );
  task.searchedTo = task.log.end;
  task.keyboard.write(keys);
}

/** Whether a task's sandbox reaches anything that one made now would not. */
function isWider(task: Terms, now: Terms): boolean {
  if (now.sandbox.kind === "host") return false;
  const [then = Policy.create(), policy = Policy.create()] = [task.scope.policy, now.scope.policy];
  const among = (some: readonly string[], all: readonly string[]): boolean => some.every((each) => all.includes(each));
  const opened = ({ mounts }: Policy): string[] => mounts.map(({ path }) => path);
  const listed = !policy.hosts || (then.hosts !== undefined && among(then.hosts.names, policy.hosts.names));
  return !(
    task.sandbox.kind === now.sandbox.kind &&
    task.scope.workspace === now.scope.workspace &&
    (!task.sandbox.writable || (now.sandbox.writable && among(then.writable, policy.writable))) &&
    (!task.sandbox.network || (now.sandbox.network && listed)) &&
    (["reveal", "sockets", "passedVariables"] as const).every((grants) => among(then[grants], policy[grants])) &&
    among(opened(then), opened(policy)) &&
    (["denyRead", "denyWrite", "sensitive"] as const).every((bans) => among(policy[bans], then[bans]))
  );
}

/** Puts the output since the last read ahead of the result's own. */
async function withNews(result: Result, task: LiveTask, context: Context): Promise<Result> {
  const { bytes, dropped } = task.log.since(task.readTo);
  task.readTo = task.log.end;
  const capture = new Capture();
  capture.add(bytes);
  const { output, artifact, masked } = await capture.finish(context);
  const lines = [dropped > 0 && `[${dropped} earlier bytes were not kept]`, output, result.output];
  return { ...result, artifact, masked: masked + task.takeMasked(), output: lines.filter(Boolean).join("\n") };
}
