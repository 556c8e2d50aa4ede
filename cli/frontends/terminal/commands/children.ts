// The commands for child agents: best-of-N, and the limits of delegation.
import { Refusal } from "../../../../proto/sys/errors.ts";
import { MAX_ATTEMPTS } from "../../../settings/choices.ts";
import { notice } from "../../../view/timeline.ts";
import { roundTime } from "../../../view/watchers.ts";
import { milliseconds, wholeNumber } from "../../commands/options.ts";
import type { Client } from "../client.ts";
import { grantAhead } from "./grants.ts";

export async function bestOf(client: Client, given: string): Promise<void> {
  const message = { text: `/best-of ${given}` };
  const [, number, majority, prompt] = /^(\d+)\s+(majority\s+)?(\S.*)$/is.exec(given) ?? [];
  const count = Number(number);
  if (!prompt || count < 1 || count > MAX_ATTEMPTS) {
    client.surface.offer(message);
    throw new Refusal(client.say("bestOfUsage", MAX_ATTEMPTS));
  }
  if (!(await grantAhead(client))) return client.surface.offer(message);
  await client.setMode("agent");
  client.thread.start({ prompt, bestOf: { count, majority: Boolean(majority) } }, message);
}

export async function subagent(client: Client): Promise<void> {
  const { setup, surface } = client;
  await client.reload();
  const { wallTimeMs = 0, maxStepsPercent, contextTokensPercent } = setup.settings().delegation ?? {};
  const percent = (text: string): number => wholeNumber(100)(text.replace(/ *%$/, ""));
  const limits = [
    { word: "childTime", key: "wall_time_ms", now: roundTime(wallTimeMs), read: milliseconds() },
    { word: "childSteps", key: "max_steps_percent", now: `${maxStepsPercent}%`, read: percent },
    { word: "childContext", key: "context_tokens_percent", now: `${contextTokensPercent}%`, read: percent },
  ] as const;
  const options = limits.map((value) => ({ label: client.say(value.word), detail: value.now, value }));
  const limit = await surface.choose({ title: client.say("childLimits"), options });
  const text = limit && (await surface.enter({ title: client.say(limit.word), body: [notice(["nowIs", limit.now])] }));
  if (!text) return;
  const { config } = setup.paths;
  const other = await setup.save(config, { [`delegate.${limit.key}`]: limit.read(text) });
  surface.print(other ? notice(["overridden", config, other], "caution") : notice(["saved", config]));
}
