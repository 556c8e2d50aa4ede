// The home's inbox in the terminal client: a mention at the start, and /inbox.
import type { InboxEntry } from "../../../../proto/gen/qi/v1/kernel.ts";
import { readInbox } from "../../../client/sessions.ts";
import { notice } from "../../../view/entries.ts";
import { type InboxRow, toInboxRow } from "../../../view/inbox.ts";
import { formatDollars, formatTime, oneLine } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";
import type { Option } from "../ui.ts";

const MAX_TITLE_CHARS = 40;
const MAX_TEXT_CHARS = 120;

/** The entries stay unread. The Session that is open does not count, since the user is looking at it. */
export async function mentionInbox({ qi, ui, session, say }: ClientContext): Promise<void> {
  const { entries } = await readInbox(qi, { peek: true });
  const others = entries.filter((entry) => entry.session?.id !== session.id);
  if (others.length === 0) return;
  const needing = others.filter(({ needsYou }) => needsYou).length;
  const unread = others.length - needing;
  const counts: string[] = [];
  if (needing > 0) counts.push(say("inbox.needing", needing));
  if (unread > 0) counts.push(say("inbox.unread", unread));
  ui.print(notice(["inbox.mention", counts.join(" · ")], needing > 0 ? "caution" : "normal"));
}

/** Listing the entries marks them all as read. Read ones are listed too, so the user can come back to the others. */
export async function inboxCommand(client: ClientContext): Promise<void> {
  const { qi, ui, say } = client;
  const { entries, noticeProblem } = await readInbox(qi, { all: true });
  if (noticeProblem) ui.print(notice(noticeProblem, "caution"));
  if (entries.length === 0) return ui.print(notice(["inboxEmpty"]));
  const rank = ({ needsYou, unread }: InboxEntry): number => (needsYou ? 2 : Number(unread));
  const options = entries.toSorted((a, b) => rank(b) - rank(a)).map((entry) => toOption(client, entry));
  const chosen = await ui.choose({ title: say("inbox"), options, searchable: true });
  if (chosen) await openEntry(client, chosen);
}

function toOption({ say, language }: ClientContext, entry: InboxEntry): Option<InboxRow> {
  const row = toInboxRow(entry, language);
  const facts = row.phrases.map((phrase) => say(...phrase));
  if (entry.needsYou) facts.unshift(say("inbox.markNeedsYou"));
  else if (entry.unread) facts.unshift(say("inbox.markNew"));
  const costUsd = (entry.session?.outcome ?? entry.occurrence)?.costUsd;
  if (costUsd) facts.push(formatDollars(costUsd));
  const minute = formatTime(row.timeMs).slice("YYYY-".length, -":SS".length);
  const words = [oneLine(row.title, MAX_TITLE_CHARS), oneLine(row.text, MAX_TEXT_CHARS)].filter(Boolean);
  return { label: `${minute} ${words.join(": ")}`, detail: facts.join(" · "), value: row };
}

/** Opens the entry's Session. If that is in another workspace, or a Run is live here, the entry is only printed. */
async function openEntry(client: ClientContext, row: InboxRow): Promise<void> {
  const { ui, session, setup } = client;
  if (row.session && row.workspace === setup.workspace && !session.live) return client.openSession(row.session);
  ui.print(notice(oneLine(row.title), "strong"));
  if (row.text) ui.print({ kind: "answer", text: row.text });
  if (row.pullRequest) ui.print(notice(["delivery.pullRequest", oneLine(row.pullRequest, 400)], "strong"));
  if (row.session) ui.print(notice(["inbox.openElsewhere", row.workspace, row.session]));
  if (row.next) ui.print(notice(["inbox.next", row.next]));
}
