// Each service's own view, for operators.
import { type Effect, JournalDefinition } from "../../proto/gen/qi/v1/journal.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { findSession } from "../sdk/sessions.ts";
import { clock, count, json, plain, table } from "../view/text.ts";
import { EXIT, type Invocation, print, withQi } from "./invocation.ts";

export function auditCommand(invocation: Invocation, session: string): Promise<number> {
  return withQi(invocation, async (qi) => {
    // A Session that cannot be opened has no Run to recover, and is the one most worth auditing.
    await qi.ask(() => qi.kernel.recover({ session })).catch(() => {});
    const report = await qi.ask(() => qi.kernel.audit({ session }));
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
    const session = await findSession(qi, id);
    if (session.archived)
      throw new Refusal(`Session ${session.id} is archived. First: qi sessions restore ${session.id}`);
    const effects: Effect[] = [];
    for await (const effect of qi.service("journal", JournalDefinition).list(session)) effects.push(effect);
    const rows = effects.map(({ action, state, intent, result, begunAtMs, settledAtMs }) => ({
      action,
      state,
      outcome: result?.outcome ?? null,
      code: result?.code || null,
      executor: intent?.incarnation ?? null,
      begun: begunAtMs ? new Date(begunAtMs).toISOString() : null,
      settled: settledAtMs ? new Date(settledAtMs).toISOString() : null,
    }));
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
