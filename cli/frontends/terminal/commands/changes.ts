// The commands that show what a Run did.

import { describeSummary } from "../../../view/changes.ts";
import { type Entry, notice } from "../../../view/entries.ts";
import { MARKS } from "../../../view/marks.ts";
import { parseRunName } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { requireStoredId } from "./stored-session.ts";

/** `given` is a Run, or "all" for the whole Session. */
export async function showDiff(client: ClientContext, given: string): Promise<void> {
  const all = given.toLowerCase() === "all";
  const run = given && !all ? parseRunName(given) : "";
  const request = { session: requireStoredId(client), reversal: { run }, diff: true, all };
  const { diff, summary } = await client.qi.retrying(() => client.qi.kernel.compare(request));
  const entries: Entry[] = [
    ...(diff ? [{ kind: "diff", text: diff } as const] : []),
    ...describeSummary(client.say, summary).map(({ text, tone }) => notice(text, tone)),
  ];
  client.ui.print(...(entries.length > 0 ? entries : [notice(["none"])]));
}

export async function showAction(client: ClientContext, id: string): Promise<void> {
  const all = client.session.timeline.settled.toReversed();
  const options = all.map((value) => ({
    label: `${MARKS[value.result?.outcome ?? "unsettled"][0]} ${value.tool} ${value.prepared?.summary ?? ""}`,
    detail: value.action,
    value,
  }));
  const action =
    all.find((each) => each.action === id) ??
    (await client.ui.choose({ title: client.say("pickAction"), options, searchable: true }));
  if (action) client.ui.print({ kind: "action", action, whole: true });
}
