import type { TaskPort } from "../../proto/gen/qi/v1/types.ts";
import type { Phrase } from "./words/index.ts";

/** Says where a background task's server can be reached, or why it cannot. */
export function describePort({ port, state }: TaskPort): Phrase {
  if (state === "forwarded") return ["portForwarded", port];
  return [state === "reserved" ? "portReserved" : "portTaken", port];
}

/** Lists each port once. Tasks share their loopback interface, so several may report the same port. */
export function listPorts(tasks: readonly { ports: TaskPort[] }[]): TaskPort[] {
  const byNumber = new Map<number, TaskPort>();
  for (const each of tasks.flatMap(({ ports }) => ports)) byNumber.set(each.port, each);
  return [...byNumber.values()];
}
