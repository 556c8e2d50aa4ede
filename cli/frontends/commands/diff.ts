import { fstatSync } from "node:fs";
import { Option } from "commander";
import { ChangeSummary, type FileStat } from "../../../proto/gen/qi/v1/types.ts";
import { describeSummary } from "../../view/changes.ts";
import { count, formatTable, groupDigits, json, plain } from "../../view/text.ts";
import { sayInEnglish } from "../../view/words/index.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, warn, withConnection } from "./invocation.ts";
import { LinePrinter } from "./line-printer.ts";
import { runOption } from "./shared-options.ts";

interface DiffFlags {
  run?: string;
  all?: boolean;
  stat?: boolean;
}

export function declareDiffCommand(qi: CommandGroup): void {
  qi.add("diff <session>", "show what the last Run changed", diffCommand)
    .addOption(runOption())
    .addOption(new Option("--all", "show what the whole Session changed").conflicts("run"))
    .option("--stat", "print each file's count of changed lines in place of the patch");
}

function diffCommand(invocation: Invocation<DiffFlags>, session: string): Promise<undefined> {
  const { flags, environment } = invocation;
  return withConnection(invocation, async (qi): Promise<undefined> => {
    const request = { session, reversal: { run: flags.run }, diff: true, all: flags.all };
    const comparison = await qi.retrying(() => qi.kernel.compare(request));
    const { run, diff, changes, stats, summary = ChangeSummary.create() } = comparison;
    if (flags.json) return print(json({ run, changes, diff, summary, stats }));
    if (flags.stat) {
      const rest = describeSummary(sayInEnglish, summary, Number.POSITIVE_INFINITY).map(({ text }) => text);
      return print([...describeStats(stats), ...rest].join("\n"));
    }
    printPatch(diff, comparison.exactDiff);
    new LinePrinter(process.stderr, environment).print(describeSummary(sayInEnglish, summary));
  });
}

/** A patch applies only if it has the files' own bytes. A pipe may end at a terminal, so it gets no control characters. */
function printPatch(diff: string, exactDiff: Uint8Array | undefined): void {
  const { stdout } = process;
  const withoutCrlfOrFormFeed = diff.replace(/\r\n|\f/g, "");
  const isExact =
    !stdout.isTTY && (plain(withoutCrlfOrFormFeed) === withoutCrlfOrFormFeed || fstatSync(stdout.fd).isFile());
  const patch = stdout.isTTY ? diff : (exactDiff ?? diff);
  stdout.write(isExact ? patch : plain(Buffer.from(patch).toString()));
  if (isExact || stdout.isTTY) return;
  warn("Control characters were left out of this patch. For one that applies exactly, redirect it to a file.");
}

function describeStats(stats: readonly FileStat[]): string[] {
  if (stats.length === 0) return ["No source file changed."];
  const rows = stats.map(({ path, kind, added, removed }) => [
    path,
    `+${groupDigits(added)}`,
    `-${groupDigits(removed)}`,
    kind === "modified" ? "" : `(${kind})`,
  ]);
  const total = (side: "added" | "removed"): string => groupDigits(stats.reduce((sum, stat) => sum + stat[side], 0));
  return [formatTable(rows), `${count(stats.length, "file")} changed, +${total("added")} -${total("removed")}`];
}
