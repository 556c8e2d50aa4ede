// A task from its start to its end.
import { relative } from "node:path";
import type { Scope, TaskState } from "../../../proto/gen/qi/v1/executor.ts";
import type { Fingerprint, Result, Sandbox } from "../../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { OUTPUT_TAIL_CHARS, WALL_CHECK_MS } from "../../base/limits.ts";
import { resultOf } from "../../base/results.ts";
import type { Outcome } from "../../sandbox/instance.ts";
import type { LayoutBuilder } from "../../sandbox/layout.ts";
import type { TaskSandbox } from "../../sandbox/sandboxes.ts";
import { judge, remarksOn } from "../command.ts";
import { Masker, printable, Spool } from "../output.ts";
import { TaskLog } from "./log.ts";
import { outputPath, type TaskRecord } from "./records.ts";

/** What a task was started under. */
export interface Terms {
  scope: Scope;
  sandbox: Sandbox;
}

export class LiveTask {
  readonly record: TaskRecord;
  readonly terms: Terms;
  readonly log: TaskLog = new TaskLog();
  readonly spool: Spool;
  readonly keyboard: TaskSandbox["keyboard"];
  readonly forwarder: TaskSandbox["forwarder"];
  /** The verdict that a command would have got. Never rejects. */
  readonly ended: Promise<Result>;
  /** Positions in the log: of what the model has been given, and of what a pattern is no longer looked for in. */
  readTo = 0;
  searchedTo = 0;
  /** The network from which it was last said to be out of reach. */
  apartFrom = "";
  readonly #place: TaskSandbox;
  readonly #stop = new AbortController();
  readonly #masker: Masker;
  readonly #spoolMasker: Masker;
  #maskedTo = 0;

  /** Fills in the record when it ends. */
  constructor(
    record: TaskRecord,
    directory: string,
    terms: Terms,
    place: TaskSandbox,
    lifetimeMs: number,
    suspected: Fingerprint[],
  ) {
    this.record = record;
    this.terms = terms;
    this.keyboard = place.keyboard;
    this.spool = new Spool(outputPath(directory, record.id), record.id);
    this.#place = place;
    this.forwarder = place.forwarder;
    this.#spoolMasker = new Masker(suspected, (chunk) => this.spool.add(chunk));
    this.#masker = new Masker(terms.scope.secrets, (chunk) => {
      this.log.add(chunk);
      this.#spoolMasker.add(chunk);
    });
    this.ended = this.#run(lifetimeMs);
  }

  get running(): boolean {
    return this.record.state === "running";
  }

  /** How many secrets were masked since the last time. */
  takeMasked(): number {
    const count = this.#masker.count - this.#maskedTo;
    this.#maskedTo += count;
    return count;
  }

  /** `why` follows "was stopped". */
  async stop(why = ""): Promise<void> {
    this.#stop.abort(why);
    await this.ended;
  }

  /** Stops it if its sandbox no longer protects all that a new one would. */
  async checkWalls(latest: LayoutBuilder): Promise<void> {
    await this.#place.walls.exposure(latest).then(
      (path) => (path ? this.#stopFor(path) : undefined),
      (error: unknown) => this.stop(`: ${messageOf(error)}`),
    );
  }

  #stopFor(path: string): Promise<void> {
    const { workspace } = this.terms.scope;
    const shown = isWithin(workspace, path) ? relative(workspace, path) : path;
    return this.stop(`, as ${shown} was made or replaced, and its sandbox could not protect that. Start it again`);
  }

  async #run(timeoutMs: number): Promise<Result> {
    const guard = setInterval(() => {
      const path = this.#place.walls.breach();
      if (path) void this.#stopFor(path);
    }, WALL_CHECK_MS);
    const command = { line: this.record.command, timeoutMs, signal: this.#stop.signal, onOutput: this.#masker.add };
    const [run] = await Promise.allSettled([this.#place.run(command)]);
    clearInterval(guard);
    await this.#place.close();
    this.#masker.finish();
    this.#spoolMasker.finish();
    this.spool.flush();
    this.spool.close();
    if (run.status === "rejected") return this.#end(resultOf(run.reason), "cancelled", [messageOf(run.reason)]);
    const output = printable(this.log.since(0).bytes.subarray(-OUTPUT_TAIL_CHARS).toString());
    const { remarks, wanted, blocked } = remarksOn(run.value, command.line, output, this.terms);
    return this.#end({ ...judge(run.value, timeoutMs), wantedFlags: wanted, blocked }, run.value.how, remarks);
  }

  #end(result: Result, how: Outcome["how"], remarks: string[]): Result {
    const endings: Record<Outcome["how"], [TaskState, string]> = {
      exited: ["exited", `exited with code ${result.exitCode}`],
      cancelled: ["stopped", `was stopped${this.#stop.signal.reason ?? ""}`],
      timedOut: ["expired", "was stopped at the end of its lifetime"],
      sandboxLost: ["lost", "was lost with its sandbox"],
      unconfirmed: ["lost", "was told to stop, and may still be running"],
    };
    const [state, words] = endings[how];
    const ending = [...remarks, `[${this.record.id} ${words}]`].join("\n");
    Object.assign(this.record, { state, ending, exitCode: result.exitCode, endedAtMs: Date.now() });
    return result;
  }
}
