import { logIfBug } from "../../client/errors.ts";
import { count, json, plain } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { EXIT, type Invocation, print, withConnection } from "./invocation.ts";

export function declareAuditCommand(qi: CommandGroup): void {
  qi.add("audit <session>", "check a Session's log against its hashes and the journal", auditCommand);
}

function auditCommand(invocation: Invocation, session: string): Promise<number> {
  return withConnection(invocation, async (qi) => {
    // A Session that cannot be opened has no Run to recover, and is the one most worth auditing.
    await qi.retrying(() => qi.kernel.recover({ session })).catch(logIfBug);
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
