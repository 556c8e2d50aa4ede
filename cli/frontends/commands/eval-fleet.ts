// qi eval run --address: the trials are a batch, and the workers choose the model.

import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { keyOf, trialOf } from "../../batch/eval/records.ts";
import type { Scenario } from "../../batch/eval/scenarios.ts";
import { CutShort, type TryOnce } from "../../batch/eval/trials.ts";
import { Engine, ticketOf } from "../../batch/fleet/engine.ts";
import { serverOf } from "../../batch/fleet/sdk.ts";
import { packScenario } from "../../batch/fleet/trials.ts";
import { aborted } from "../../client/read-limited.ts";
import { noteIfUnmanned } from "./fleet.ts";
import { cancellable, EXIT, type Invocation, warn } from "./invocation.ts";

/** The flags that say nothing to a worker, which has its own. */
const LOCAL = [
  ...["provider", "model", "baseUrl", "effort", "systemPrompt", "appendSystemPrompt", "codeact"],
  ...["sandbox", "image", "config", "keep"],
];

export function withFleetTrials(
  { flags, environment }: Invocation,
  use: (tryOnce: TryOnce) => Promise<number>,
): Promise<number> {
  const local = LOCAL.find((name) => name in flags)?.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  if (local)
    throw new Refusal(`--${local} does not go with --address: each worker has its own settings. Leave it out.`);
  const { out = "", allow, maxSteps, maxCost, maxTokens, maxTime: maxTimeMs } = flags;
  const [packed, open] = [new Map<Scenario, Promise<string>>(), new Map<string, Promise<void>>()];
  return cancellable((cancel) =>
    Engine.using(serverOf(flags, environment), warn, async (engine) => {
      let over = false;
      const tryOnce: TryOnce = async (each, trial) => {
        const [{ name }, packing] = [each, packed.get(each) ?? packScenario(each)];
        packed.set(each, packing);
        const id = keyOf({ scenario: name, trial });
        const task = { id, name, scenario: await packing, allow, maxSteps, maxCost, maxTokens, maxTimeMs };
        // A new file is a new experiment, even under an old name.
        const ticket = ticketOf(`${resolve(out)} ${statSync(out).birthtimeMs}`, task);
        if (over) throw new Error("The evaluation is over.");
        // As without a fleet, a person who types the command again asks for the unrecorded trials anew.
        open.set(
          ticket.key,
          engine.submit(ticket, ({ status }) => status !== "completed"),
        );
        await open.get(ticket.key);
        const { status, message, files } = await engine.report(ticket.key);
        open.delete(ticket.key);
        if (!files["trial.json"]) throw new CutShort(`${id}: ${status}: ${message}`);
        if (files["log.jsonl"])
          writeDurably(join(`${out}.logs`, `${name}-${trial}.jsonl`), await engine.unpack(files["log.jsonl"]));
        return trialOf({ ...JSON.parse(String(await engine.unpack(files["trial.json"]))), trial }, id);
      };
      await noteIfUnmanned(engine);
      try {
        return await Promise.race([use(tryOnce), aborted(cancel).then(() => EXIT.cancelled)]);
      } finally {
        over = true;
        await Promise.allSettled(open.values());
        await Promise.all([...open.keys()].reverse().map((key) => engine.cancel(key)));
      }
    }),
  );
}
