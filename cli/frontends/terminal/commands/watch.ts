// Watchers, and the inbox of what they did.
import type { Occurrence, Watcher } from "../../../../proto/gen/qi/v1/watchers.ts";
import { addWatcher, fireWatchers, MAX_WATCH_MS, type Watch } from "../../../client/watchers.ts";
import { clock, dollars, oneLine } from "../../../view/text.ts";
import { notice } from "../../../view/timeline.ts";
import { triggersOf } from "../../../view/watchers.ts";
import { eventName, milliseconds } from "../../commands/options.ts";
import type { Client } from "../client.ts";
import type { Option } from "../surface.ts";
import { statusWord } from "./sessions.ts";

const SHOWN_AT_START = 8;

const TRIGGERS = {
  "watch.every": (text: string): Watch => ({ every: milliseconds(MAX_WATCH_MS)(text) }),
  "watch.cron": (cron: string): Watch => ({ cron }),
  "watch.files": (glob: string): Watch => ({ onChange: [glob] }),
  "watch.event": (name: string): Watch => ({ onEvent: [eventName(name)] }),
};

export async function watch(client: Client, prompt: string): Promise<void> {
  const { qi, surface } = client;
  if (prompt) return add(client, prompt);
  const { watchers } = await qi.retrying(() => qi.kernel.listWatchers({}));
  const options: Option<() => Promise<void>>[] = [
    { label: client.say("watchAdd"), value: (): Promise<void> => add(client, "") },
    { label: client.say("inbox"), value: (): Promise<void> => inbox(client) },
    ...watchers
      .filter(({ status }) => status === "active")
      .map((each) => ({
        label: `${each.id} ${oneLine(each.prompt, 60)}`,
        detail: triggersOf(each),
        value: (): Promise<void> => manage(client, each),
      })),
  ];
  await (await surface.choose({ title: client.heading("/watch"), options }))?.();
}

/** Says nothing unless something has happened since the inbox was last read. */
export async function showNews(client: Client): Promise<void> {
  const { qi, surface } = client;
  const { occurrences } = await qi.retrying(() => qi.kernel.readInbox({}));
  if (!occurrences.some(({ unread }) => unread)) return;
  const first = occurrences.toSorted((a, b) => Number(a.waits) - Number(b.waits)).slice(-SHOWN_AT_START);
  const rows = occurrences.filter((each) => first.includes(each)).map((each) => [when(each), ...toldOf(client, each)]);
  surface.print({ kind: "table", title: ["inbox"], rows }, notice(["inboxHint", occurrences.length]));
}

async function inbox(client: Client): Promise<void> {
  const { qi, surface, thread, setup } = client;
  const { occurrences } = await qi.retrying(() => qi.kernel.readInbox({ all: true }));
  if (occurrences.length === 0) return surface.print(notice(["inboxEmpty"]));
  const options = occurrences.toReversed().map((value) => {
    const [facts, text] = toldOf(client, value);
    return { label: `${when(value)} ${text}`, detail: facts, value };
  });
  const chosen = await surface.choose({ title: client.say("inbox"), options, searchable: true });
  if (!chosen) return;
  if (chosen.session && chosen.workspace === setup.workspace && !thread.live) return client.show(chosen.session);
  surface.print(
    { kind: "answer", text: chosen.text },
    ...(chosen.session ? [notice(["farewell", chosen.session])] : []),
  );
}

function when({ timeMs }: Occurrence): string {
  return clock(timeMs).slice(5, -3);
}

function toldOf(client: Client, occurrence: Occurrence): [string, string] {
  const { waits, costUsd, title, text } = occurrence;
  const facts = [
    statusWord(client, occurrence),
    waits && client.say("memory.proposed"),
    costUsd === undefined ? client.say("costUnknown") : dollars(costUsd),
  ];
  return [facts.filter(Boolean).join(" · "), `${oneLine(title, 30)}: ${oneLine(text, 120)}`];
}

async function add(client: Client, given: string): Promise<void> {
  const { qi, surface, setup, invocation } = client;
  const prompt = given || (await surface.enter({ title: client.say("whatWatch") }));
  if (!prompt) return;
  await client.reload();
  const settings = setup.settings();
  const grants =
    (!settings.safe && settings.mode === "agent" && settings.allow.join(", ")) || client.say("onlyReading");
  const options = (Object.keys(TRIGGERS) as (keyof typeof TRIGGERS)[]).map((value) => ({
    label: client.say(value),
    value,
  }));
  const kind = await surface.choose({
    title: client.say("whenWatch"),
    body: [notice(["watchGrants", grants])],
    options,
  });
  const text = kind && (await surface.enter({ title: client.say(kind) }));
  if (!text) return;
  try {
    const expanded = (await client.additions.expanded(prompt)) ?? prompt;
    const request = { workspace: setup.workspace, environment: invocation.environment, prompt: expanded, settings };
    const watcher = await addWatcher(qi, { ...request, watch: TRIGGERS[kind](text) });
    surface.print(notice(["watching", watcher.id, triggersOf(watcher), clock(watcher.expiresAtMs)], "good"));
  } catch (error) {
    surface.offer({ text: `/watch ${prompt}` });
    throw error;
  }
}

async function manage(client: Client, { id, prompt, progress }: Watcher): Promise<void> {
  const { qi, surface } = client;
  const trouble = progress?.blockedBy
    ? notice(["watchBlocked", progress.blockedBy], "caution")
    : progress?.problem && notice(progress.problem, "caution");
  const body = [
    { kind: "output", text: oneLine(prompt, 600) } as const,
    notice(["runs", progress?.runs ?? 0]),
    ...(trouble ? [trouble] : []),
  ];
  const options = (["watchFire", "watchStop"] as const).map((value) => ({ label: client.say(value), value }));
  const chosen = await surface.choose({ title: id, body, options });
  if (chosen === "watchFire") await fireWatchers(qi, id);
  if (chosen === "watchStop") await qi.retrying(() => qi.kernel.stopWatcher({ watcher: id }));
  if (chosen) surface.print(notice([chosen === "watchFire" ? "watchFired" : "watchStopped", id]));
}
