import { parse } from "node:path";
import pLimit from "p-limit";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { createTaskDirectory, removeAbandonedDirectories } from "../../../batch/fleet/directories.ts";
import type { TaskReport } from "../../../batch/fleet/protocol.ts";
import { ResultsFolder, type TaskResult } from "../../../batch/fleet/results.ts";
import { folderOf, readTasks } from "../../../batch/fleet/task-file.ts";
import { type KeyedTask, keyTask, mayRetry, TemporalClient } from "../../../batch/fleet/temporal-client.ts";
import { resolveTemporalServer, type TemporalFlags } from "../../../batch/fleet/temporal-sdk.ts";
import { FleetWorker } from "../../../batch/fleet/worker.ts";
import { listOutsideAccess } from "../../../batch/fleet/worker-grants.ts";
import { probeSandbox } from "../../../client/probe.ts";
import { chooseModel } from "../../../client/provider.ts";
import { SessionSetup } from "../../../client/session-setup.ts";
import { aborted } from "../../../client/waiting.ts";
import { countByStatus, progressBar, resultsTable, taskLine } from "../../../view/fleet.ts";
import { count, json, oneLine, table } from "../../../view/text.ts";
import { listWarnings } from "../../../view/warnings.ts";
import { EXIT, type Invocation, print, warn, withConnection, withStopSignals } from "../invocation.ts";
import { LinePrinter } from "../line-printer.ts";

/** Each holds a task's files in memory. */
const MAX_DOWNLOADS = 4;

interface FleetFlags extends TemporalFlags {
  concurrency?: number;
  batch?: string;
  out?: string;
  retry?: boolean;
  only?: string[];
}

export function workerCommand(invocation: Invocation<FleetFlags>): Promise<number> {
  const { home, flags, environment } = invocation;
  const server = resolveTemporalServer(flags, environment);
  const { concurrency = 1 } = flags;
  const say = (fields: object, text: string): void => print(flags.json ? json(fields) : oneLine(text, 600));
  return withConnection(invocation, async (qi) => {
    if (qi.deployed)
      throw new Refusal("A worker needs services of its own. Give it a QI_HOME that is no deployment's.");
    await removeAbandonedDirectories(qi, home, warn);
    // A worker that can do no task would fail a whole batch in moments.
    const trial = createTaskDirectory(qi, home, false);
    const setup = await SessionSetup.read(invocation, trial.path).finally(trial.discard);
    const settings = setup.resolve();
    const { provider, model } = await chooseModel(qi, settings, environment);
    await probeSandbox(qi, settings, environment);
    for (const warning of listWarnings(setup.extensions, setup.files)) warn(warning);
    const ways = listOutsideAccess(settings).join(", ");
    if (ways) warn(`Tasks here can act outside their clones (${ways}), so one that is lost is not started again.`);
    const { allow, sandbox } = settings;
    const terms = `${provider.id}/${model} · ${allow.join(",") || "reading"} · ${sandbox} · ${concurrency} at once`;
    return TemporalClient.using(server, warn, (temporal) =>
      withStopSignals(async (drain) => {
        drain.addEventListener("abort", () => warn("Finishing the tasks in hand. To abandon them, signal again."));
        await new FleetWorker(qi, invocation, temporal, {
          ready: (worker) => say({ type: "ready", worker, allow, sandbox }, `Worker ${worker} is ready: ${terms}`),
          started: (id) => say({ type: "started", id }, `… ${id}`),
          ended: (id, { files: _, ...report }) => say({ type: "ended", id, ...report }, taskLine(id, report).text),
          trouble: warn,
        }).run(concurrency, drain);
        return EXIT.completed;
      }),
    );
  });
}

export function runFleetCommand(invocation: Invocation<FleetFlags>, file: string): Promise<number> {
  const { flags, environment } = invocation;
  const { server, tasks, results } = batchOf(invocation, file);
  const printer = new LinePrinter(process.stderr, environment);
  const saved = new Map(tasks.map((keyed) => [keyed, results.saved(keyed)]));
  const open = tasks.filter((keyed) => {
    const result = saved.get(keyed);
    return !result || (flags.retry && mayRetry(result));
  });
  const ended = new Map<string, TaskResult>();
  let short = 0;
  const show = (): void => printer.showActivity(progressBar(ended.size, short, tasks.length));
  const report = (result: TaskResult): void => {
    ended.set(result.id, result);
    if (result.status !== "completed") short += 1;
    if (flags.json) {
      printer.clearLiveLine();
      print(json(result));
    } else printer.print([taskLine(result.id, result)]);
    show();
  };
  const follow = async (temporal: TemporalClient): Promise<void> => {
    results.create();
    const fresh = new Set(open);
    for (const [keyed, result] of saved) if (result && !fresh.has(keyed)) report(result);
    printer.showActivity(`Submitting ${count(open.length, "task")}`);
    await Promise.all(open.map((keyed) => temporal.submit(keyed, flags.retry ? mayRetry : undefined)));
    if (open.length > 0) await warnIfNoWorker(temporal);
    show();
    const downloads = pLimit(MAX_DOWNLOADS);
    await Promise.all(
      open.map(async (keyed) => {
        const outcome = await temporal.report(keyed.key);
        report(await downloads(() => results.save(keyed, outcome, temporal)));
      }),
    );
  };
  return withStopSignals(async (leave) => {
    await TemporalClient.using(server, warn, (temporal) => Promise.race([follow(temporal), aborted(leave)])).finally(
      () => printer.clearLiveLine(),
    );
    if (leave.aborted) {
      warn(
        "The batch goes on, as far as it was submitted. To follow it, type the same command; to stop it, the same with cancel in place of run.",
      );
      return EXIT.cancelled;
    }
    const all = tasks.flatMap(({ input }) => ended.get(input.task.id) ?? []);
    if (!flags.json) print(resultsTable(all));
    warn(`${countByStatus(all)}. The results are in ${results.directory}`);
    if (all.some(mayRetry)) warn("To give the unfinished ones another try, add --retry.");
    return exitCodeOf(all);
  });
}

export function fleetStatusCommand(invocation: Invocation<FleetFlags>, file: string): Promise<undefined> {
  const { server, tasks, results } = batchOf(invocation, file);
  return TemporalClient.using(server, warn, async (temporal) => {
    const states = await Promise.all(
      tasks.map(async (keyed) => {
        const progress = await temporal.progress(keyed.key);
        const known = "report" in progress ? progress.report : progress.status === "absent" && results.saved(keyed);
        const { status, worker, verified = false, reason = null } = { ...progress, ...known } as TaskReport;
        return { type: "task", id: keyed.input.task.id, status, reason, verified, worker, temporalId: keyed.key };
      }),
    );
    const workers = await temporal.workers();
    if (invocation.flags.json) return print(states.map(json).join("\n"));
    const rows = states.map(({ id, status, reason, worker }) => [id, status, reason ?? "", worker ?? ""]);
    print(table([["TASK", "STATUS", "REASON", "WORKER"], ...rows]));
    return print(`\n${countByStatus(states)}. ${count(workers, "worker")} seen in the last few minutes.`);
  });
}

export function cancelFleetCommand(invocation: Invocation<FleetFlags>, file: string): Promise<undefined> {
  const { server, tasks } = batchOf(invocation, file);
  const { only = [], json: asJson } = invocation.flags;
  const unknown = only.find((id) => !tasks.some(({ input }) => input.task.id === id));
  if (unknown) throw new Refusal(`${file} has no task ${unknown}.`);
  const chosen = tasks.filter(({ input }) => only.length === 0 || only.includes(input.task.id));
  return TemporalClient.using(server, warn, async (temporal) => {
    // From the back of the queue, or each freed worker would start the next task.
    const stopped = await Promise.all(
      chosen.toReversed().map(async ({ key, input }) => ((await temporal.cancel(key)) ? [input.task.id] : [])),
    );
    const cancelled = stopped.flat().reverse();
    const others = chosen.length - cancelled.length;
    const rest = others > 0 ? ` ${others} had ended, or had not been submitted.` : "";
    return print(asJson ? json({ cancelled }) : `Told ${count(cancelled.length, "task")} to stop.${rest}`);
  });
}

function batchOf(
  { flags, environment }: Invocation<FleetFlags>,
  file: string,
): { server: ReturnType<typeof resolveTemporalServer>; tasks: KeyedTask[]; results: ResultsFolder } {
  const { batch = "", out } = flags;
  const tasks = readTasks(file, environment).map((task) => keyTask(batch, task));
  const usual = [parse(file).name, folderOf(batch), "results"].filter(Boolean).join(".");
  return { server: resolveTemporalServer(flags, environment), tasks, results: new ResultsFolder(out ?? usual) };
}

export async function warnIfNoWorker(temporal: TemporalClient): Promise<void> {
  if ((await temporal.workers()) === 0)
    warn(`No worker is on the queue ${temporal.server.queue} yet. To start one: qi fleet worker --help`);
}

/** That of the task that went worst. */
function exitCodeOf(results: readonly TaskResult[]): number {
  const has = (...statuses: string[]): boolean => results.some(({ status }) => statuses.includes(status));
  if (has("failed")) return EXIT.failed;
  if (has("parked", "indeterminate")) return EXIT.parked;
  return has("cancelled") ? EXIT.cancelled : EXIT.completed;
}
