import type { Task } from "../../../../proto/gen/qi/v1/executor.ts";
import { listTasks, stopTasks } from "../../../client/tasks.ts";
import { oneLine } from "../../../view/text.ts";
import { type Entry, notice } from "../../../view/timeline.ts";
import type { Client } from "../client.ts";

const OUTPUT_LINES = 20;

export async function tasks(client: Client): Promise<void> {
  const { qi, surface, thread } = client;
  const all = thread.stored ? await listTasks(qi, thread.id) : [];
  if (all.length === 0) return surface.print(notice(["noTasks"]));
  const options = all.toReversed().map((each) => ({
    label: `${each.id} ${oneLine(each.command, 60)}`,
    detail: stateOf(client, each),
    value: each.id,
  }));
  const id = await surface.choose({ title: client.heading("/tasks"), options });
  const task = id && (await listTasks(qi, thread.id)).find((each) => each.id === id);
  if (!task) return;
  const body: Entry[] = [
    { kind: "command", text: task.command },
    { kind: "output", text: task.output.split("\n").slice(-OUTPUT_LINES).join("\n") },
  ];
  if (task.state !== "running") return surface.print(...body);
  const choices = [
    { label: client.say("leaveTask"), value: false },
    { label: client.say("stopTask", task.id), value: true },
  ];
  if (!(await surface.choose({ title: `${task.id} · ${stateOf(client, task)}`, body, options: choices }))) return;
  const after = (await stopTasks(qi, thread.id, task.id)).find((each) => each.id === id) ?? task;
  thread.tasks.recount();
  surface.print(notice(`${after.id} · ${stateOf(client, after)}`));
}

function stateOf(client: Client, { state, exitCode = 0 }: Task): string {
  return state === "exited" ? client.say("exit", exitCode) : client.say(state === "no_state" ? "unknown" : state);
}
