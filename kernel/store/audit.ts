// Holds a Session's log against itself and against the journal. It reads rows, not the folded
// Session, so it also works on one that is too damaged to load.
import { Event } from "../../proto/gen/qi/v1/events.ts";
import type { Effect } from "../../proto/gen/qi/v1/journal.ts";
import type { AuditReport } from "../../proto/gen/qi/v1/kernel.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../proto/runtime/errors.ts";
import { digestOf } from "../../proto/runtime/signed.ts";
import { chain, type Row } from "./log.ts";

const MAX_PROBLEMS = 100;
/** A child's effects are in its own journal. */
const UNJOURNALED = ["read", "delegate"];

interface Logged {
  digest: string;
  result?: Result;
}

export function audit(session: string, rows: () => Iterable<Row>, records: readonly Effect[]): AuditReport {
  const problems: string[] = [];
  const effects = new Map<string, Logged>();
  const granted = new Map<string, Logged | "unjournaled">();
  let [head, events, inherited]: [Buffer, number, number] = [Buffer.of(), 0, 0];
  try {
    for (const row of rows()) {
      if (row.seq !== events + 1) problems.push(`Events ${events + 1} to ${row.seq - 1} are missing.`);
      else if (!chain(head, row.event).equals(row.hash)) problems.push(`Event ${row.seq} does not match its hash.`);
      [head, events] = [row.hash, row.seq];
      const { body } = Event.decode(row.event);
      if (body?.$case === "actionDecided") {
        const { action, prepared, decision } = body.value;
        const claims = decision?.grant?.claims;
        const digest = prepared && digestOf(prepared);
        if (digest && claims?.action === action && claims.digest === digest)
          granted.set(action, UNJOURNALED.includes(prepared.capability) ? "unjournaled" : { digest });
      } else if (body?.$case === "actionStarted") {
        const grant = granted.get(body.value.action);
        if (!grant) problems.push(`${body.value.action} started without a grant for it.`);
        if (effects.has(body.value.action)) problems.push(`${body.value.action} started twice.`);
        if (grant && grant !== "unjournaled") effects.set(body.value.action, grant);
      } else if (body?.$case === "actionSettled") {
        const effect = effects.get(body.value.action);
        if (effect) effect.result = body.value.result;
      } else if (body?.$case === "sessionForked") {
        inherited += effects.size;
        effects.clear();
      }
    }
  } catch (error) {
    problems.push(`The log cannot be read past event ${events}: ${messageOf(error)}`);
  }
  const all = problems.concat(compare(effects, records));
  return {
    session,
    events,
    effects: inherited + effects.size,
    head: head.toString("hex"),
    problems: all.slice(0, MAX_PROBLEMS),
  };
}

/** An effect that is still unsettled in the log may be at any stage in the journal. */
function compare(effects: ReadonlyMap<string, Logged>, records: readonly Effect[]): string[] {
  const journal = new Map(records.map((record) => [record.action, record]));
  const strays = records.filter(({ action }) => !effects.has(action));
  const mismatches = [...effects].flatMap(([action, { digest, result }]) => {
    const record = journal.get(action);
    if (!result) return [];
    if (!record) return `${action} has no journal record.`;
    if (record.state !== "tombstone" && record.intent?.digest !== digest)
      return `${action} ran as another call than was granted.`;
    const outcome = record.state === "tombstone" ? "cancelled" : (record.result?.outcome ?? "begun");
    return outcome === result.outcome
      ? []
      : `${action} is ${result.outcome} in the log, and ${outcome} in the journal.`;
  });
  return [...mismatches, ...strays.map(({ action }) => `The journal has ${action}, which the log never started.`)];
}
