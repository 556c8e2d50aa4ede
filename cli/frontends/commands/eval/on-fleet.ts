// `qi eval run --address` runs the trials as tasks on a fleet of workers, which choose the model.

import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { writeDurably } from "../../../../proto/sys/disk.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { parseTrial, trialKey } from "../../../batch/eval/records.ts";
import type { Scenario } from "../../../batch/eval/scenarios.ts";
import { type RunTrial, TrialInterrupted } from "../../../batch/eval/trials.ts";
import { budgetsFromFlags } from "../../../batch/fleet/budgets.ts";
import { createSubmission, TemporalClient } from "../../../batch/fleet/temporal-client.ts";
import { resolveTemporalServer, type TemporalFlags } from "../../../batch/fleet/temporal-sdk.ts";
import { packScenario } from "../../../batch/fleet/trial-task.ts";
import { waitForAbort } from "../../../client/abort-signals.ts";
import { listInherited } from "../../../settings/table.ts";
import { warnIfNoWorker } from "../fleet/handlers.ts";
import { EXIT, type Invocation, warn, withStopSignals } from "../invocation.ts";

/**
 * Returns the first flag in use that works only for local trials. Only permissions and budgets are sent to a worker.
 */
function findLocalOnlyFlag(flags: object): string | undefined {
  const local = listInherited("evalTrial").filter(
    ({ name, fleetBudgetOrder }) => name !== "allow" && !fleetBudgetOrder,
  );
  const flagInUse = local.find(({ name }) => name in flags)?.flag?.usage.split(" ")[0];
  return flagInUse ?? ("keep" in flags ? "--keep" : undefined);
}

export function withFleetTrials(
  { flags, environment }: Invocation<TemporalFlags & { out?: string }>,
  use: (runTrial: RunTrial) => Promise<number>,
): Promise<number> {
  const local = findLocalOnlyFlag(flags);
  if (local) throw new Refusal(`${local} does not go with --address: each worker has its own settings. Leave it out.`);
  const { out = "", allow } = flags;
  const packed = new Map<Scenario, Promise<string>>();
  // The submission promise of each unfinished task, by task key.
  const unfinished = new Map<string, Promise<void>>();
  return withStopSignals((cancel) =>
    TemporalClient.using(resolveTemporalServer(flags, environment), warn, async (temporal) => {
      let isOver = false;
      const runTrial: RunTrial = async (scenario, trial) => {
        const { name } = scenario;
        const packing = packed.get(scenario) ?? packScenario(scenario);
        packed.set(scenario, packing);
        const id = trialKey({ scenario: name, trial });
        const task = { id, name, scenario: await packing, allow, ...budgetsFromFlags(flags) };
        // The key includes the results file's creation time, so that recreating the file runs the trials again.
        const keyedTask = createSubmission(`${resolve(out)} ${statSync(out).birthtimeMs}`, task);
        if (isOver) throw new Error("The evaluation is over.");
        // Restart tasks that ended without completing, just as rerunning the command retries unrecorded local trials.
        const submission = temporal.submit(keyedTask, ({ status }) => status !== "completed");
        unfinished.set(keyedTask.key, submission);
        await submission;
        const { status, message, files } = await temporal.waitForReport(keyedTask.key);
        unfinished.delete(keyedTask.key);
        if (!files["trial.json"]) throw new TrialInterrupted(`${id}: ${status}: ${message}`);
        if (files["log.jsonl"])
          writeDurably(join(`${out}.logs`, `${name}-${trial}.jsonl`), await temporal.unpack(files["log.jsonl"]));
        const record = await temporal.unpack(files["trial.json"]);
        return parseTrial({ ...JSON.parse(String(record)), trial }, id);
      };
      await warnIfNoWorker(temporal);
      try {
        return await Promise.race([use(runTrial), waitForAbort(cancel).then(() => EXIT.cancelled)]);
      } finally {
        isOver = true;
        await Promise.allSettled(unfinished.values());
        // Cancel from the back of the queue, or each freed worker would start the next task.
        await Promise.all([...unfinished.keys()].reverse().map((key) => temporal.cancel(key)));
      }
    }),
  );
}
