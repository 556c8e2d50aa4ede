// Stores and deletes providers' API keys. A key goes straight to the model gateway, which encrypts ("seals") it and is
// the only process that can decrypt it.

import { createInterface } from "node:readline";
import { originOf } from "../../../proto/domain/providers.ts";
import type { Provider } from "../../../proto/gen/qi/v1/gateway.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { Providers, storeKey } from "../../client/provider.ts";
import { readAtMost } from "../../client/read-limited.ts";
import { formatTable, json, oneLine } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { EXIT, type Invocation, print, withConnection } from "./invocation.ts";
import { readSettings } from "./local-settings.ts";
import { settingOption } from "./setting-flags.ts";

const MAX_INPUT_BYTES = 16 * 1024;

interface LoginFlags {
  list?: boolean;
  all?: boolean;
}

export function declareLoginCommand(qi: CommandGroup): void {
  qi.add("login [provider]", "seal a provider's key, read from the terminal or stdin", loginCommand)
    .addOption(settingOption("provider"))
    .addOption(settingOption("baseUrl", "the address that the key is for, if not the provider's own"))
    .option("--list", "show the stored logins instead")
    .addOption(settingOption("config"));
}

export function declareLogoutCommand(qi: CommandGroup): void {
  qi.add("logout [provider]", "delete a stored key", logoutCommand)
    .addOption(settingOption("provider"))
    .option("--all", "every one");
}

async function loginCommand(invocation: Invocation<LoginFlags>, name?: string): Promise<number | undefined> {
  const { flags, environment } = invocation;
  if (flags.list) return withConnection(invocation, async (qi) => showLogins(invocation, await listLogins(qi)));
  const { settings } = await readSettings(invocation);
  return withConnection(invocation, async (qi) => {
    const named = { ...settings, provider: name?.toLowerCase() ?? settings.provider };
    const providers = await Providers.open(qi, named, environment);
    const { provider } = await providers.findProvider();
    const { id } = provider;
    const key = await askForApiKey(oneLine(`Key for ${id} at ${originOf(provider)} (not shown): `, 400));
    if (key === undefined) return EXIT.cancelled;
    await storeKey(qi, provider, key);
    const overrideNote = environment[provider.apiKeyEnv]
      ? ` ${provider.apiKeyEnv} is set, and is used while it is.`
      : "";
    const text = `Sealed the key for ${id}. It will be sent only to ${originOf(provider)}.${overrideNote}`;
    return print(flags.json ? json(loginJson(provider)) : oneLine(text, 600));
  });
}

function logoutCommand(invocation: Invocation<LoginFlags>, name?: string): Promise<undefined> {
  const { flags } = invocation;
  return withConnection(invocation, async (qi) => {
    const logins = await listLogins(qi);
    const wanted = name?.toLowerCase() ?? flags.provider;
    const chosen = logins.filter(({ id }) => wanted === undefined || id === wanted);
    const names = logins.map(({ id }) => id).join(", ") || "none";
    if (wanted && chosen.length === 0) throw new Refusal(`There is no login for ${wanted}. The logins are: ${names}.`);
    if (chosen.length > 1 && !flags.all) throw new Refusal(`Name one of ${names}, or add --all.`);
    for (const provider of chosen) await qi.retrying(() => qi.gateway.logout(provider));
    const text =
      chosen.length > 0 ? `Deleted the key for ${chosen.map(({ id }) => id).join(", ")}.` : "No key is stored.";
    return print(flags.json ? json(chosen.map(loginJson)) : oneLine(text, 600));
  });
}

async function listLogins(qi: Connection): Promise<Provider[]> {
  return (await qi.retrying(() => qi.gateway.listLogins({}))).providers;
}

function showLogins({ flags }: Invocation, logins: Provider[]): undefined {
  if (flags.json) return print(json(logins.map(loginJson)));
  const rows = logins.map((provider) => [provider.id, originOf(provider)]);
  return print(rows.length > 0 ? formatTable([["PROVIDER", "SENT ONLY TO"], ...rows]) : "No key is stored.");
}

function loginJson(provider: Provider): object {
  return { provider: provider.id, origin: originOf(provider) };
}

/** Reads an API key from a pipe, or from the terminal without echo. Returns undefined if the user cancels. */
async function askForApiKey(question: string): Promise<string | undefined> {
  if (!process.stdin.isTTY) {
    const piped = await readAtMost(process.stdin, MAX_INPUT_BYTES, "That is too long to be a key. Give the key alone.");
    return String(piped);
  }
  const reader = createInterface({ input: process.stdin, terminal: true, historySize: 0 });
  process.stderr.write(`${question} `);
  const key = await new Promise<string | undefined>((resolve) =>
    reader.on("line", resolve).on("close", () => resolve(undefined)),
  );
  reader.close();
  process.stderr.write("\n");
  return key;
}
