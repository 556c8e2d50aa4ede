// Each service's own view, for operators.
import { readJournal } from "../../client/sessions.ts";
import { effectJson } from "../../view/json.ts";
import { clock, count, json, plain, table } from "../../view/text.ts";
import { EXIT, type Invocation, print, withQi } from "./invocation.ts";

export function auditCommand(invocation: Invocation, session: string): Promise<number> {
  return withQi(invocation, async (qi) => {
    // A Session that cannot be opened has no Run to recover, and is the one most worth auditing.
    await qi.retrying(() => qi.kernel.recover({ session })).catch(() => {});
    const report = await qi.retrying(() => qi.kernel.audit({ session }));
    const ok = report.problems.length === 0;
    const sound = `${count(report.events, "event")} in an unbroken chain; ${count(report.effects, "effect")}, each granted and journaled.\nHead: ${report.head}`;
    print(
      invocation.flags.json
        ? json({ ok, ...report })
        : plain(ok ? sound : [`Session ${report.session} is damaged:`, ...report.problems].join("\n  ")),
    );
    return ok ? EXIT.completed : EXIT.failed;
  });
}

export function journalCommand(invocation: Invocation, id: string): Promise<undefined> {
  return withQi(invocation, async (qi) => {
    const rows = (await readJournal(qi, id)).map(effectJson);
    if (invocation.flags.json) return print(json(rows));
    const cells = rows.map((row) => [
      row.action,
      row.state,
      row.outcome ?? "-",
      row.begun ? clock(Date.parse(row.begun)) : "-",
      row.executor?.slice(0, 8) ?? "-",
    ]);
    return print(table([["ACTION", "STATE", "OUTCOME", "BEGUN", "EXECUTOR"], ...cells]));
  });
}
