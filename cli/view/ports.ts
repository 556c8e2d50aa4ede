import type { TaskPort } from "../../proto/gen/qi/v1/types.ts";
import type { Phrase } from "./words/index.ts";

/** Where a task's server can be reached, or why it cannot. */
export function portPhrase({ port, state }: TaskPort): Phrase {
  if (state === "forwarded") return ["portForwarded", port];
  return [state === "reserved" ? "portReserved" : "portTaken", port];
}

/** Tasks share their loopback, so several may list one port. */
export function portsOf(tasks: readonly { ports: TaskPort[] }[]): TaskPort[] {
  return [...new Map(tasks.flatMap(({ ports }) => ports).map((each) => [each.port, each])).values()];
}
