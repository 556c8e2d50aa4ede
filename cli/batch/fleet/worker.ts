// A worker: it takes tasks from Temporal, and gives each to this home's services.

import { hostname } from "node:os";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { NativeConnection, WorkerOptions } from "@temporalio/worker";
import { isRefusal } from "../../../proto/rpc/errors.ts";
import { newSessionId } from "../../../proto/sys/paths.ts";
import type { Connection } from "../../client/client.ts";
import { describeError, logIfBug } from "../../client/errors.ts";
import type { LaunchContext } from "../../settings/flags.ts";
import { applyTaskBudgets } from "./budgets.ts";
import { createTaskDirectory, type TaskDirectory } from "./directories.ts";
import {
  type Activities,
  createReport,
  RESULT_FILES,
  type TaskLocation,
  type TaskReport,
  type WorkflowInput,
} from "./protocol.ts";
import { type AttemptContext, type AttemptResult, runRepositoryTask } from "./repository-task.ts";
import type { TemporalClient } from "./temporal-client.ts";
import { loadTemporalPackage, requireBesideTemporal, type TemporalFlags } from "./temporal-sdk.ts";
import { runTrialTask } from "./trial-task.ts";

/** A cancel comes in the answer to a heartbeat. */
const HEARTBEAT_MS = 1000;
/** How long Temporal has to record a report. */
const RECORDING_MS = 30_000;
const MAX_MESSAGE_CHARS = 4000;

export interface WorkerListener {
  ready(worker: string): void;
  started(id: string): void;
  ended(id: string, report: TaskReport): void;
  trouble(text: string): void;
}

export class FleetWorker {
  readonly name: string = `${process.pid}@${hostname()}`;
  readonly #qi: Connection;
  readonly #launch: LaunchContext & { flags: TemporalFlags };
  readonly #temporal: TemporalClient;
  readonly #listener: WorkerListener;
  readonly #tidying = new Set<Promise<void>>();
  /** Aborted when this worker is found unable to do any task. */
  readonly #unfit = new AbortController();

  constructor(
    qi: Connection,
    launch: LaunchContext & { flags: TemporalFlags },
    temporal: TemporalClient,
    listener: WorkerListener,
  ) {
    this.#qi = qi;
    this.#launch = launch;
    this.#temporal = temporal;
    this.#listener = listener;
  }

  /** After `drain` it takes no task, and returns once those in hand are reported. */
  async run(concurrency: number, drain: AbortSignal): Promise<void> {
    const { DefaultLogger, NativeConnection, Runtime, Worker } = loadTemporalPackage("worker");
    Runtime.install({
      logger: new DefaultLogger("ERROR", ({ message }) => this.#listener.trouble(`Temporal: ${message}`)),
      telemetryOptions: { logging: { filter: "error", forward: {} } },
      shutdownSignals: [],
    });
    const connection = await NativeConnection.connect(this.#temporal.server.connection);
    try {
      const options = this.#options(connection, concurrency);
      // Two, so that the workflows of the last tasks can still end while the worker drains.
      const deciding = await Worker.create(options.deciding);
      const acting = await Worker.create(options.acting);
      const stop = AbortSignal.any([drain, this.#unfit.signal]);
      await deciding.runUntil(async () => {
        const running = acting.run();
        stop.addEventListener("abort", () => acting.shutdown());
        if (stop.aborted) acting.shutdown();
        else this.#listener.ready(this.name);
        await running;
        await Promise.all(this.#tidying);
      });
    } finally {
      await connection.close();
    }
    this.#unfit.signal.throwIfAborted();
  }

  #options(connection: NativeConnection, concurrency: number): Record<"deciding" | "acting", WorkerOptions> {
    const { namespace, queue: taskQueue } = this.#temporal.server;
    const common = { connection, namespace, taskQueue, identity: this.name };
    const activities: Activities = { perform: (input, once) => this.#perform(input, once) };
    // Installed globally, the SDK's other packages are inside it, where nothing beside Qi would look.
    const places = requireBesideTemporal().resolve.paths("@temporalio/workflow") ?? [];
    return {
      deciding: {
        ...common,
        workflowsPath: fileURLToPath(new URL("fleet-workflow.cjs", import.meta.url)),
        bundlerOptions: {
          webpackConfigHook: (config): typeof config => ({
            ...config,
            resolve: { ...config.resolve, modules: [...(config.resolve?.modules ?? []), ...places] },
          }),
        },
        // A cached workflow's news would wait for this worker, even when it is lost.
        maxCachedWorkflows: 0,
      },
      acting: {
        ...common,
        activities,
        maxConcurrentActivityTaskExecutions: concurrency,
        maxHeartbeatThrottleInterval: HEARTBEAT_MS,
        shutdownGraceTime: "8 days",
      },
    };
  }

  /** What this throws counts as a lost attempt. */
  async #perform(input: WorkflowInput, once: boolean): Promise<TaskReport | null> {
    const { CancelledFailure, Context } = loadTemporalPackage("activity");
    const { cancellationSignal: cancel, heartbeat, info } = Context.current();
    const session = newSessionId();
    const beat = (): void => heartbeat({ worker: this.name, session } satisfies TaskLocation);
    const pulse = setInterval(beat, HEARTBEAT_MS);
    let directory: TaskDirectory | undefined;
    let report: TaskReport | undefined;
    try {
      beat();
      await this.#qi.renew();
      directory = createTaskDirectory(this.#qi, this.#launch.home, once);
      const done = await this.#attempt(input, { directory: directory.path, session, once, cancel });
      if (!done) return null;
      const { message, reason } = done.report;
      if (reason === "credentials") this.#unfit.abort(new Error(`This worker has stopped. ${message}`));
      // Another worker has a key of its own, and an executor that did not crash.
      if (!once && (reason === "credentials" || reason === "indeterminate")) throw new Error(message);
      const files: TaskReport["files"] = {};
      for (const name of RESULT_FILES) if (done.files[name]) files[name] = await this.#temporal.pack(done.files[name]);
      report = { ...done.report, worker: this.name, message: message.slice(0, MAX_MESSAGE_CHARS), files };
      this.#listener.ended(input.task.id, report);
      return report;
    } catch (error) {
      logIfBug(error);
      if (cancel.aborted) throw new CancelledFailure("Cancelled.");
      this.#listener.trouble(`${input.task.id}: ${describeError(error)}`);
      throw new Error(describeError(error).slice(0, MAX_MESSAGE_CHARS));
    } finally {
      clearInterval(pulse);
      if (directory) this.#tidy(directory, report || once ? info.workflowExecution?.workflowId : undefined, once);
    }
  }

  async #attempt(
    { version, task }: WorkflowInput,
    place: Pick<AttemptContext, "directory" | "session" | "once" | "cancel">,
  ): Promise<AttemptResult | undefined> {
    let ran = false;
    const failed = (message: string): AttemptResult => ({
      report: createReport("failed", message, { confined: !(place.once && ran) }),
      files: {},
    });
    const started = (): void => {
      ran = true;
      this.#listener.started(task.id);
    };
    if (version !== 1) return failed("It is from a newer Qi. Upgrade the workers.");
    const { tlsKey } = this.#launch.flags;
    try {
      const launch = await applyTaskBudgets(this.#launch, place.directory, task);
      const context = { ...place, qi: this.#qi, launch, secretFiles: tlsKey ? [resolve(tlsKey)] : [], started };
      return await ("scenario" in task ? runTrialTask(task, context) : runRepositoryTask(task, context));
    } catch (error) {
      if (isRefusal(error) && !place.cancel.aborted) return failed(describeError(error));
      throw error;
    }
  }

  /**
   * With a `key`, it first waits for the task's end to be recorded: a drain must not leave that undone,
   * and what an indeterminate task left is kept for a person.
   */
  #tidy(directory: TaskDirectory, key: string | undefined, once: boolean): void {
    const tidy = async (): Promise<void> => {
      const late = sleep(RECORDING_MS, undefined, { ref: false });
      const recorded = key && (await Promise.race([this.#temporal.report(key), late]));
      if (once && (!recorded || recorded.status === "indeterminate")) throw new Error("its task may be indeterminate");
      await directory.discard();
    };
    const tidying = tidy()
      .catch((error) => this.#listener.trouble(`${directory.path} is left: ${describeError(error)}`))
      .finally(() => this.#tidying.delete(tidying));
    this.#tidying.add(tidying);
  }
}
