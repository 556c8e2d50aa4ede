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
    detail: stateOf(client, each),
    value: each.id,
  }));
  const id = await ui.choose({ title: client.heading("/tasks"), options });
  const task = id && (await listTasks(qi, session.id)).find((each) => each.id === id);
  if (!task) return;
  const body: Entry[] = [
    { kind: "command", text: task.command },
    { kind: "output", text: task.output.split("\n").slice(-OUTPUT_LINES).join("\n") },
  ];
  if (task.state !== "running") return ui.print(...body);
  const choices = [
    { label: client.say("leaveTask"), value: false },
    { label: client.say("stopTask", task.id), value: true },
  ];
  if (!(await ui.choose({ title: `${task.id} · ${stateOf(client, task)}`, body, options: choices }))) return;
  const after = (await stopTasks(qi, session.id, task.id)).find((each) => each.id === id) ?? task;
  session.tasks.recount();
  ui.print(notice(`${after.id} · ${stateOf(client, after)}`));
}

function stateOf(client: ClientContext, { state, exitCode = 0 }: Task): string {
  return state === "exited" ? client.say("exit", exitCode) : client.say(state === "no_state" ? "unknown" : state);
}
