// Makes a prompt with a `name` option idempotent. Its request id starts with a hash of the name, so the Session's log
// alone shows whether it has run.
import { randomUUID } from "node:crypto";
import { Refusal } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import type { Connection } from "../client/client.ts";
import { ignoreAbsent, subscribe } from "../client/sessions.ts";

/**
 * What to do with a named prompt: start it under the id `request`, resume it, or replay its stored events after the
 * `seq` `after`. With `onlyAt`, the Run starts only if the log still ends at that `seq`.
 */
export type NamedPromptDecision =
  { request?: string; onlyAt?: number } | { resume: true; onlyAt: number } | { after: number };

export function namedSessionId(workspace: string, kind: "run" | "session", name: string): string {
  return sha256(`${kind}\0${workspace}\0${name}`).slice(0, 12);
}

/** `content` is the prompt's text plus its output schema. Reusing a name with other content is refused. */
export async function decideNamedPrompt(
  qi: Connection,
  session: string,
  name: string,
  content: string,
  cancel: AbortSignal,
): Promise<NamedPromptDecision> {
  const namePrefix = `named-${sha256(name).slice(0, 24)}-`;
  const contentPrefix = `${namePrefix}${sha256(content).slice(0, 12)}-`;
  // The random suffix keeps two concurrent scripts from sharing a request id, and so one Run. `onlyAt` lets only one of
  // them start.
  const request = contentPrefix + randomUUID().slice(0, 8);
  const stored = await qi.retrying(() => qi.kernel.getSession({ session })).catch(ignoreAbsent);
  if (!stored) return { request, onlyAt: 0 };
  // The Run of a script that has just died may still be stopping, so this waits until the Session is idle.
  await qi.retrying(() => qi.kernel.recover({ session }, { signal: cancel }));
  let onlyAt = stored.seq;
  for await (const { events } of subscribe(qi, session, onlyAt, "idle", cancel)) onlyAt = events.at(-1)?.seq ?? onlyAt;
  const outline = await qi.retrying(() => qi.kernel.outline({ session }));
  const segments = outline.segments.filter(({ userOperation }) => !userOperation);
  const first = segments.find((each) => each.request.startsWith(namePrefix));
  if (!first) return { request, onlyAt };
  if (!first.request.startsWith(contentPrefix))
    throw new Refusal(
      `The name ${JSON.stringify(name)} was given to another prompt, or one with another output. Use a new name, or start afresh with: qi sessions delete ${session}`,
    );
  const last = segments.findLast(({ run }) => run === first.run) ?? first;
  // Only a Session's last Run can be resumed.
  const canResume = last.ended?.status !== "completed" && last === segments.at(-1);
  return canResume ? { resume: true, onlyAt } : { after: last.firstSeq - 1 };
}
