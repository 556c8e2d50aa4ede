// A connection to Temporal. Each task is one workflow, whose id follows from the task, so asking twice starts one.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import type { Client, Connection, WorkflowExecutionDescription } from "@temporalio/client";
import pLimit from "p-limit";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { createReport, type PackedFile, type TaskReport, type WorkflowInput } from "./protocol.ts";
import { loadTemporalPackage, type TemporalServer } from "./temporal-sdk.ts";

export const MAX_FILE_BYTES: number = 128 * 2 ** 20;
/** Temporal refuses a payload over 2 MB and a history over 50 MB, and warns of a payload over 512 KB. */
const MAX_INLINE_BYTES = 64 * 1024;
const PIECE_BYTES = 480 * 1024;
/** By default a server holds 1,200 long polls for a namespace. */
const MAX_CALLS = 16;
const MAX_WAITS = 128;
const CONNECT_MS = 5000;
const RETRY_MS = 500;
/** gRPC's CANCELLED and DEADLINE_EXCEEDED are retried, as well as the errors that the SDK calls retryable. */
const TRANSIENT_CODES = [1, 4];
/** These are Temporal's numbers for an activity that has started, and for a queue of activities. */
const ACTIVITY_STARTED = 2;
const ACTIVITY_QUEUE = 2;
/** A history has this many events once the first attempt, which cannot act outside its clone, is scheduled. */
const OPENING_EVENTS = 5;
const CANCELLED_BEFORE_START = "Cancelled before it started.";

export interface KeyedTask {
  /** The key is the id of the task's workflow. */
  key: string;
  input: WorkflowInput;
}

export type TaskProgress = { status: "absent" | "queued" | "running"; worker: string | null } | { report: TaskReport };

/** The same task in the same batch has the same key, whichever file or machine it comes from. */
export function keyTask(batch: string, task: WorkflowInput["task"]): KeyedTask {
  return { key: `qi/${task.id}/${sha256(JSON.stringify([batch, task])).slice(0, 20)}`, input: { version: 1, task } };
}

export function mayRetry({ status, confined }: Pick<TaskReport, "status" | "confined">): boolean {
  return status !== "completed" && confined;
}

export class TemporalClient {
  readonly server: TemporalServer;
  readonly #sdk = loadTemporalPackage("client");
  readonly #connection: Connection;
  readonly #client: Client;
  readonly #notify: (message: string) => void;
  /** Each call has a controller of its own, because the SDK never takes its listener off a signal. */
  readonly #pendingCalls = new Set<AbortController>();
  readonly #calls = pLimit(MAX_CALLS);
  readonly #waits = pLimit(MAX_WAITS);
  #isUnavailable = false;
  #closed = false;

  /**
   * Connects for the length of `use`. Once it has connected, the client waits out any outage, and says so through
   * `notify`.
   */
  static async using<T>(
    server: TemporalServer,
    notify: (message: string) => void,
    use: (temporal: TemporalClient) => Promise<T>,
  ): Promise<T> {
    const temporal = new TemporalClient(server, notify);
    try {
      await temporal.#checkNamespace();
      return await use(temporal);
    } finally {
      temporal.#closed = true;
      for (const call of temporal.#pendingCalls) call.abort();
      await temporal.#connection.close();
    }
  }

  private constructor(server: TemporalServer, notify: (message: string) => void) {
    this.server = server;
    this.#notify = notify;
    this.#connection = this.#sdk.Connection.lazy({ ...server.connection, interceptors: [] });
    this.#client = new this.#sdk.Client({ connection: this.#connection, namespace: server.namespace });
  }

  /** A task that has ended starts anew only if `shouldRestart` says so. */
  async submit({ key, input }: KeyedTask, shouldRestart?: (report: TaskReport) => boolean): Promise<void> {
    let restart = false;
    if (shouldRestart) {
      const progress = await this.readProgress(key);
      restart = "report" in progress && shouldRestart(progress.report);
    }
    await this.#start("qiTask", key, input, restart);
  }

  /** Waits for the task to end. */
  waitForReport(key: string): Promise<TaskReport> {
    return this.#waits(() => this.#fetchReport(key));
  }

  async readProgress(key: string): Promise<TaskProgress> {
    const described = await this.#describe(key);
    if (!described) return { status: "absent", worker: null };
    if (described.status.name !== "RUNNING") return { report: await this.#calls(() => this.#fetchReport(key)) };
    const worker = findWorker(described);
    return { status: worker ? "running" : "queued", worker };
  }

  /** Returns whether there was anything to stop. A task that no worker has begun is ended without a worker's help. */
  async cancel(key: string): Promise<boolean> {
    const handle = this.#client.workflow.getHandle(key);
    const stop = async (): Promise<boolean> => {
      const described = await handle.describe();
      if (described.status.name !== "RUNNING") return false;
      const untouched = described.historyLength <= OPENING_EVENTS && !findWorker(described);
      await (untouched ? handle.terminate(CANCELLED_BEFORE_START) : handle.cancel());
      return true;
    };
    return (await this.#unlessAbsent(stop)) ?? false;
  }

  /** Counts the workers that have asked for a task in the last few minutes. */
  async countWorkers(): Promise<number> {
    const { namespace, queue: name } = this.server;
    const request = { namespace, taskQueue: { name }, taskQueueType: ACTIVITY_QUEUE };
    const { workflowService } = this.#connection;
    const { pollers } = await this.#retryWhileUnavailable(() => workflowService.describeTaskQueue(request));
    return pollers.length;
  }

  async pack(bytes: Buffer): Promise<PackedFile> {
    const packed = await promisify(gzip)(bytes);
    if (packed.length <= MAX_INLINE_BYTES) return packed.toString("base64");
    const keys: string[] = [];
    for (let start = 0; start < packed.length; start += PIECE_BYTES) {
      const piece = packed.subarray(start, start + PIECE_BYTES);
      const key = `qi-piece/${sha256(piece)}`;
      keys.push(key);
      // The piece is stored even if Temporal has it, because that copy might be about to expire.
      await this.#start("qiPiece", key, piece, true);
    }
    return keys;
  }

  async unpack(packedFile: PackedFile): Promise<Buffer> {
    const fetchPiece = async (key: string): Promise<Uint8Array> => {
      const history = await this.#unlessAbsent(() => this.#client.workflow.getHandle(key).fetchHistory());
      const data = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0]?.data;
      if (!data) throw new Error("Temporal no longer has a part of a result. To run its task again, use --batch NAME.");
      return data;
    };
    const pieces =
      typeof packedFile === "string"
        ? [Buffer.from(packedFile, "base64")]
        : await Promise.all(packedFile.map(fetchPiece));
    return promisify(gunzip)(Buffer.concat(pieces), { maxOutputLength: MAX_FILE_BYTES });
  }

  async #checkNamespace(): Promise<void> {
    const { namespace, connection } = this.server;
    try {
      await this.#connection.withDeadline(Date.now() + CONNECT_MS, () =>
        this.#connection.workflowService.describeNamespace({ namespace }),
      );
    } catch (error) {
      if (/^5 NOT_FOUND/.test(messageOf(error)))
        throw new Refusal(`Temporal has no namespace ${namespace}. Name another with --namespace.`);
      const details = this.#sdk.isGrpcServiceError(error) ? error.details : messageOf(error);
      throw new Error(
        `Temporal cannot be used at ${connection.address}. Check the address and the --tls flags.\n${details}`,
      );
    }
  }

  #start(type: string, workflowId: string, input: unknown, restart: boolean): Promise<unknown> {
    const start = (): Promise<unknown> =>
      this.#client.workflow.start(type, {
        workflowId,
        args: [input],
        taskQueue: this.server.queue,
        workflowIdConflictPolicy: "USE_EXISTING",
        workflowIdReusePolicy: restart ? "ALLOW_DUPLICATE" : "REJECT_DUPLICATE",
      });
    return this.#calls(() => this.#retryWhileUnavailable(start)).catch((error) => {
      if (!(error instanceof this.#sdk.WorkflowExecutionAlreadyStartedError)) throw error;
    });
  }

  async #fetchReport(key: string): Promise<TaskReport> {
    const handle = this.#client.workflow.getHandle(key);
    const report: TaskReport = await this.#retryWhileUnavailable(() => handle.result()).catch(async (error) => {
      if (!(error instanceof this.#sdk.WorkflowFailedError)) throw error;
      // A worker may have taken the task between the moment when `cancel` found it untouched and its termination.
      const { historyLength } = await this.#retryWhileUnavailable(() => handle.describe());
      return historyLength <= OPENING_EVENTS + 1
        ? createReport("cancelled", CANCELLED_BEFORE_START)
        : createReport("indeterminate", "Its workflow was ended in Temporal, after a worker had taken it.");
    });
    if (report.version !== 1) throw new Error(`The result of ${key} is from a newer Qi. Upgrade this one.`);
    return report;
  }

  #describe(key: string): Promise<WorkflowExecutionDescription | undefined> {
    return this.#unlessAbsent(() => this.#client.workflow.getHandle(key).describe());
  }

  #unlessAbsent<T>(call: () => Promise<T>): Promise<T | undefined> {
    return this.#calls(() => this.#retryWhileUnavailable(call)).catch((error) => {
      if (!(error instanceof this.#sdk.WorkflowNotFoundError)) throw error;
      return undefined;
    });
  }

  /** `call` must do no harm if it arrives twice. */
  async #retryWhileUnavailable<T>(call: () => Promise<T>): Promise<T> {
    for (; !this.#closed; await sleep(RETRY_MS)) {
      const stop = new AbortController();
      // Each of the SDK's own retries adds a listener to the signal.
      setMaxListeners(0, stop.signal);
      this.#pendingCalls.add(stop);
      try {
        const answer = await this.#connection.withAbortSignal(stop.signal, call);
        if (this.#isUnavailable) this.#notify("Temporal answers again.");
        this.#isUnavailable = false;
        return answer;
      } catch (error) {
        const cause = error instanceof Error && error.cause ? error.cause : error;
        if (this.#closed || !this.#sdk.isGrpcServiceError(cause)) throw error;
        if (!TRANSIENT_CODES.includes(cause.code) && !this.#sdk.isRetryableError(cause))
          throw new Error(`Temporal refused a request: ${cause.details}`);
        if (!this.#isUnavailable) this.#notify(`Waiting for Temporal: ${cause.details}`);
        this.#isUnavailable = true;
      } finally {
        this.#pendingCalls.delete(stop);
      }
    }
    throw new Error("The connection to Temporal is closed.");
  }
}

function findWorker({ raw }: WorkflowExecutionDescription): string | null {
  return raw.pendingActivities?.find(({ state }) => Number(state) >= ACTIVITY_STARTED)?.lastWorkerIdentity ?? null;
}
