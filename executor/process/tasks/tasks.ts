// The background tasks of all Sessions.

import { join } from "node:path";
import { refusal } from "../../../proto/domain/problems/index.ts";
import type { Scope, StopTasksRequest, Task, TaskList } from "../../../proto/gen/qi/v1/executor.ts";
import type { Result, SessionRef, TaskPort } from "../../../proto/gen/qi/v1/types.ts";
import { reportToSupervisor } from "../../../proto/rpc/serve.ts";
import { required } from "../../../proto/sys/errors.ts";
import { sessionDirectory } from "../../../proto/sys/paths.ts";
import { logFailure } from "../../base/bugs.ts";
import { MAX_RUNNING_TASKS } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import { networkKeyOf } from "../../sandbox/network/shared-networks.ts";
import type { CommandContext } from "../context.ts";
import { readSpool } from "../spool.ts";
import { LiveTask, type TaskGrant } from "./live-task.ts";
import { loadRecords, outputPath, saveRecord, type TaskRecord } from "./records.ts";

interface SessionTasks {
  directory: string;
  records: TaskRecord[];
  /** The tasks that are running, or that have ended since the Session's last Run did. */
  live: LiveTask[];
}

/** A task that is no longer in memory has only the output in its spool file. */
export type FoundTask = { record: TaskRecord } & ({ live: LiveTask } | { live?: undefined; output: string });

export class Tasks {
  readonly #home: string;
  /** Only Sessions with a live Run or a running task are kept here, since any other may be moved or deleted. */
  readonly #sessions = new Map<string, SessionTasks>();

  constructor(home: string) {
    this.#home = home;
  }

  /**
   * Wraps a tool call. First it stops any task whose sandbox no longer covers every protected file. Afterwards it
   * appends notes to the result about tasks that have ended, are unreachable or have opened ports.
   */
  async superviseCall({ scope, sandbox, sandboxes }: CommandContext, call: () => Promise<Result>): Promise<Result> {
    const sessionTasks = this.#loadAndKeep(required(scope.session, "session"));
    for (const task of runningIn(sessionTasks)) await task.stopIfExposed(sandboxes.layoutBuilder(scope));
    const result = await call();
    const ended = sessionTasks.records.filter(({ state, told }) => state !== "running" && !told);
    const notes = ended.map((record) => this.describeState(scope, record));
    if (result.code === "NONZERO_EXIT") notes.push(...noteUnreachable(runningIn(sessionTasks), { scope, sandbox }));
    const forwarders = [...new Set(runningIn(sessionTasks).flatMap(({ forwarder }) => forwarder ?? []))];
    await Promise.all(forwarders.map((forwarder) => forwarder.check()));
    const ports = forwarders.flatMap((forwarder) => forwarder.takeOpenedPorts());
    const lines = [result.output, ...notes, ...ports.map(describePort)];
    return { ...result, ports, output: lines.filter(Boolean).join("\n") };
  }

  async start(
    command: string,
    lifetimeMs: number,
    { scope, sandbox, sandboxes, secrets }: CommandContext,
  ): Promise<LiveTask> {
    const session = required(scope.session, "session");
    const running = runningIn(this.#loadAndKeep(session)).map(({ record }) => record.id);
    if (running.length >= MAX_RUNNING_TASKS) {
      throw new ToolFailure("TOO_MANY_TASKS", `Nothing ran. First stop one of ${running.join(", ")} with task.`);
    }
    const taskSandbox = await sandboxes.openForTask(scope, sandbox);
    const sessionTasks = this.#loadAndKeep(session);
    const id = `t${sessionTasks.records.length + 1}`;
    const record: TaskRecord = {
      id,
      command,
      state: "running",
      startedAtMs: Date.now(),
      endedAtMs: 0,
      ending: "",
      told: false,
    };
    try {
      saveRecord(sessionTasks.directory, record);
    } catch (error) {
      await taskSandbox.close();
      throw error;
    }
    const task = new LiveTask(
      record,
      sessionTasks.directory,
      { scope, sandbox },
      taskSandbox,
      lifetimeMs,
      secrets.possibleSecrets,
    );
    sessionTasks.records.push(record);
    sessionTasks.live.push(task);
    // This keeps the supervisor from stopping the services as idle while the task runs.
    reportToSupervisor({ kind: "busy", busy: true });
    void task.ended.then(() => {
      trySaveRecord(sessionTasks.directory, record);
      reportToSupervisor({ kind: "busy", busy: this.listRunning().length > 0 });
    });
    return task;
  }

  find({ session }: Scope, id: string): FoundTask {
    const { directory, records, live } = this.#loadAndKeep(required(session, "session"));
    const record = records.find((each) => each.id === id);
    if (!record) {
      const known = records.length > 0 ? `The last is t${records.length}.` : "Start one with shell and background.";
      throw new ToolFailure("NO_SUCH_TASK", `There is no task ${id}. ${known}`);
    }
    const task = live.find((each) => each.record === record);
    return task ? { record, live: task } : { record, output: readSpool(outputPath(directory, id), id) };
  }

  /** Describes the task's state for the model. An ended task is marked as reported, so `superviseCall` skips it. */
  describeState({ session }: Scope, record: TaskRecord): string {
    if (record.state === "running") return `[${record.id} is running]`;
    if (!record.told) {
      record.told = true;
      trySaveRecord(this.#directoryOf(required(session, "session")), record);
    }
    return record.ending;
  }

  list(session: SessionRef): TaskList {
    const { directory, records, live } = this.#load(session);
    for (const { spool } of live) spool.flush();
    const tasks = records.map(({ ending, told: _, ...task }): Task => {
      const output = readSpool(outputPath(directory, task.id), task.id);
      const forwarder = live.find(({ record, running }) => running && record.id === task.id)?.forwarder;
      return { ...task, ports: forwarder?.ports ?? [], output: [output, ending].filter(Boolean).join("\n") };
    });
    return { tasks };
  }

  /** Stops the task with that id, or else all of the Session's. With no Session, it stops every Session's. */
  async stop({ session, id }: StopTasksRequest): Promise<TaskList> {
    const sessions = session ? [this.#load(session)] : [...this.#sessions.values()];
    const exists = sessions.some(({ records }) => records.some((record) => record.id === id));
    if (id && !exists) throw refusal("noSuchTask", { session: session?.id ?? "", task: id });
    const chosen = sessions.flatMap(runningIn).filter(({ record }) => !id || record.id === id);
    await Promise.all(chosen.map((task) => task.stop(" by the user")));
    if (!session) return { tasks: [] };
    const list = this.list(session);
    if (!id) this.release(session);
    return list;
  }

  /** Before an undo, stops the tasks that can write files, if `shouldStop` accepts the scope that they started in. */
  async stopWriters(session: SessionRef, shouldStop: (started: Scope) => boolean): Promise<void> {
    const writers = runningIn(this.#load(session)).filter(
      ({ granted }) => canWrite(granted) && shouldStop(granted.scope),
    );
    await Promise.all(writers.map((task) => task.stop(", as the user took back its work")));
  }

  /** Forgets the Session's tasks that have ended. */
  release({ id }: SessionRef): void {
    const sessionTasks = this.#sessions.get(id);
    if (sessionTasks) sessionTasks.live = runningIn(sessionTasks);
    if (sessionTasks?.live.length === 0) this.#sessions.delete(id);
  }

  /** Lists the running tasks, of any Session, that can write to the workspace. */
  listWritersOf(workspace: string): string[] {
    return [...this.#sessions.values()]
      .flatMap(runningIn)
      .filter(({ granted }) => granted.scope.workspace === workspace && canWrite(granted))
      .map(({ record, granted }) => `${record.id} of Session ${granted.scope.session?.id}`);
  }

  listProjects(): string[] {
    return [...this.#sessions.values()]
      .flatMap(runningIn)
      .flatMap(({ granted }) => granted.scope.session?.project ?? []);
  }

  listRunning(): string[] {
    return [...this.#sessions].flatMap(([session, sessionTasks]) =>
      runningIn(sessionTasks).map(({ record }) => `${session} ${record.id}`),
    );
  }

  #directoryOf(session: SessionRef): string {
    return join(sessionDirectory(this.#home, session), "tasks");
  }

  #load(session: SessionRef): SessionTasks {
    const known = this.#sessions.get(session.id);
    if (known) return known;
    const directory = this.#directoryOf(session);
    return { directory, records: loadRecords(directory), live: [] };
  }

  #loadAndKeep(session: SessionRef): SessionTasks {
    const sessionTasks = this.#load(session);
    this.#sessions.set(session.id, sessionTasks);
    return sessionTasks;
  }
}

/**
 * Returns a note for each task that is in a different network namespace from a failed command, since that may be why it
 * failed. The note is not repeated while the command's network stays the same.
 */
function noteUnreachable(running: readonly LiveTask[], { scope, sandbox }: TaskGrant): string[] {
  const network = networkKeyOf(scope, sandbox);
  const notes: string[] = [];
  for (const task of running) {
    const isReachable = networkKeyOf(task.granted.scope, task.granted.sandbox) === network;
    if (isReachable || task.reportedUnreachableFrom === network) continue;
    task.reportedUnreachableFrom = network;
    notes.push(`[${task.record.id} was started with another network grant; to reach it, stop it and start it again]`);
  }
  return notes;
}

function describePort({ port, state }: TaskPort): string {
  if (state === "forwarded") return `[port ${port} is open, and the user can reach it at localhost:${port}]`;
  const owner = state === "reserved" ? "is kept for Qi or a model provider" : "is in use on the user's machine";
  return `[port ${port} is open, but the user cannot reach it, since it ${owner}. If they should, use another port]`;
}

function canWrite({ sandbox }: TaskGrant): boolean {
  return sandbox.writable || sandbox.kind === "host";
}

function runningIn({ live }: SessionTasks): LiveTask[] {
  return live.filter(({ running }) => running);
}

/** Saving is best-effort. At worst the task is later reported as lost, or its end is reported twice. */
function trySaveRecord(directory: string, record: TaskRecord): void {
  try {
    saveRecord(directory, record);
  } catch (error) {
    logFailure("A task's record could not be saved", error);
  }
}
