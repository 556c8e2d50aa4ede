// The commands for what a Run did: looking at it, and going on with it.

import { Refusal } from "../../../../proto/sys/errors.ts";
import { MARKS } from "../../../view/actions.ts";
import { describeSummary } from "../../../view/changes.ts";
import { type Entry, notice } from "../../../view/timeline.ts";
import { runName } from "../../commands/options.ts";
import type { Client } from "../client.ts";
import { answerParked, settleStored } from "../follow-up.ts";
import { storedId } from "./sessions.ts";

/** `given` is a Run, or "all" for the whole Session. */
export async function showDiff(client: Client, given: string): Promise<void> {
  const all = given.toLowerCase() === "all";
  const run = given && !all ? runName(given) : "";
  const request = { session: storedId(client), reversal: { run }, diff: true, all };
  const { diff, summary } = await client.qi.retrying(() => client.qi.kernel.compare(request));
  const entries: Entry[] = [
    ...(diff ? [{ kind: "diff", text: diff } as const] : []),
    ...describeSummary(client.say, summary).map(({ text, tone }) => notice(text, tone)),
  ];
  client.surface.print(...(entries.length > 0 ? entries : [notice(["none"])]));
}

export async function resume(client: Client): Promise<void> {
  const session = storedId(client);
  const { summary, lastRun, unreconciled } = await client.qi.retrying(() => client.qi.kernel.getSession({ session }));
  if (unreconciled.length > 0 || summary?.reason === "review") return settleStored(client, unreconciled[0]);
  if (!lastRun || summary?.status === "completed") throw new Refusal(client.say("nothingToResume"));
  if (summary?.reason === "question") return answerParked(client);
  client.thread.start({ resume: true });
}

export async function showAction(client: Client, id: string): Promise<void> {
  const all = client.thread.timeline.settled.toReversed();
  const options = all.map((value) => ({
    label: `${MARKS[value.result?.outcome ?? "unsettled"][0]} ${value.tool} ${value.prepared?.summary ?? ""}`,
    detail: value.action,
    value,
  }));
  const action =
    all.find((each) => each.action === id) ??
    (await client.surface.choose({ title: client.say("pickAction"), options, searchable: true }));
  if (action) client.surface.print({ kind: "action", action, whole: true });
}
