import { fstatSync } from "node:fs";
import { Option } from "commander";
import { listSome } from "../../../proto/domain/list-some.ts";
import { ChangeSummary, type FileStat } from "../../../proto/gen/qi/v1/types.ts";
import { describeSummary } from "../../view/changes.ts";
import { count, formatTable, groupDigits, json, plain } from "../../view/text.ts";
import { sayInEnglish } from "../../view/words/index.ts";
import type { CommandGroup } from "./command-group.ts";
import { EXIT, type Invocation, print, warn, withConnection } from "./invocation.ts";
import { LinePrinter } from "./line-printer.ts";
import { runOption } from "./shared-options.ts";

const MAX_NAMED_FILES = 20;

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

function diffCommand(invocation: Invocation<DiffFlags>, session: string): Promise<number | undefined> {
  const { flags, environment } = invocation;
  return withConnection(invocation, async (qi): Promise<number | undefined> => {
    const exact = !process.stdout.isTTY && !flags.json && !flags.stat;
    const request = { session, reversal: { run: flags.run }, diff: true, all: flags.all, exact };
    const comparison = await qi.retrying(() => qi.kernel.compare(request));
    const { run, diff, exactDiff, tooLarge, changes, stats, summary = ChangeSummary.create() } = comparison;
    if (flags.json) return print(json({ run, changes, diff, summary, stats }));
    if (flags.stat) {
      const rest = describeSummary(sayInEnglish, summary, Number.POSITIVE_INFINITY).map(({ text }) => text);
      return print([...describeStats(stats), ...rest].join("\n"));
    }
    if (exactDiff) printExactPatch(Buffer.from(exactDiff));
    else process.stdout.write(plain(diff));
    new LinePrinter(process.stderr, environment).print(describeSummary(sayInEnglish, summary));
    if (tooLarge.length === 0) return undefined;
    warn(`This patch lacks what is too large for it, so copy that yourself: ${listSome(tooLarge, MAX_NAMED_FILES)}`);
    return EXIT.failed;
  });
}

/** A patch applies only if it has the files' own bytes. A pipe may end at a terminal, so it gets no control characters. */
function printExactPatch(patch: Buffer): void {
  const { stdout } = process;
  const text = patch.toString();
  const withoutCrlfOrFormFeed = text.replace(/\r\n|\f/g, "");
  const isExact = plain(withoutCrlfOrFormFeed) === withoutCrlfOrFormFeed || fstatSync(stdout.fd).isFile();
  stdout.write(isExact ? patch : plain(text));
  if (!isExact)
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
