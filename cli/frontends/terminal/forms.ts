// Helpers for building forms and their bodies.

import { type Entry, notice } from "../../view/entries.ts";
import type { Line } from "../../view/text.ts";
import type { Word } from "../../view/words/index.ts";
import type { ClientContext } from "./context.ts";
import type { Option } from "./ui.ts";

/** Makes an option for each message id (a `Word`). The label is the translated message, and the value is the id. */
export function toOptions<Chosen extends Word>(
  { say }: ClientContext,
  messageIds: readonly Chosen[],
): Option<Chosen>[] {
  return messageIds.map((value) => ({ label: say(value), value }));
}

export function toNotice({ text, tone }: Line): Entry {
  return notice(text, tone);
}

/** Alerts the user and asks them to pick one of the messages. The form closes if new work starts in the Session. */
export function alertAndChoose<Chosen extends Word>(
  client: ClientContext,
  title: string,
  body: Entry[],
  messageIds: readonly Chosen[],
): Promise<Chosen | undefined> {
  const options = toOptions(client, messageIds);
  client.ui.alert();
  return client.ui.choose({ title, body, options, unprompted: true, signal: client.session.followUpSignal });
}
