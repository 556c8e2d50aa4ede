// Watchers, and the inbox of what they did.

import type { Occurrence, Watcher } from "../../../../proto/gen/qi/v1/watchers.ts";
import { expandPrompt } from "../../../client/templates.ts";
import { addWatcher, fireWatchers, MAX_WATCH_MS, readInbox, type WatchOptions } from "../../../client/watchers.ts";
import { notice } from "../../../view/entries.ts";
import { clock, dollars, oneLine } from "../../../view/text.ts";
import { describeTriggers } from "../../../view/watchers.ts";
import { durationParser, parseEventName } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import type { Option } from "../ui.ts";
import { describeRunStatus } from "./stored-session.ts";

const SHOWN_AT_START = 8;

const TRIGGERS = {
  "watch.every": (text: string): WatchOptions => ({ every: durationParser(MAX_WATCH_MS)(text) }),
  "watch.cron": (cron: string): WatchOptions => ({ cron }),
  "watch.files": (glob: string): WatchOptions => ({ onChange: [glob] }),
  "watch.event": (name: string): WatchOptions => ({ onEvent: [parseEventName(name)] }),
};

export async function watchCommand(client: ClientContext, prompt: string): Promise<void> {
  const { qi, ui } = client;
  if (prompt) return add(client, prompt);
  const { watchers } = await qi.retrying(() => qi.kernel.listWatchers({}));
  const options: Option<() => Promise<void>>[] = [
    { label: client.say("watchAdd"), value: (): Promise<void> => add(client, "") },
    { label: client.say("inbox"), value: (): Promise<void> => inbox(client) },
    ...watchers
      .filter(({ status }) => status === "active")
      .map((each) => ({
        label: `${each.id} ${oneLine(each.prompt, 60)}`,
        detail: describeTriggers(each),
        value: (): Promise<void> => manage(client, each),
      })),
  ];
  await (await ui.choose({ title: client.heading("/watch"), options }))?.();
}

/** Says nothing unless something has happened since the inbox was last read. */
export async function showUnreadInbox(client: ClientContext): Promise<void> {
  const { qi, ui } = client;
  const occurrences = await readInbox(qi, false);
  if (!occurrences.some(({ unread }) => unread)) return;
  const first = occurrences.toSorted((a, b) => Number(a.waits) - Number(b.waits)).slice(-SHOWN_AT_START);
  const rows = occurrences.filter((each) => first.includes(each)).map((each) => [when(each), ...toldOf(client, each)]);
  ui.print({ kind: "table", title: ["inbox"], rows }, notice(["inboxHint", occurrences.length]));
}

async function inbox(client: ClientContext): Promise<void> {
  const { qi, ui, session, setup } = client;
  const occurrences = await readInbox(qi, true);
  if (occurrences.length === 0) return ui.print(notice(["inboxEmpty"]));
  const options = occurrences.toReversed().map((value) => {
    const [facts, text] = toldOf(client, value);
    return { label: `${when(value)} ${text}`, detail: facts, value };
  });
  const chosen = await ui.choose({ title: client.say("inbox"), options, searchable: true });
  if (!chosen) return;
  if (chosen.session && chosen.workspace === setup.workspace && !session.live)
    return client.openSession(chosen.session);
  ui.print({ kind: "answer", text: chosen.text }, ...(chosen.session ? [notice(["farewell", chosen.session])] : []));
}

function when({ timeMs }: Occurrence): string {
  return clock(timeMs).slice(5, -3);
}

function toldOf(client: ClientContext, occurrence: Occurrence): [string, string] {
  const { waits, costUsd, title, text } = occurrence;
  const facts = [
    describeRunStatus(client, occurrence),
    waits && client.say("memory.proposed"),
    costUsd === undefined ? client.say("costUnknown") : dollars(costUsd),
  ];
  return [facts.filter(Boolean).join(" · "), `${oneLine(title, 30)}: ${oneLine(text, 120)}`];
}

async function add(client: ClientContext, given: string): Promise<void> {
  const { qi, ui, setup, launch } = client;
  const prompt = given || (await ui.enter({ title: client.say("whatWatch") }));
  if (!prompt) return;
  await client.reload();
  const settings = setup.resolve();
  const grants =
    (!settings.safe && settings.mode === "agent" && settings.allow.join(", ")) || client.say("onlyReading");
  const options = (Object.keys(TRIGGERS) as (keyof typeof TRIGGERS)[]).map((value) => ({
    label: client.say(value),
    value,
  }));
  const kind = await ui.choose({
    title: client.say("whenWatch"),
    body: [notice(["watchGrants", grants])],
    options,
  });
  const text = kind && (await ui.enter({ title: client.say(kind) }));
  if (!text) return;
  try {
    const expanded = (await expandPrompt(qi, setup, prompt)) ?? prompt;
    const request = { workspace: setup.workspace, environment: launch.environment, prompt: expanded, settings };
    const watcher = await addWatcher(qi, { ...request, watch: TRIGGERS[kind](text) });
    ui.print(notice(["watching", watcher.id, describeTriggers(watcher), clock(watcher.expiresAtMs)], "good"));
  } catch (error) {
    ui.returnToDraft({ text: `/watch ${prompt}` });
    throw error;
  }
}

async function manage(client: ClientContext, { id, prompt, progress }: Watcher): Promise<void> {
  const { qi, ui } = client;
  const trouble = progress?.blockedBy
    ? notice(["watchBlocked", progress.blockedBy], "caution")
    : progress?.problem && notice(progress.problem, "caution");
  const body = [
    { kind: "output", text: oneLine(prompt, 600) } as const,
    notice(["runs", progress?.runs ?? 0]),
    ...(trouble ? [trouble] : []),
  ];
  const options = (["watchFire", "watchStop"] as const).map((value) => ({ label: client.say(value), value }));
  const chosen = await ui.choose({ title: id, body, options });
  if (chosen === "watchFire") await fireWatchers(qi, id);
  if (chosen === "watchStop") await qi.retrying(() => qi.kernel.stopWatcher({ watcher: id }));
  if (chosen) ui.print(notice([chosen === "watchFire" ? "watchFired" : "watchStopped", id]));
}
