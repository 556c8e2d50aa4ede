// qi fleet, which loads its code only when it is typed.
import type { Command } from "commander";
import type { Add } from "./invocation.ts";
import {
  allowOption,
  configOption,
  domainOption,
  filled,
  imageOption,
  repeated,
  sandboxOption,
  wholeNumber,
  withChoiceFlags,
  withFleetFlags,
} from "./options.ts";

const MAX_CONCURRENCY = 64;

export function addFleetCommands(qi: Command, reporting: Add): void {
  const code = (): Promise<typeof import("./fleet.ts")> => import("./fleet.ts");
  const fleet = qi.command("fleet").description("run batches of tasks on many machines, through Temporal");
  const worker = reporting(fleet, "worker", "do a fleet's tasks, within these grants and budgets", async (invocation) =>
    (await code()).workerCommand(invocation),
  )
    .option("--concurrency <n>", "tasks at once", wholeNumber(MAX_CONCURRENCY), 4)
    .addOption(allowOption())
    .addOption(domainOption())
    .addOption(sandboxOption())
    .addOption(imageOption())
    .addOption(configOption());
  withFleetFlags(withChoiceFlags(worker));
  const batch = (
    usage: string,
    what: string,
    name: `${string}Command` & keyof Awaited<ReturnType<typeof code>>,
  ): Command =>
    withFleetFlags(
      reporting(fleet, usage, what, async (invocation, file: string) => (await code())[name](invocation, file)),
    ).option("--batch <name>", "under another name, the same tasks run again", filled);
  const out = ["--out <dir>", "where the results go (default: FILE.results)", filled] as const;
  batch("run <file>", "submit a JSONL file's tasks, or re-attach to them, and fetch the results", "runFleetCommand")
    .option(...out)
    .option("--retry", "try the unfinished ones again, unless that could repeat an outside effect");
  batch("status <file>", "show how far its tasks are", "fleetStatusCommand").option(...out);
  batch("cancel <file>", "stop its tasks", "cancelFleetCommand").option(
    "--only <id>",
    "this task; may repeat",
    repeated(filled),
  );
}
