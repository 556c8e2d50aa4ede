// The /settings command. It edits the user's config file, so its changes apply to every Session.

import { DENSITIES, MODES, NOTIFICATIONS } from "../../../settings/choices.ts";
import type { ConfigChanges } from "../../../settings/edit.ts";
import { notice } from "../../../view/entries.ts";
import type { Word } from "../../../view/words/index.ts";
import type { ClientContext } from "../context.ts";
import { toOptions } from "../forms.ts";
import { saveModel } from "./models.ts";
import { formatModelName } from "./reports.ts";

interface Setting {
  /** The message id of the setting's label. */
  labelId: Word;
  /** The setting's key in the config file. */
  key: string;
  values: readonly Word[];
  current: Word;
}

export async function settingsCommand(client: ClientContext): Promise<void> {
  const { setup, ui } = client;
  await client.reload();
  const { language, density, notify } = setup.appearance;
  const mode = setup.files.find(({ values }) => values.mode)?.values.mode ?? "agent";
  const all: Setting[] = [
    { labelId: "language", key: "language", values: ["en", "zh"], current: language },
    { labelId: "density", key: "ui.timeline_density", values: DENSITIES, current: density },
    { labelId: "notify", key: "ui.notify", values: NOTIFICATIONS, current: notify },
    { labelId: "defaultMode", key: "mode", values: MODES, current: mode },
  ];
  const setting = await ui.choose<Setting | "model">({
    title: client.sayAsTitle("/settings"),
    options: [
      ...all.map((value) => ({ label: client.say(value.labelId), detail: client.say(value.current), value })),
      { label: client.say("defaultModel"), detail: formatModelName(client), value: "model" },
    ],
  });
  if (!setting) return;
  if (setting === "model") return saveModel(client);
  const chosen = await ui.choose({
    title: client.say(setting.labelId),
    options: toOptions(client, setting.values),
    selected: setting.values.indexOf(setting.current),
  });
  if (!chosen) return;
  // Pin this Session's current mode, so that a new default mode affects only later Sessions.
  setup.add({ mode: client.mode });
  await saveSettings(client, { [setting.key]: chosen });
}

/** Saves the changes in the user's configuration file, and warns if another file overrides one of them. */
export async function saveSettings({ setup, ui }: ClientContext, changes: ConfigChanges): Promise<void> {
  const { config } = setup.paths;
  const overridingFile = await setup.save(config, changes);
  ui.print(overridingFile ? notice(["overridden", config, overridingFile], "caution") : notice(["saved", config]));
}
