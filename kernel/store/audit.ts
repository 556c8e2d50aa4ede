// Checks a Session's log against its own hashes and against the journal. It reads rows and not the folded Session,
// so it also works on a log that is too damaged to load.

import { callDigest } from "../../proto/domain/digests.ts";
import type { EventBody } from "../../proto/domain/events.ts";
import { Event } from "../../proto/gen/qi/v1/events.ts";
import type { Effect } from "../../proto/gen/qi/v1/journal.ts";
import type { AuditReport } from "../../proto/gen/qi/v1/kernel.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import { chainHash, type Row } from "./log.ts";

const MAX_PROBLEMS = 100;
/** A child's effects are in its own journal. */
const UNJOURNALED = ["read", "delegate"];

interface LoggedEffect {
  /** The digest of the call that the broker granted. */
  digest: string;
  result?: Result;
}

export function audit(session: string, rows: Iterable<Row>, records: readonly Effect[]): AuditReport {
  const trail = new EffectTrail();
  const { problems } = trail;
  let head: Buffer = Buffer.of();
  let events = 0;
  try {
    for (const row of rows) {
      if (row.seq !== events + 1) problems.push(`Events ${events + 1} to ${row.seq - 1} are missing.`);
      else if (!chainHash(head, row.event).equals(row.hash)) problems.push(`Event ${row.seq} does not match its hash.`);
      head = row.hash;
      events = row.seq;
      const { body } = Event.decode(row.event);
      if (body) trail.add(body);
    }
  } catch (error) {
    problems.push(`The log cannot be read past event ${events}: ${messageOf(error)}`);
  }
  return {
    session,
    events,
    effects: trail.inheritedCount + trail.effects.size,
    head: head.toString("hex"),
    problems: problems.concat(compareWithJournal(trail.effects, records)).slice(0, MAX_PROBLEMS),
  };
}

/** Follows each effect from its grant to its result. */
class EffectTrail {
  readonly problems: string[] = [];
  /** By Action, the effects that the log says have started. */
  readonly effects: Map<string, LoggedEffect> = new Map();
  /** How many effects came before a fork. Those are in another Session's journal. */
  inheritedCount = 0;
  readonly #granted = new Map<string, LoggedEffect | "unjournaled">();

  add(body: EventBody): void {
    if (body.$case === "actionDecided") {
      const { action, prepared, decision } = body.value;
      const claims = decision?.grant?.claims;
      if (prepared && claims?.action === action && claims.digest === callDigest(prepared))
        this.#granted.set(
          action,
          UNJOURNALED.includes(prepared.capability) ? "unjournaled" : { digest: claims.digest },
        );
    } else if (body.$case === "actionStarted") {
      const { action } = body.value;
      const grant = this.#granted.get(action);
      if (!grant) this.problems.push(`${action} started without a grant for it.`);
      if (this.effects.has(action)) this.problems.push(`${action} started twice.`);
      if (grant && grant !== "unjournaled") this.effects.set(action, grant);
    } else if (body.$case === "actionSettled") {
      const effect = this.effects.get(body.value.action);
      if (effect) effect.result = body.value.result;
    } else if (body.$case === "sessionForked") {
      this.inheritedCount += this.effects.size;
      this.effects.clear();
    }
  }
}

function compareWithJournal(effects: ReadonlyMap<string, LoggedEffect>, records: readonly Effect[]): string[] {
  const journal = new Map(records.map((record) => [record.action, record]));
  const mismatches = [...effects].flatMap(
    ([action, effect]) => findMismatch(action, effect, journal.get(action)) ?? [],
  );
  const strays = records.filter(({ action }) => !effects.has(action));
  return [...mismatches, ...strays.map(({ action }) => `The journal has ${action}, which the log never started.`)];
}

function findMismatch(
  action: string,
  { digest, result }: LoggedEffect,
  record: Effect | undefined,
): string | undefined {
  // An effect that is still unsettled in the log may be at any stage in the journal.
  if (!result) return undefined;
  if (!record) return `${action} has no journal record.`;
  const neverBegan = record.state === "tombstone";
  if (!neverBegan && record.intent?.digest !== digest) return `${action} ran as another call than was granted.`;
  const outcome = neverBegan ? "cancelled" : (record.result?.outcome ?? "begun");
  if (outcome !== result.outcome) return `${action} is ${result.outcome} in the log, and ${outcome} in the journal.`;
  return undefined;
}
