// Lists and stops a Session's background tasks, the commands that keep running after their Action has settled.
import { ExecutorDefinition, type Task } from "../../proto/gen/qi/v1/executor.ts";
import type { Connection } from "./client.ts";
import { findSession, findUnarchived } from "./sessions.ts";

export async function listTasks(qi: Connection, sessionId: string): Promise<Task[]> {
  const session = await findUnarchived(qi, sessionId);
  const executor = qi.service("executor", ExecutorDefinition);
  return (await qi.retrying(() => executor.listTasks(session))).tasks;
}

/**
 * Stops one task, or all of the Session's if `task` is empty, or those of every Session if `sessionId` is undefined.
 * Returns the Session's tasks afterwards.
 */
export async function stopTasks(qi: Connection, sessionId?: string, task = ""): Promise<Task[]> {
  const session = sessionId === undefined ? undefined : await findSession(qi, sessionId);
  const executor = qi.service("executor", ExecutorDefinition);
  return (await qi.retrying(() => executor.stopTasks({ session, id: task }))).tasks;
}
