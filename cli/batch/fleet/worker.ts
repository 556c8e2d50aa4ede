// A worker: it takes tasks from Temporal, and gives each to this home's services.
import { hostname } from "node:os";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { NativeConnection, WorkerOptions } from "@temporalio/worker";
import { isRefusal } from "../../../proto/rpc/errors.ts";
import { newSessionId } from "../../../proto/sys/paths.ts";
import type { Connection } from "../../client/client.ts";
import { describeError } from "../../client/errors.ts";
import type { Origin } from "../../settings/flags.ts";
import { budgeted } from "./ceiling.ts";
import { type Directory, newDirectory } from "./directories.ts";
import type { Engine } from "./engine.ts";
import { type Activities, FILES, type Order, type Report, reportOf, type Whereabouts } from "./orders.ts";
import { besideSdk, load, type ServerFlags } from "./sdk.ts";
import { tryOut } from "./trials.ts";
import { type Bench, type Done, workOn } from "./work.ts";

/** A cancel comes in the answer to a heartbeat. */
const HEARTBEAT_MS = 1000;
/** How long Temporal has to record a report. */
const RECORDING_MS = 30_000;
const MAX_MESSAGE_CHARS = 4000;

export interface Listener {
  ready(worker: string): void;
  started(id: string): void;
  ended(id: string, report: Report): void;
  trouble(text: string): void;
}

export class FleetWorker {
  readonly name: string = `${process.pid}@${hostname()}`;
  readonly #qi: Connection;
  readonly #origin: Origin & { flags: ServerFlags };
  readonly #engine: Engine;
  readonly #listener: Listener;
  readonly #tidying = new Set<Promise<void>>();
  /** Aborted when this worker is found unable to do any task. */
  readonly #unfit = new AbortController();

  constructor(qi: Connection, origin: Origin & { flags: ServerFlags }, engine: Engine, listener: Listener) {
    [this.#qi, this.#origin, this.#engine, this.#listener] = [qi, origin, engine, listener];
  }

  /** After `drain` it takes no task, and returns once those in hand are reported. */
  async run(concurrency: number, drain: AbortSignal): Promise<void> {
    const { DefaultLogger, NativeConnection, Runtime, Worker } = load("worker");
    Runtime.install({
      logger: new DefaultLogger("ERROR", ({ message }) => this.#listener.trouble(`Temporal: ${message}`)),
      telemetryOptions: { logging: { filter: "error", forward: {} } },
      shutdownSignals: [],
    });
    const connection = await NativeConnection.connect(this.#engine.server.connection);
    try {
      const options = this.#options(connection, concurrency);
      // Two, so that the workflows of the last tasks can still end while the worker drains.
      const [deciding, acting] = [await Worker.create(options.deciding), await Worker.create(options.acting)];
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
    const { namespace, queue: taskQueue } = this.#engine.server;
    const common = { connection, namespace, taskQueue, identity: this.name };
    const activities: Activities = { perform: (order, once) => this.#perform(order, once) };
    // Installed globally, the SDK's other packages are inside it, where nothing beside Qi would look.
    const places = besideSdk().resolve.paths("@temporalio/workflow") ?? [];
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
        ...{ ...common, activities, maxConcurrentActivityTaskExecutions: concurrency },
        ...{ maxHeartbeatThrottleInterval: HEARTBEAT_MS, shutdownGraceTime: "8 days" },
      },
    };
  }

  /** What this throws counts as a lost attempt. */
  async #perform(order: Order, once: boolean): Promise<Report | null> {
    const { CancelledFailure, Context } = load("activity");
    const { cancellationSignal: cancel, heartbeat, info } = Context.current();
    const session = newSessionId();
    const beat = (): void => heartbeat({ worker: this.name, session } satisfies Whereabouts);
    const pulse = setInterval(beat, HEARTBEAT_MS);
    let [directory, report] = [undefined as Directory | undefined, undefined as Report | undefined];
    try {
      beat();
      await this.#qi.renew();
      directory = newDirectory(this.#qi, this.#origin.home, once);
      const done = await this.#attempt(order, { directory: directory.path, session, once, cancel });
      if (!done) return null;
      const { message, reason } = done.report;
      if (reason === "credentials") this.#unfit.abort(new Error(`This worker has stopped. ${message}`));
      // Another worker has a key of its own, and an executor that did not crash.
      if (!once && (reason === "credentials" || reason === "indeterminate")) throw new Error(message);
      const files: Report["files"] = {};
      for (const name of FILES) if (done.files[name]) files[name] = await this.#engine.pack(done.files[name]);
      report = { ...done.report, worker: this.name, message: message.slice(0, MAX_MESSAGE_CHARS), files };
      this.#listener.ended(order.task.id, report);
      return report;
    } catch (error) {
      if (cancel.aborted) throw new CancelledFailure("Cancelled.");
      this.#listener.trouble(`${order.task.id}: ${describeError(error)}`);
      throw new Error(describeError(error).slice(0, MAX_MESSAGE_CHARS));
    } finally {
      clearInterval(pulse);
      if (directory) this.#tidy(directory, report || once ? info.workflowExecution?.workflowId : undefined, once);
    }
  }

  async #attempt(
    { version, task }: Order,
    place: Pick<Bench, "directory" | "session" | "once" | "cancel">,
  ): Promise<Done | undefined> {
    let ran = false;
    const failed = (message: string): Done => ({
      report: reportOf("failed", message, { confined: !(place.once && ran) }),
      files: {},
    });
    const started = (): void => {
      ran = true;
      this.#listener.started(task.id);
    };
    if (version !== 1) return failed("It is from a newer Qi. Upgrade the workers.");
    const { tlsKey } = this.#origin.flags;
    try {
      const origin = await budgeted(this.#origin, place.directory, task);
      const bench = { ...place, qi: this.#qi, origin, secretFiles: tlsKey ? [resolve(tlsKey)] : [], started };
      return await ("scenario" in task ? tryOut(task, bench) : workOn(task, bench));
    } catch (error) {
      if (isRefusal(error) && !place.cancel.aborted) return failed(describeError(error));
      throw error;
    }
  }

  /**
   * With a `key`, it first waits for the task's end to be recorded: a drain must not leave that undone,
   * and what an indeterminate task left is kept for a person.
   */
  #tidy(directory: Directory, key: string | undefined, once: boolean): void {
    const tidy = async (): Promise<void> => {
      const late = sleep(RECORDING_MS, undefined, { ref: false });
      const recorded = key && (await Promise.race([this.#engine.report(key), late]));
      if (once && (!recorded || recorded.status === "indeterminate")) throw new Error("its task may be indeterminate");
      await directory.discard();
    };
    const tidying = tidy()
      .catch((error) => this.#listener.trouble(`${directory.path} is left: ${describeError(error)}`))
      .finally(() => this.#tidying.delete(tidying));
    this.#tidying.add(tidying);
  }
}
