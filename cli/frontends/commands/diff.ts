import type { FileStat } from "../../../proto/gen/qi/v1/types.ts";
import { ChangeSummary } from "../../../proto/gen/qi/v1/types.ts";
import { describeSummary } from "../../view/changes.ts";
import { count, grouped, json, plain, table } from "../../view/text.ts";
import { sayInEnglish } from "../../view/words.ts";
import { type Invocation, print, withQi } from "./invocation.ts";
import { Terminal } from "./stderr-display.ts";

export function diffCommand(invocation: Invocation, session: string): Promise<undefined> {
  const { flags, environment } = invocation;
  return withQi(invocation, async (qi): Promise<undefined> => {
    const request = { session, reversal: { run: flags.run }, diff: true, all: flags.all };
    const {
      run,
      diff,
      changes,
      stats,
      summary = ChangeSummary.create(),
    } = await qi.retrying(() => qi.kernel.compare(request));
    if (flags.json) return print(json({ run, changes, diff, summary, stats }));
    if (flags.stat) {
      const rest = describeSummary(sayInEnglish, summary, Number.POSITIVE_INFINITY).map(({ text }) => text);
      return print([...describeStats(stats), ...rest].join("\n"));
    }
    // A patch has to keep its carriage returns to apply; a terminal gets none.
    process.stdout.write(process.stdout.isTTY ? plain(diff) : diff.split("\r\n").map(plain).join("\r\n"));
    new Terminal(process.stderr, environment).print(describeSummary(sayInEnglish, summary));
  });
}

function describeStats(stats: readonly FileStat[]): string[] {
  if (stats.length === 0) return ["No source file changed."];
  const rows = stats.map(({ path, kind, added, removed }) => [
    path,
    `+${grouped(added)}`,
    `-${grouped(removed)}`,
    kind === "modified" ? "" : `(${kind})`,
  ]);
  const total = (side: "added" | "removed"): string => grouped(stats.reduce((sum, stat) => sum + stat[side], 0));
  return [table(rows), `${count(stats.length, "file")} changed, +${total("added")} -${total("removed")}`];
}
