// A named prompt's request id follows from its name, so the log alone says what became of it.
import { Refusal } from "../../../proto/runtime/errors.ts";
import { sha256 } from "../../../proto/runtime/hash.ts";
import type { Qi } from "../client.ts";
import { subscribe, unlessAbsent } from "../sessions.ts";

/** To start it under this id; to resume it; or to tell again of its last stretch, which follows that event. */
export type Fate = { request?: string } | { resume: true } | { after: number };

export function namedSession(workspace: string, kind: "run" | "session", name: string): string {
  return sha256(`${kind}\0${workspace}\0${name}`).slice(0, 12);
}

export async function fateOf(qi: Qi, session: string, name: string, prompt: string): Promise<Fate> {
  const prefix = `named-${sha256(name).slice(0, 24)}-`;
  const request = prefix + sha256(prompt).slice(0, 12);
  const stored = await qi.ask(() => qi.kernel.getSession({ session })).catch(unlessAbsent);
  if (!stored) return { request };
  // The Run of a script that has just died may still be stopping.
  await qi.ask(() => qi.kernel.recover({ session }));
  for await (const _ of subscribe(qi, session, stored.seq, "idle"));
  const stretches = (await qi.ask(() => qi.kernel.outline({ session }))).stretches.filter(({ errand }) => !errand);
  const first = stretches.find((each) => each.request.startsWith(prefix));
  if (!first) return { request };
  if (first.request !== request)
    throw new Refusal(
      `The name ${JSON.stringify(name)} was given to another prompt. Use a new name, or start afresh with: qi sessions delete ${session}`,
    );
  const last = stretches.findLast(({ run }) => run === first.run) ?? first;
  // Only a Session's last Run can be resumed.
  const open = last.ended?.status !== "completed" && last === stretches.at(-1);
  return open ? { resume: true } : { after: last.firstSeq - 1 };
}
