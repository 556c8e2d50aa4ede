import { parse } from "node:path";
import pLimit from "p-limit";
import { Refusal } from "../../../proto/sys/errors.ts";
import { waysOut } from "../../batch/fleet/ceiling.ts";
import { newDirectory, sweepDirectories } from "../../batch/fleet/directories.ts";
import { Engine, mayRetry, type Ticket, ticketOf } from "../../batch/fleet/engine.ts";
import type { Report } from "../../batch/fleet/orders.ts";
import { Results, type TaskResult } from "../../batch/fleet/results.ts";
import { serverOf } from "../../batch/fleet/sdk.ts";
import { folderOf, readTasks } from "../../batch/fleet/tasks.ts";
import { FleetWorker } from "../../batch/fleet/worker.ts";
import { probeSandbox } from "../../client/probe.ts";
import { chooseModel } from "../../client/provider.ts";
import { aborted } from "../../client/read-limited.ts";
import { Setup } from "../../client/setup.ts";
import { warningsOf } from "../../settings/extensions/discover.ts";
import { closingTable, progressBar, tally, taskLine } from "../../view/fleet.ts";
import { count, json, oneLine, table } from "../../view/text.ts";
import { cancellable, EXIT, type Invocation, print, warn, withQi } from "./invocation.ts";
import { Terminal } from "./stderr-display.ts";

/** Each holds a task's files in memory. */
const MAX_DOWNLOADS = 4;

export function workerCommand(invocation: Invocation): Promise<number> {
  const { home, flags, environment } = invocation;
  const [server, { concurrency = 1 }] = [serverOf(flags, environment), flags];
  const say = (fields: object, text: string): void => print(flags.json ? json(fields) : oneLine(text, 600));
  return withQi(invocation, async (qi) => {
    if (qi.deployed)
      throw new Refusal("A worker needs services of its own. Give it a QI_HOME that is no deployment's.");
    await sweepDirectories(qi, home, warn);
    // A worker that can do no task would fail a whole batch in moments.
    const trial = newDirectory(qi, home, false);
    const setup = await Setup.read(invocation, trial.path).finally(trial.discard);
    const settings = setup.settings();
    const { provider, model } = await chooseModel(qi, settings, environment);
    await probeSandbox(qi, settings, environment);
    for (const warning of warningsOf(setup.found, setup.files)) warn(warning);
    const ways = waysOut(settings).join(", ");
    if (ways) warn(`Tasks here can act outside their clones (${ways}), so one that is lost is not started again.`);
    const { allow, sandbox } = settings;
    const terms = `${provider.id}/${model} · ${allow.join(",") || "reading"} · ${sandbox} · ${concurrency} at once`;
    return Engine.using(server, warn, (engine) =>
      cancellable(async (drain) => {
        drain.addEventListener("abort", () => warn("Finishing the tasks in hand. To abandon them, signal again."));
        await new FleetWorker(qi, invocation, engine, {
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

export function runFleetCommand(invocation: Invocation, file: string): Promise<number> {
  const { flags, environment } = invocation;
  const { server, tickets, results } = batchOf(invocation, file);
  const terminal = new Terminal(process.stderr, environment);
  const saved = new Map(tickets.map((ticket) => [ticket, results.saved(ticket)]));
  const open = tickets.filter((ticket) => {
    const result = saved.get(ticket);
    return !result || (flags.retry && mayRetry(result));
  });
  const ended = new Map<string, TaskResult>();
  let short = 0;
  const show = (): void => terminal.show(progressBar(ended.size, short, tickets.length));
  const report = (result: TaskResult): void => {
    ended.set(result.id, result);
    if (result.status !== "completed") short += 1;
    if (flags.json) {
      terminal.settle();
      print(json(result));
    } else terminal.print([taskLine(result.id, result)]);
    show();
  };
  const follow = async (engine: Engine): Promise<void> => {
    results.create();
    const fresh = new Set(open);
    for (const [ticket, result] of saved) if (result && !fresh.has(ticket)) report(result);
    terminal.show(`Submitting ${count(open.length, "task")}`);
    await Promise.all(open.map((ticket) => engine.submit(ticket, flags.retry ? mayRetry : undefined)));
    if (open.length > 0) await noteIfUnmanned(engine);
    show();
    const downloads = pLimit(MAX_DOWNLOADS);
    await Promise.all(
      open.map(async (ticket) => {
        const outcome = await engine.report(ticket.key);
        report(await downloads(() => results.save(ticket, outcome, engine)));
      }),
    );
  };
  return cancellable(async (leave) => {
    await Engine.using(server, warn, (engine) => Promise.race([follow(engine), aborted(leave)])).finally(() =>
      terminal.settle(),
    );
    if (leave.aborted) {
      warn(
        "The batch goes on, as far as it was submitted. To follow it, type the same command; to stop it, the same with cancel in place of run.",
      );
      return EXIT.cancelled;
    }
    const all = tickets.flatMap(({ order }) => ended.get(order.task.id) ?? []);
    if (!flags.json) print(closingTable(all));
    warn(`${tally(all)}. The results are in ${results.directory}`);
    if (all.some(mayRetry)) warn("To give the unfinished ones another try, add --retry.");
    return exitCodeOf(all);
  });
}

export function fleetStatusCommand(invocation: Invocation, file: string): Promise<undefined> {
  const { server, tickets, results } = batchOf(invocation, file);
  return Engine.using(server, warn, async (engine) => {
    const states = await Promise.all(
      tickets.map(async (ticket) => {
        const progress = await engine.progress(ticket.key);
        const known = "report" in progress ? progress.report : progress.status === "absent" && results.saved(ticket);
        const { status, worker, verified = false, reason = null } = { ...progress, ...known } as Report;
        return { type: "task", id: ticket.order.task.id, status, reason, verified, worker, temporalId: ticket.key };
      }),
    );
    const workers = await engine.workers();
    if (invocation.flags.json) return print(states.map(json).join("\n"));
    const rows = states.map(({ id, status, reason, worker }) => [id, status, reason ?? "", worker ?? ""]);
    print(table([["TASK", "STATUS", "REASON", "WORKER"], ...rows]));
    return print(`\n${tally(states)}. ${count(workers, "worker")} seen in the last few minutes.`);
  });
}

export function cancelFleetCommand(invocation: Invocation, file: string): Promise<undefined> {
  const { server, tickets } = batchOf(invocation, file);
  const { only = [], json: asJson } = invocation.flags;
  const unknown = only.find((id) => !tickets.some(({ order }) => order.task.id === id));
  if (unknown) throw new Refusal(`${file} has no task ${unknown}.`);
  const chosen = tickets.filter(({ order }) => only.length === 0 || only.includes(order.task.id));
  return Engine.using(server, warn, async (engine) => {
    // From the back of the queue, or each freed worker would start the next task.
    const stopped = await Promise.all(
      chosen.toReversed().map(async ({ key, order }) => ((await engine.cancel(key)) ? [order.task.id] : [])),
    );
    const cancelled = stopped.flat().reverse();
    const others = chosen.length - cancelled.length;
    const rest = others > 0 ? ` ${others} had ended, or had not been submitted.` : "";
    return print(asJson ? json({ cancelled }) : `Told ${count(cancelled.length, "task")} to stop.${rest}`);
  });
}

function batchOf(
  { flags, environment }: Invocation,
  file: string,
): { server: ReturnType<typeof serverOf>; tickets: Ticket[]; results: Results } {
  const { batch = "", out } = flags;
  const tickets = readTasks(file, environment).map((task) => ticketOf(batch, task));
  const usual = [parse(file).name, folderOf(batch), "results"].filter(Boolean).join(".");
  return { server: serverOf(flags, environment), tickets, results: new Results(out ?? usual) };
}

export async function noteIfUnmanned(engine: Engine): Promise<void> {
  if ((await engine.workers()) === 0)
    warn(`No worker is on the queue ${engine.server.queue} yet. To start one: qi fleet worker --help`);
}

/** That of the task that went worst. */
function exitCodeOf(results: readonly TaskResult[]): number {
  const has = (...statuses: string[]): boolean => results.some(({ status }) => statuses.includes(status));
  if (has("failed")) return EXIT.failed;
  if (has("parked", "indeterminate")) return EXIT.parked;
  return has("cancelled") ? EXIT.cancelled : EXIT.completed;
}
