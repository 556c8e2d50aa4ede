// The commands for child agents: best-of-N, and the limits of delegation.

import { Refusal } from "../../../../proto/sys/errors.ts";
import { MAX_ATTEMPTS } from "../../../settings/choices.ts";
import { notice } from "../../../view/entries.ts";
import { formatInterval } from "../../../view/watchers.ts";
import { createDurationParser, createWholeNumberParser } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { askForGrantsInAdvance } from "./grants.ts";
import { saveSettings } from "./settings.ts";

/** With the word "majority", the diff that most attempts made wins. Otherwise the model picks one. */
export async function bestOfCommand(client: ClientContext, argument: string): Promise<void> {
  const message = { text: `/best-of ${argument}` };
  const [, number, majority, prompt] = /^(\d+)\s+(majority\s+)?(\S.*)$/is.exec(argument) ?? [];
  const count = Number(number);
  if (!prompt || count < 1 || count > MAX_ATTEMPTS) {
    client.ui.returnToDraft(message);
    throw new Refusal(client.say("bestOfUsage", MAX_ATTEMPTS));
  }
  if (!(await askForGrantsInAdvance(client))) return client.ui.returnToDraft(message);
  await client.setMode("agent");
  client.session.start({ prompt, bestOf: { count, majority: Boolean(majority) } }, message);
}

export async function subagentCommand(client: ClientContext): Promise<void> {
  const { setup, ui } = client;
  await client.reload();
  const { wallTimeMs = 0, maxStepsPercent, contextTokensPercent } = setup.resolve().delegation ?? {};
  const limits = [
    { labelId: "childTime", key: "wall_time_ms", current: formatInterval(wallTimeMs), parse: createDurationParser() },
    { labelId: "childSteps", key: "max_steps_percent", current: `${maxStepsPercent}%`, parse: parsePercent },
    {
      labelId: "childContext",
      key: "context_tokens_percent",
      current: `${contextTokensPercent}%`,
      parse: parsePercent,
    },
  ] as const;
  const options = limits.map((value) => ({ label: client.say(value.labelId), detail: value.current, value }));
  const limit = await ui.choose({ title: client.say("childLimits"), options });
  if (!limit) return;
  const text = await ui.askForText({ title: client.say(limit.labelId), body: [notice(["nowIs", limit.current])] });
  if (text) await saveSettings(client, { [`delegate.${limit.key}`]: limit.parse(text) });
}

function parsePercent(text: string): number {
  return createWholeNumberParser(100)(text.replace(/ *%$/, ""));
}
