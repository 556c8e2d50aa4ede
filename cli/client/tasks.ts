import { ExecutorDefinition, type Task } from "../../proto/gen/qi/v1/executor.ts";
import type { Connection } from "./client.ts";
import { findSession, findUnarchived } from "./sessions.ts";

export async function listTasks(qi: Connection, id: string): Promise<Task[]> {
  const session = await findUnarchived(qi, id);
  const executor = qi.service("executor", ExecutorDefinition);
  return (await qi.retrying(() => executor.listTasks(session))).tasks;
}

/**
 * Stops the named task, or else all of the Session's, or with no Session every task. Returns the Session's tasks as
 * they are afterwards.
 */
export async function stopTasks(qi: Connection, id?: string, task = ""): Promise<Task[]> {
  const session = id === undefined ? undefined : await findSession(qi, id);
  const executor = qi.service("executor", ExecutorDefinition);
  return (await qi.retrying(() => executor.stopTasks({ session, id: task }))).tasks;
}
