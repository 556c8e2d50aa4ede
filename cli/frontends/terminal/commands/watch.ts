// The /watch command, which adds and manages watchers.

import type { Watcher } from "../../../../proto/gen/qi/v1/watchers.ts";
import { expandPrompt } from "../../../client/templates.ts";
import { addWatcher, fireWatchers, MAX_WATCH_MS, type WatchOptions } from "../../../client/watchers.ts";
import { type Entry, notice } from "../../../view/entries.ts";
import { formatTime, oneLine } from "../../../view/text.ts";
import { describeTriggers } from "../../../view/watchers.ts";
import { createDurationParser, parseEventName } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { toOptions } from "../forms.ts";
import type { Option } from "../ui.ts";
import { inboxCommand } from "./inbox.ts";

const TRIGGERS = {
  "watch.every": (text: string): WatchOptions => ({ every: createDurationParser(MAX_WATCH_MS)(text) }),
  "watch.cron": (cron: string): WatchOptions => ({ cron }),
  "watch.files": (glob: string): WatchOptions => ({ onChange: [glob] }),
  "watch.event": (name: string): WatchOptions => ({ onEvent: [parseEventName(name)] }),
};

export async function watchCommand(client: ClientContext, prompt: string): Promise<void> {
  const { qi, ui } = client;
  if (prompt) return createWatcher(client, prompt);
  const { watchers } = await qi.retrying(() => qi.kernel.listWatchers({}));
  const active = watchers.filter(({ status }) => status === "active");
  const options: Option<() => Promise<void>>[] = [
    { label: client.say("watchAdd"), value: (): Promise<void> => createWatcher(client, "") },
    { label: client.say("inbox"), value: (): Promise<void> => inboxCommand(client) },
    ...active.map((each) => ({
      label: `${each.id} ${oneLine(each.prompt, 60)}`,
      detail: describeTriggers(each),
      value: (): Promise<void> => manageWatcher(client, each),
    })),
  ];
  const chosen = await ui.choose({ title: client.sayAsTitle("/watch"), options });
  await chosen?.();
}

async function createWatcher(client: ClientContext, argument: string): Promise<void> {
  const { qi, ui, setup, launch } = client;
  const prompt = argument || (await ui.askForText({ title: client.say("whatWatch") }));
  if (!prompt) return;
  await client.reload();
  const settings = setup.resolve();
  const granted = !settings.safe && settings.mode === "agent" ? settings.allow : [];
  const kind = await ui.choose({
    title: client.say("whenWatch"),
    body: [notice(["watchGrants", granted.join(", ") || client.say("onlyReading")])],
    options: toOptions(client, Object.keys(TRIGGERS) as (keyof typeof TRIGGERS)[]),
  });
  if (!kind) return;
  const text = await ui.askForText({ title: client.say(kind) });
  if (!text) return;
  try {
    const expanded = (await expandPrompt(qi, setup, prompt)) ?? prompt;
    const request = { paths: setup.paths, environment: launch.environment, prompt: expanded, settings };
    const watcher = await addWatcher(qi, { ...request, watch: TRIGGERS[kind](text) });
    ui.print(notice(["watching", watcher.id, describeTriggers(watcher), formatTime(watcher.expiresAtMs)], "good"));
    for (const cause of watcher.options?.cautions ?? []) ui.print({ kind: "caution", cause });
  } catch (error) {
    ui.returnToDraft({ text: `/watch ${prompt}` });
    throw error;
  }
}

async function manageWatcher(client: ClientContext, { id, prompt, progress }: Watcher): Promise<void> {
  const { qi, ui } = client;
  const body: Entry[] = [{ kind: "output", text: oneLine(prompt, 600) }, notice(["runs", progress?.runs ?? 0])];
  if (progress?.blockedBy) body.push(notice(["watchBlocked", progress.blockedBy], "caution"));
  else if (progress?.problem) body.push(notice(progress.problem, "caution"));
  const chosen = await ui.choose({ title: id, body, options: toOptions(client, ["watchFire", "watchStop"]) });
  if (chosen === "watchFire") await fireWatchers(qi, id);
  if (chosen === "watchStop") await qi.retrying(() => qi.kernel.stopWatcher({ watcher: id }));
  if (chosen) ui.print(notice([chosen === "watchFire" ? "watchFired" : "watchStopped", id]));
}
