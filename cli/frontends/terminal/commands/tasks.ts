// The /tasks command, which shows the Session's background tasks and can stop one.

import type { Task } from "../../../../proto/gen/qi/v1/executor.ts";
import { listTasks, stopTasks } from "../../../client/tasks.ts";
import { type Entry, notice } from "../../../view/entries.ts";
import { oneLine } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";

const OUTPUT_LINES = 20;

export async function tasksCommand(client: ClientContext): Promise<void> {
  const { qi, ui, session } = client;
  const all = session.isStored ? await listTasks(qi, session.id) : [];
  if (all.length === 0) return ui.print(notice(["noTasks"]));
  const options = all.toReversed().map((each) => ({
    label: `${each.id} ${oneLine(each.command, 60)}`,
    detail: describeState(client, each),
    value: each.id,
  }));
  const id = await ui.choose({ title: client.sayAsTitle("/tasks"), options });
  if (!id) return;
  // Fetch the task again, because it may have printed more or exited while the form was open.
  const latest = await listTasks(qi, session.id);
  const task = latest.find((each) => each.id === id);
  if (task) await manageTask(client, task);
}

async function manageTask(client: ClientContext, task: Task): Promise<void> {
  const { qi, ui, session } = client;
  const body: Entry[] = [
    { kind: "command", text: task.command },
    { kind: "output", text: task.output.split("\n").slice(-OUTPUT_LINES).join("\n") },
  ];
  if (task.state !== "running") return ui.print(...body);
  const options = [
    { label: client.say("leaveTask"), value: false },
    { label: client.say("stopTask", task.id), value: true },
  ];
  const shouldStop = await ui.choose({ title: `${task.id} · ${describeState(client, task)}`, body, options });
  if (!shouldStop) return;
  const tasks = await stopTasks(qi, session.id, task.id);
  const stopped = tasks.find(({ id }) => id === task.id) ?? task;
  session.tasks.refresh();
  ui.print(notice(`${stopped.id} · ${describeState(client, stopped)}`));
}

function describeState(client: ClientContext, { state, exitCode = 0 }: Task): string {
  if (state === "exited") return client.say("exit", exitCode);
  return client.say(state === "no_state" ? "unknown" : state);
}
