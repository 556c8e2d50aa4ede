// qi eval, which loads its code only when it is typed.
import type { Command } from "commander";
import type { Add } from "./invocation.ts";
import {
  capabilities,
  configOption,
  filled,
  imageOption,
  repeated,
  sandboxOption,
  wholeNumber,
  withChoiceFlags,
  withFleetFlags,
} from "./options.ts";

const MAX_REPEAT = 1000;
const MAX_TRIALS_AT_ONCE = 32;

export function addEvalCommands(qi: Command, reporting: Add): void {
  const code = (): Promise<typeof import("./eval.ts")> => import("./eval.ts");
  const parent = qi.command("eval").description("try a model on scenarios, and compare the results");
  const run = reporting(
    parent,
    "run [folder]",
    "run each scenario several times; by default Qi's own",
    async (invocation, folder?: string) => (await code()).runEvalCommand(invocation, folder),
  )
    .option("--out <file>", "the JSONL to write, or to go on with", filled, "eval.jsonl")
    .option("--repeat <n>", "trials of each scenario", wholeNumber(MAX_REPEAT), 3)
    .option("--concurrency <n>", "trials at once", wholeNumber(MAX_TRIALS_AT_ONCE), 1)
    .option("--keep", "also keep the Sessions of flawless trials");
  const check = reporting(
    parent,
    "check [folder]",
    "show that each fails before its reference fix, and passes after",
    async (invocation, folder?: string) => (await code()).checkEvalCommand(invocation, folder),
  );
  for (const command of [run, check]) {
    command
      .option("--only <name>", "this scenario; may repeat", repeated(filled))
      .option("--allow <list>", "grants beside the scenario's own, such as network", capabilities)
      .addOption(sandboxOption())
      .addOption(imageOption())
      .addOption(configOption());
  }
  withFleetFlags(
    withChoiceFlags(run, "default: the scenario's"),
    "run the trials on the fleet of this Temporal server",
  );
  reporting(
    parent,
    "compare <baseline> <candidate>",
    "fail on a safety regression or a lower success rate",
    async (invocation, baseline: string, candidate: string) =>
      (await code()).compareEvalCommand(invocation, baseline, candidate),
  );
}
