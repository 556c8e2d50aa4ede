// Every Session's tasks.
import { join } from "node:path";
import type { StopTasksRequest, Task, TaskList } from "../../../proto/gen/qi/v1/executor.ts";
import type { Result, SessionRef, TaskPort } from "../../../proto/gen/qi/v1/types.ts";
import { log } from "../../../proto/rpc/log.ts";
import { reportToSupervisor } from "../../../proto/rpc/serve.ts";
import { messageOf, Refusal, required } from "../../../proto/sys/errors.ts";
import { sessionDirectory } from "../../../proto/sys/paths.ts";
import { MAX_RUNNING_TASKS } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import { networkOf } from "../../sandbox/loopbacks.ts";
import type { Context } from "../../tools/tool.ts";
import { readSpool } from "../output.ts";
import { LiveTask, type Terms } from "./live.ts";
import { loadRecords, outputPath, saveRecord, type TaskRecord } from "./records.ts";

interface Roster {
  directory: string;
  records: TaskRecord[];
  /** Those that are running, or have ended since the Session's last Run did. */
  live: LiveTask[];
}

/** One that is not live has only what the Session's directory keeps. */
export type Found = { record: TaskRecord } & ({ live: LiveTask } | { live?: undefined; output: string });

export class Tasks {
  readonly #home: string;
  /** For Sessions with a live Run or a running task. Any other may be moved or deleted. */
  readonly #rosters = new Map<string, Roster>();

  constructor(home: string) {
    this.#home = home;
  }

  /** Before a call, stops the tasks that are no longer safe. After it, adds what the model has not heard of them. */
  async around({ scope, sandbox, sandboxes }: Context, call: () => Promise<Result>): Promise<Result> {
    const roster = this.#keep(required(scope.session, "session"));
    for (const task of runningIn(roster)) await task.checkWalls(sandboxes.surveyor(scope));
    const result = await call();
    const ended = roster.records.filter(({ state, told }) => state !== "running" && !told);
    const news = ended.map((record) => this.tell(scope, record));
    for (const task of result.code === "NONZERO_EXIT" ? runningIn(roster) : []) {
      const here = networkOf(scope, sandbox);
      if (networkOf(task.terms.scope, task.terms.sandbox) === here || task.apartFrom === here) continue;
      task.apartFrom = here;
      news.push(`[${task.record.id} was started with another network grant; to reach it, stop it and start it again]`);
    }
    const forwarders = [...new Set(runningIn(roster).flatMap(({ forwarder }) => forwarder ?? []))];
    await Promise.all(forwarders.map((forwarder) => forwarder.check()));
    const ports = forwarders.flatMap((forwarder) => forwarder.takeNews());
    return { ...result, ports, output: [result.output, ...news, ...ports.map(tellOfPort)].filter(Boolean).join("\n") };
  }

  async start(command: string, lifetimeMs: number, { scope, sandbox, sandboxes, secrets }: Context): Promise<LiveTask> {
    const session = required(scope.session, "session");
    const running = runningIn(this.#keep(session)).map(({ record }) => record.id);
    if (running.length >= MAX_RUNNING_TASKS)
      throw new ToolFailure("TOO_MANY_TASKS", `Nothing ran. First stop one of ${running.join(", ")} with task.`);
    const place = await sandboxes.openForTask(scope, sandbox);
    const roster = this.#keep(session);
    const id = `t${roster.records.length + 1}`;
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
      saveRecord(roster.directory, record);
    } catch (error) {
      await place.close();
      throw error;
    }
    const task = new LiveTask(record, roster.directory, { scope, sandbox }, place, lifetimeMs, secrets.suspected);
    roster.records.push(record);
    roster.live.push(task);
    reportToSupervisor({ kind: "busy", busy: true });
    void task.ended.then(() => {
      saveQuietly(roster.directory, record);
      reportToSupervisor({ kind: "busy", busy: this.names().length > 0 });
    });
    return task;
  }

  find({ session }: Context["scope"], id: string): Found {
    const { directory, records, live } = this.#keep(required(session, "session"));
    const record = records.find((each) => each.id === id);
    if (!record) {
      const known = records.length > 0 ? `The last is t${records.length}.` : "Start one with shell and background.";
      throw new ToolFailure("NO_SUCH_TASK", `There is no task ${id}. ${known}`);
    }
    const task = live.find((each) => each.record === record);
    return task ? { record, live: task } : { record, output: readSpool(outputPath(directory, id), id) };
  }

  /** Its state, for the model. An end that is told is not mentioned again unasked. */
  tell({ session }: Context["scope"], record: TaskRecord): string {
    if (record.state === "running") return `[${record.id} is running]`;
    if (!record.told) {
      record.told = true;
      saveQuietly(this.#directoryOf(required(session, "session")), record);
    }
    return record.ending;
  }

  list(session: SessionRef): TaskList {
    const { directory, records, live } = this.#rosterOf(session);
    for (const { spool } of live) spool.flush();
    const tasks = records.map(({ ending, told: _, ...task }): Task => {
      const output = readSpool(outputPath(directory, task.id), task.id);
      const forwarder = live.find(({ record, running }) => running && record.id === task.id)?.forwarder;
      return { ...task, ports: forwarder?.ports ?? [], output: [output, ending].filter(Boolean).join("\n") };
    });
    return { tasks };
  }

  /** With no Session, it stops every Session's. */
  async stop({ session, id }: StopTasksRequest): Promise<TaskList> {
    const rosters = session ? [this.#rosterOf(session)] : [...this.#rosters.values()];
    if (id && !rosters.some(({ records }) => records.some((record) => record.id === id)))
      throw new Refusal(`Session ${session?.id} has no task ${id}. To see those that it has: qi tasks ${session?.id}`);
    const chosen = rosters.flatMap(runningIn).filter(({ record }) => record.id === (id || record.id));
    await Promise.all(chosen.map((task) => task.stop(" by the user")));
    if (!session) return { tasks: [] };
    const list = this.list(session);
    if (!id) this.release(session);
    return list;
  }

  /** For an undo, whose files such a task would go on changing. */
  async stopWriters(session: SessionRef, isMeant: (started: Context["scope"]) => boolean): Promise<void> {
    const writers = runningIn(this.#rosterOf(session)).filter(({ terms }) => canWrite(terms) && isMeant(terms.scope));
    await Promise.all(writers.map((task) => task.stop(", as the user took back its work")));
  }

  /** Lets go of what has ended. */
  release({ id }: SessionRef): void {
    const roster = this.#rosters.get(id);
    if (roster) roster.live = runningIn(roster);
    if (roster?.live.length === 0) this.#rosters.delete(id);
  }

  /** Of any Session, the running tasks that can change a workspace. */
  writersOf(workspace: string): string[] {
    return [...this.#rosters.values()]
      .flatMap(runningIn)
      .filter(({ terms }) => terms.scope.workspace === workspace && canWrite(terms))
      .map(({ record, terms }) => `${record.id} of Session ${terms.scope.session?.id}`);
  }

  projects(): string[] {
    return [...this.#rosters.values()].flatMap(runningIn).flatMap(({ terms }) => terms.scope.session?.project ?? []);
  }

  names(): string[] {
    return [...this.#rosters].flatMap(([session, roster]) =>
      runningIn(roster).map(({ record }) => `${session} ${record.id}`),
    );
  }

  #directoryOf(session: SessionRef): string {
    return join(sessionDirectory(this.#home, session), "tasks");
  }

  #rosterOf(session: SessionRef): Roster {
    const known = this.#rosters.get(session.id);
    if (known) return known;
    const directory = this.#directoryOf(session);
    return { directory, records: loadRecords(directory), live: [] };
  }

  #keep(session: SessionRef): Roster {
    const roster = this.#rosterOf(session);
    this.#rosters.set(session.id, roster);
    return roster;
  }
}

function tellOfPort({ port, state }: TaskPort): string {
  if (state === "forwarded") return `[port ${port} is open, and the user can reach it at localhost:${port}]`;
  const owner = state === "reserved" ? "is kept for Qi or a model provider" : "is in use on the user's machine";
  return `[port ${port} is open, but the user cannot reach it, since it ${owner}. If they should, use another port]`;
}

function canWrite({ sandbox }: Terms): boolean {
  return sandbox.writable || sandbox.kind === "host";
}

function runningIn({ live }: Roster): LiveTask[] {
  return live.filter(({ running }) => running);
}

/** At worst the task is later taken for lost, or its end is mentioned twice. */
function saveQuietly(directory: string, record: TaskRecord): void {
  try {
    saveRecord(directory, record);
  } catch (error) {
    log("error", `A task's record could not be saved: ${messageOf(error)}`);
  }
}
