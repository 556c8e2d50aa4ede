// The settings that are saved for every Session.

import { DENSITIES, MODES, NOTIFICATIONS } from "../../../settings/choices.ts";
import { notice } from "../../../view/entries.ts";
import type { Word } from "../../../view/words/index.ts";
import type { ClientContext } from "../context.ts";
import { saveModel } from "./models.ts";
import { modelName } from "./reports.ts";

interface Setting {
  word: Word;
  key: string;
  values: readonly Word[];
  now: Word;
}

export async function settingsCommand(client: ClientContext): Promise<void> {
  const { setup, ui } = client;
  await client.reload();
  const { language, density, notify } = setup.appearance;
  const mode = setup.files.find(({ values }) => values.mode)?.values.mode ?? "agent";
  const all: Setting[] = [
    { word: "language", key: "language", values: ["en", "zh"], now: language },
    { word: "density", key: "ui.timeline_density", values: DENSITIES, now: density },
    { word: "notify", key: "ui.notify", values: NOTIFICATIONS, now: notify },
    { word: "defaultMode", key: "mode", values: MODES, now: mode },
  ];
  const setting = await ui.choose<Setting | "model">({
    title: client.heading("/settings"),
    options: [
      ...all.map((value) => ({ label: client.say(value.word), detail: client.say(value.now), value })),
      { label: client.say("defaultModel"), detail: modelName(client), value: "model" },
    ],
  });
  if (!setting) return;
  if (setting === "model") return saveModel(client);
  const chosen = await ui.choose({
    title: client.say(setting.word),
    options: setting.values.map((value) => ({ label: client.say(value), value })),
    selected: setting.values.indexOf(setting.now),
  });
  if (!chosen) return;
  // The mode at start is not this Session's.
  setup.add({ mode: client.mode });
  const { config } = setup.paths;
  const other = await setup.save(config, { [setting.key]: chosen });
  ui.print(other ? notice(["overridden", config, other], "caution") : notice(["saved", config]));
}
