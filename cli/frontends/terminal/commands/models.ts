// The /model and /login commands, which choose a provider, store its API key, and choose one of its models.

import { addressProblem, CUSTOM_PROVIDER, originOf, SIGN_IN_PROVIDER } from "../../../../proto/domain/providers.ts";
import type { Model } from "../../../../proto/gen/qi/v1/gateway.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import { type ProviderAccess, storeKey } from "../../../client/provider.ts";
import { signIn } from "../../../client/sign-in.ts";
import type { Config } from "../../../settings/schema.ts";
import { notice } from "../../../view/entries.ts";
import { abbreviateNumber } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";
import type { Option } from "../ui.ts";
import { formatModelName } from "./reports.ts";

/** What the user has picked so far. The field names match the config file's. */
type Selection = Pick<Config, "model" | "effort"> & { provider: string; base_url?: string };

/** A row in the model picker. The row for typing a custom name has no `model`. */
interface ModelRow {
  provider: string;
  model?: Model;
}

/** The reasoning efforts to offer when a model's own are unknown. The empty string means the provider's default. */
const USUAL_EFFORTS = ["", "low", "medium", "high"];

/** `argument` is "name" for a model of the current provider, or "provider/name". Without it, the user picks one. */
export async function modelCommand(client: ClientContext, argument: string): Promise<void> {
  const current = client.model?.provider.id;
  if (!current) return loginCommand(client);
  const settings = client.setup.resolve();
  const providers = await client.openProviders({ provider: current });
  const usable = await providers.listUsableProviders();
  const selectProvider = (provider: string): Selection => ({
    provider,
    base_url: provider === current ? settings.baseUrl : undefined,
  });
  if (argument) {
    // A model's own name may hold a slash, so the first part is a provider only if there is one by that name.
    const [first = "", ...rest] = argument.split("/");
    const namesProvider = rest.length > 0 && usable.some(({ provider }) => provider.id === first);
    if (namesProvider) return switchModel(client, { ...selectProvider(first), model: rest.join("/") });
    return switchModel(client, { ...selectProvider(current), model: argument });
  }
  const currentFirst = usable.toSorted((a, b) => Number(b.provider.id === current) - Number(a.provider.id === current));
  const picked = await pickModel(client, currentFirst, { acrossProviders: true });
  if (picked === "login") return loginCommand(client);
  if (picked) await switchModel(client, { ...selectProvider(picked.provider), ...picked });
}

/** If no model was configured before, the chosen one is also saved as the default. */
export async function loginCommand(client: ClientContext): Promise<void> {
  const isFirstModel = !client.model;
  // Closing the API key form or the model picker goes back to the provider list.
  for (;;) {
    const provider = await pickProvider(client);
    if (!provider) return;
    const access = await (provider.provider === SIGN_IN_PROVIDER ? signInWithChatGpt : askForApiKey)(client, provider);
    if (!access) continue;
    const picked = await pickModel(client, [access], { acrossProviders: false });
    if (!picked || picked === "login") continue;
    return switchModel(client, { ...provider, ...picked }, { asDefault: isFirstModel });
  }
}

/** Saves the current model as the default. */
export async function saveModel(client: ClientContext): Promise<void> {
  const { setup, model: choice } = client;
  if (!choice) return loginCommand(client);
  const { baseUrl, effort } = setup.resolve();
  const { id } = choice.provider;
  // --base-url must not redirect a known provider's API key to another address, so saving that is refused too.
  if (baseUrl && id !== CUSTOM_PROVIDER) throw new Refusal(client.say("movedProvider", id));
  const changes = { provider: id, model: choice.model, effort: effort || undefined };
  const address = baseUrl ? { [`providers.${CUSTOM_PROVIDER}.base_url`]: baseUrl } : {};
  await setup.save(setup.paths.config, { ...changes, ...address });
  client.ui.print(notice(["modelSaved", formatModelName(client), setup.paths.config]));
}

async function switchModel(
  client: ClientContext,
  selection: Selection,
  { asDefault } = { asDefault: false },
): Promise<void> {
  const { provider, model, base_url: baseUrl, effort = "" } = selection;
  // This throws if the model cannot be called, before any setting has changed.
  const providers = await client.openProviders({ provider, model, baseUrl, effort });
  await providers.chooseModel();
  client.setup.chooseModel({ ...selection, effort: effort as Config["effort"] });
  await client.applySettings("model");
  if (asDefault) await saveModel(client);
  else client.ui.print(notice(["modelSet", formatModelName(client)]));
}

async function pickProvider(client: ClientContext): Promise<Selection | undefined> {
  const providers = await client.openProviders();
  const all = await providers.listKnownProviders();
  const named = all.filter(({ id }) => id !== CUSTOM_PROVIDER);
  const options = [
    // The default model is there for people who search for "claude" or "gemini".
    ...named.map(({ id, baseUrl, defaultModel }) => ({
      label: id,
      detail: [URL.parse(baseUrl)?.host, defaultModel].filter(Boolean).join(" · "),
      value: id,
    })),
    { label: client.say("otherServer"), detail: client.say("compatible"), value: CUSTOM_PROVIDER },
  ];
  const provider = await client.ui.choose({ title: client.say("pickProvider"), options, searchable: true });
  if (!provider) return undefined;
  if (provider !== CUSTOM_PROVIDER) return { provider };
  const address = await askForAddress(client, all.find(({ id }) => id === CUSTOM_PROVIDER)?.baseUrl);
  return address === undefined ? pickProvider(client) : { provider, base_url: address };
}

/** Asks until the address is valid. Returns undefined if the user closes the form. */
async function askForAddress({ ui, say }: ClientContext, initial: string | undefined): Promise<string | undefined> {
  const title = say("address");
  let address = await ui.askForText({ title, initial });
  while (address !== undefined) {
    if (!addressProblem(address)) return address;
    address = await ui.askForText({ title, body: [notice(["badAddress"], "bad")], initial: address });
  }
  return undefined;
}

/** Asks until an API key is stored, or is left empty when optional. Returns undefined if the user closes the form. */
async function askForApiKey(client: ClientContext, selection: Selection): Promise<ProviderAccess | undefined> {
  const { qi, ui } = client;
  const { provider: id, base_url: baseUrl } = selection;
  const providers = await client.openProviders({ provider: id, baseUrl });
  for (;;) {
    const access = await providers.findProvider();
    const { provider, lacksKey, keySource } = access;
    const body = [notice(["keySealed", originOf(provider)])];
    if (keySource === "variable") body.push(notice(["keyShadowed", provider.apiKeyEnv], "caution"));
    if (!lacksKey) body.push(notice(["keyOptional"]));
    const title = client.say("keyFor", id === CUSTOM_PROVIDER ? originOf(provider) : id);
    const typed = await ui.askForText({ title, body, masked: true });
    if (typed === undefined) return undefined;
    if (!typed && !lacksKey) return access;
    let isStored = false;
    await client.runAndShowErrors(async () => {
      await storeKey(qi, provider, typed);
      isStored = true;
    });
    if (isStored) return providers.findProvider();
  }
}

/** Someone who is signed in already is not asked again. Returns undefined if the sign-in is cancelled or fails. */
async function signInWithChatGpt(client: ClientContext, { provider }: Selection): Promise<ProviderAccess | undefined> {
  const providers = await client.openProviders({ provider, baseUrl: undefined });
  const askForAnswer = (url: string, signal: AbortSignal): Promise<string | undefined> => {
    client.ui.print({ kind: "output", text: url });
    return client.ui.askForText({ title: client.say("signIn"), body: [notice(["signInHelp"])], signal });
  };
  const request = { environment: client.launch.environment, newAccount: false, askForAnswer };
  if ((await providers.findProvider()).lacksKey) {
    await client.runAndShowErrors(async () => void (await signIn(client.qi, providers, request)));
  }
  const access = await providers.findProvider();
  return access.lacksKey ? undefined : access;
}

/** With `acrossProviders`, each label names its provider, and a last option, "login", asks for another provider. */
async function pickModel(
  client: ClientContext,
  accesses: ProviderAccess[],
  { acrossProviders }: { acrossProviders: boolean },
): Promise<Selection | "login" | undefined> {
  const { ui, say } = client;
  const options: Option<ModelRow | "login">[] = await listModelOptions(client, accesses, acrossProviders);
  if (acrossProviders) options.push({ label: say("otherProvider"), value: "login" });
  const chosen = await ui.choose({ title: say("pickModel"), options, searchable: true });
  if (!chosen || chosen === "login") return chosen;
  const { provider, model } = chosen;
  const name = model?.id ?? (await ui.askForText({ title: say("modelName") }));
  if (!name) return undefined;
  const efforts = model?.efforts?.names ?? USUAL_EFFORTS;
  if (efforts.length === 0) return { provider, model: name };
  const effort = await ui.choose({
    title: say("pickEffort", name),
    options: efforts.map((value) => ({ label: value || say("defaultEffort"), value })),
    selected: efforts.indexOf(model?.defaultEffort ?? ""),
  });
  if (effort === undefined) return undefined;
  return { provider, model: name, effort: (effort || undefined) as Config["effort"] };
}

/** Each provider's list starts with the model in use, or else with the provider's default. */
async function listModelOptions(
  client: ClientContext,
  accesses: ProviderAccess[],
  namesProvider: boolean,
): Promise<Option<ModelRow>[]> {
  const { ui, model: current } = client;
  const listForProvider = async (access: ProviderAccess): Promise<Option<ModelRow>[]> => {
    const providers = await client.openProviders({ provider: access.provider.id });
    const { models, fault } = await providers.listModels(access);
    if (fault) ui.print(notice(describeProblem(fault, client.language), "caution"));
    const { id, defaultModel } = access.provider;
    const first = id === current?.provider.id ? current.model : defaultModel;
    const sorted = models.toSorted((a, b) => Number(b.id === first) - Number(a.id === first));
    const options = sorted.map((model) => ({
      label: namesProvider ? `${id}/${model.id}` : model.id,
      detail: describeModel(client, model),
      value: { provider: id, model },
    }));
    const otherModel = client.say("otherModel");
    return [...options, { label: namesProvider ? `${id}/ ${otherModel}` : otherModel, value: { provider: id } }];
  };
  const lists = await Promise.all(accesses.map(listForProvider));
  return lists.flat();
}

function describeModel(client: ClientContext, { contextWindow, efforts, price }: Model): string {
  const parts = [
    contextWindow && client.say("window", abbreviateNumber(contextWindow)),
    price && `$${price.input} / $${price.output}`,
    efforts?.names.join(" "),
  ];
  return parts.filter(Boolean).join(" · ");
}
