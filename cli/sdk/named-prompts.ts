// A named prompt's request id follows from its name, so the log alone says what became of it.
import { randomUUID } from "node:crypto";
import { Refusal } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import type { Connection } from "../client/client.ts";
import { ignoreAbsent, subscribe } from "../client/sessions.ts";

/**
 * Says what to do with a named prompt: start it under a request id, resume it, or replay its last segment, which begins
 * after the event `after`.
 */
export type NamedPromptPlan =
  { request?: string; onlyAt?: number } | { resume: true; onlyAt: number } | { after: number };

export function namedSessionId(workspace: string, kind: "run" | "session", name: string): string {
  return sha256(`${kind}\0${workspace}\0${name}`).slice(0, 12);
}

/** `work` is the text of the prompt together with its output schema. */
export async function planNamedPrompt(
  qi: Connection,
  session: string,
  name: string,
  work: string,
  cancel: AbortSignal,
): Promise<NamedPromptPlan> {
  const namePrefix = `named-${sha256(name).slice(0, 24)}-`;
  const workPrefix = `${namePrefix}${sha256(work).slice(0, 12)}-`;
  // Two scripts with one request id would both own its Run. So each has its own id, and `onlyAt` lets only one start.
  const request = workPrefix + randomUUID().slice(0, 8);
  const stored = await qi.retrying(() => qi.kernel.getSession({ session })).catch(ignoreAbsent);
  if (!stored) return { request, onlyAt: 0 };
  // The Run of a script that has just died may still be stopping.
  await qi.retrying(() => qi.kernel.recover({ session }, { signal: cancel }));
  let onlyAt = stored.seq;
  for await (const { events } of subscribe(qi, session, onlyAt, "idle", cancel)) onlyAt = events.at(-1)?.seq ?? onlyAt;
  const outline = await qi.retrying(() => qi.kernel.outline({ session }));
  const segments = outline.segments.filter(({ userOperation }) => !userOperation);
  const first = segments.find((each) => each.request.startsWith(namePrefix));
  if (!first) return { request, onlyAt };
  if (!first.request.startsWith(workPrefix))
    throw new Refusal(
      `The name ${JSON.stringify(name)} was given to another prompt, or one with another output. Use a new name, or start afresh with: qi sessions delete ${session}`,
    );
  const last = segments.findLast(({ run }) => run === first.run) ?? first;
  // Only a Session's last Run can be resumed.
  const canResume = last.ended?.status !== "completed" && last === segments.at(-1);
  return canResume ? { resume: true, onlyAt } : { after: last.firstSeq - 1 };
}
