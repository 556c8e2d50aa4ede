// The commands that show what a Run did.

import type { ActionView } from "../../../client/actions.ts";
import { describeSummary } from "../../../view/changes.ts";
import { type Entry, notice } from "../../../view/entries.ts";
import { MARKS } from "../../../view/marks.ts";
import { parseRunName } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { toNotice } from "../forms.ts";
import { requireStoredId } from "./stored-session.ts";

/** `argument` is a Run's name, "all" for the whole Session, or empty for the latest Run. */
export async function showDiff(client: ClientContext, argument: string): Promise<void> {
  const all = argument.toLowerCase() === "all";
  const run = argument && !all ? parseRunName(argument) : "";
  const request = { session: requireStoredId(client), reversal: { run }, diff: true, all };
  const { diff, summary } = await client.qi.retrying(() => client.qi.kernel.compare(request));
  const entries: Entry[] = describeSummary(client.say, summary).map(toNotice);
  if (diff) entries.unshift({ kind: "diff", text: diff });
  if (entries.length === 0) entries.push(notice(["none"]));
  client.ui.print(...entries);
}

/** Shows a finished Action in full. If `id` matches none, the user picks one from a list. */
export async function showAction(client: ClientContext, id: string): Promise<void> {
  const actions = client.session.timeline.settled.toReversed();
  const action = actions.find((each) => each.action === id) ?? (await pickAction(client, actions));
  if (action) client.ui.print({ kind: "action", action, whole: true });
}

function pickAction(client: ClientContext, actions: ActionView[]): Promise<ActionView | undefined> {
  const options = actions.map((value) => {
    const [mark] = MARKS[value.result?.outcome ?? "unsettled"];
    return { label: `${mark} ${value.tool} ${value.prepared?.summary ?? ""}`, detail: value.action, value };
  });
  return client.ui.choose({ title: client.say("pickAction"), options, searchable: true });
}
