// qi eval run --address: the trials are a batch, and the workers choose the model.

import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { writeDurably } from "../../../../proto/sys/disk.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { parseTrial, trialKey } from "../../../batch/eval/records.ts";
import type { Scenario } from "../../../batch/eval/scenarios.ts";
import { type RunTrial, TrialInterrupted } from "../../../batch/eval/trials.ts";
import { budgetsFromFlags } from "../../../batch/fleet/budgets.ts";
import { keyTask, TemporalClient } from "../../../batch/fleet/temporal-client.ts";
import { resolveTemporalServer, type TemporalFlags } from "../../../batch/fleet/temporal-sdk.ts";
import { packScenario } from "../../../batch/fleet/trial-task.ts";
import { aborted } from "../../../client/waiting.ts";
import { listInherited } from "../../../settings/table.ts";
import { warnIfNoWorker } from "../fleet/handlers.ts";
import { EXIT, type Invocation, warn, withStopSignals } from "../invocation.ts";

/** A trial takes its grants and budgets to its worker. For the other settings, the worker has its own. */
function findLocalFlag(flags: object): string | undefined {
  const local = listInherited("evalTrial").filter(({ name, taskBudget }) => name !== "allow" && !taskBudget);
  const given = local.find(({ name }) => name in flags)?.flag?.usage.split(" ")[0];
  return given ?? ("keep" in flags ? "--keep" : undefined);
}

export function withFleetTrials(
  { flags, environment }: Invocation<TemporalFlags & { out?: string }>,
  use: (runTrial: RunTrial) => Promise<number>,
): Promise<number> {
  const local = findLocalFlag(flags);
  if (local) throw new Refusal(`${local} does not go with --address: each worker has its own settings. Leave it out.`);
  const { out = "", allow } = flags;
  const packed = new Map<Scenario, Promise<string>>();
  const open = new Map<string, Promise<void>>();
  return withStopSignals((cancel) =>
    TemporalClient.using(resolveTemporalServer(flags, environment), warn, async (temporal) => {
      let over = false;
      const runTrial: RunTrial = async (each, trial) => {
        const { name } = each;
        const packing = packed.get(each) ?? packScenario(each);
        packed.set(each, packing);
        const id = trialKey({ scenario: name, trial });
        const task = { id, name, scenario: await packing, allow, ...budgetsFromFlags(flags) };
        // A new file is a new experiment, even under an old name.
        const keyed = keyTask(`${resolve(out)} ${statSync(out).birthtimeMs}`, task);
        if (over) throw new Error("The evaluation is over.");
        // As without a fleet, a person who types the command again asks for the unrecorded trials anew.
        open.set(
          keyed.key,
          temporal.submit(keyed, ({ status }) => status !== "completed"),
        );
        await open.get(keyed.key);
        const { status, message, files } = await temporal.report(keyed.key);
        open.delete(keyed.key);
        if (!files["trial.json"]) throw new TrialInterrupted(`${id}: ${status}: ${message}`);
        if (files["log.jsonl"])
          writeDurably(join(`${out}.logs`, `${name}-${trial}.jsonl`), await temporal.unpack(files["log.jsonl"]));
        return parseTrial({ ...JSON.parse(String(await temporal.unpack(files["trial.json"]))), trial }, id);
      };
      await warnIfNoWorker(temporal);
      try {
        return await Promise.race([use(runTrial), aborted(cancel).then(() => EXIT.cancelled)]);
      } finally {
        over = true;
        await Promise.allSettled(open.values());
        await Promise.all([...open.keys()].reverse().map((key) => temporal.cancel(key)));
      }
    }),
  );
}
