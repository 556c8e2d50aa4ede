// Declares `qi eval`. The handlers are loaded lazily, to keep start-up fast.

import { Option } from "commander";
import { MAX_STEPS } from "../../../settings/choices.ts";
import { type CommandGroup, loadLazily } from "../command-group.ts";
import { createWholeNumberParser, parseText, repeatable } from "../flag-values.ts";
import { addInheritedFlags, addSettingFlags, settingOption } from "../setting-flags.ts";
import { addTemporalFlags } from "../shared-options.ts";

const MAX_REPEAT = 1000;
const MAX_TRIALS_AT_ONCE = 32;
const HELP = {
  allow: "grants beside the scenario's own, such as network",
  maxSteps: `model calls, the last being a hand-off (default: the scenario's, at most ${MAX_STEPS})`,
};

const load = (): Promise<typeof import("./handlers.ts")> => import("./handlers.ts");

export function declareEvalCommands(qi: CommandGroup): void {
  const group = qi.addGroup("eval", "try a model on scenarios, and compare the results");
  const run = group
    .add(
      "run [folder]",
      "run each scenario several times; by default Qi's own",
      loadLazily(load, (handlers) => handlers.runEvalCommand),
    )
    .option("--out <file>", "the JSONL to write, or to go on with", parseText, "eval.jsonl")
    .option("--repeat <n>", "trials of each scenario", createWholeNumberParser(MAX_REPEAT), 3)
    .option("--concurrency <n>", "trials at once", createWholeNumberParser(MAX_TRIALS_AT_ONCE), 1)
    .option("--keep", "also keep the Sessions of flawless trials")
    .addOption(onlyOption());
  addInheritedFlags(run, "evalTrial", HELP);
  addTemporalFlags(run, "run the trials on the fleet of this Temporal server");

  const check = group
    .add(
      "check [folder]",
      "show that each fails before its reference fix, and passes after",
      loadLazily(load, (handlers) => handlers.checkEvalCommand),
    )
    .addOption(onlyOption())
    .addOption(settingOption("allow", HELP.allow));
  addSettingFlags(check, "sandbox", "image", "config");

  group.add(
    "compare <baseline> <candidate>",
    "fail on a safety regression or a lower success rate",
    loadLazily(load, (handlers) => handlers.compareEvalCommand),
  );
}

function onlyOption(): Option {
  return new Option("--only <name>", "this scenario; may repeat").argParser(repeatable(parseText));
}
