// Choosing a provider, giving it a key, and choosing its model.

import { addressProblem, CUSTOM_PROVIDER, originOf } from "../../../../proto/domain/providers.ts";
import type { Model } from "../../../../proto/gen/qi/v1/gateway.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import { type ProviderAccess, storeKey } from "../../../client/provider.ts";
import type { Config } from "../../../settings/schema.ts";
import { notice } from "../../../view/entries.ts";
import { abbreviateNumber } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";
import type { Option } from "../ui.ts";
import { modelName } from "./reports.ts";

type Picked = Pick<Config, "model" | "effort"> & { provider: string; base_url?: string };

/** Takes "name" for the present provider, or "provider/name". */
export async function modelCommand(client: ClientContext, given: string): Promise<void> {
  const current = client.model?.provider.id;
  if (!current) return loginCommand(client);
  const settings = client.setup.resolve();
  const providers = await client.providers({ provider: current });
  const usable = await providers.listUsableProviders();
  const at = (provider: string): Picked => ({
    provider,
    base_url: provider === current ? settings.baseUrl : undefined,
  });
  if (given) {
    const [first = "", ...rest] = given.split("/");
    const other = rest.length > 0 && usable.some(({ provider }) => provider.id === first);
    return use(client, other ? { ...at(first), model: rest.join("/") } : { ...at(current), model: given });
  }
  const ordered = usable.toSorted((a, b) => Number(b.provider.id === current) - Number(a.provider.id === current));
  const picked = await pickModel(client, ordered, true);
  if (picked === "login") return loginCommand(client);
  if (picked) await use(client, { ...at(picked.provider), ...picked });
}

/** What is chosen here also becomes the default, if there was no model before. */
export async function loginCommand(client: ClientContext): Promise<void> {
  const first = !client.model;
  for (;;) {
    const place = await pickProvider(client);
    if (!place) return;
    const access = await giveKey(client, place);
    const picked = access && (await pickModel(client, [access], false));
    if (!picked || picked === "login") continue;
    return use(client, { ...place, ...picked }, first);
  }
}

/** Saves the present model as the default. */
export async function saveModel(client: ClientContext): Promise<void> {
  const { setup, model: choice } = client;
  if (!choice) return loginCommand(client);
  const { baseUrl, effort } = setup.resolve();
  const { id } = choice.provider;
  // A flag does not move a provider's key to another address, and so neither does this.
  if (baseUrl && id !== CUSTOM_PROVIDER) throw new Refusal(client.say("movedProvider", id));
  const own = baseUrl && { [`providers.${CUSTOM_PROVIDER}.base_url`]: baseUrl };
  await setup.save(setup.paths.config, { provider: id, model: choice.model, effort: effort || undefined, ...own });
  client.ui.print(notice(["modelSaved", modelName(client), setup.paths.config]));
}

async function use(client: ClientContext, picked: Picked, save = false): Promise<void> {
  const { setup } = client;
  const asked = {
    provider: picked.provider,
    model: picked.model,
    baseUrl: picked.base_url,
    effort: picked.effort ?? "",
  };
  const providers = await client.providers(asked);
  await providers.chooseModel();
  setup.chooseModel({ ...picked, effort: asked.effort as Config["effort"] });
  await client.applySettings("model");
  if (save) await saveModel(client);
  else client.ui.print(notice(["modelSet", modelName(client)]));
}

async function pickProvider(client: ClientContext): Promise<Picked | undefined> {
  const providers = await client.providers();
  const all = await providers.listKnownProviders();
  const options = [
    ...all
      .filter(({ id }) => id !== CUSTOM_PROVIDER)
      .map(({ id, baseUrl }) => ({ label: id, detail: URL.parse(baseUrl)?.host, value: id })),
    { label: client.say("otherServer"), detail: client.say("compatible"), value: CUSTOM_PROVIDER },
  ];
  const provider = await client.ui.choose({ title: client.say("pickProvider"), options, searchable: true });
  if (provider !== CUSTOM_PROVIDER) return provider ? { provider } : undefined;
  let initial = all.find(({ id }) => id === CUSTOM_PROVIDER)?.baseUrl;
  let problem: string | undefined;
  for (;;) {
    const body = problem ? [notice(problem, "bad")] : [];
    initial = await client.ui.enter({ title: client.say("address"), body, initial });
    if (initial === undefined) return pickProvider(client);
    if (!addressProblem(initial)) return { provider, base_url: initial };
    problem = `It ${addressProblem(initial)}.`;
  }
}

async function giveKey(
  client: ClientContext,
  { provider: id, base_url: baseUrl }: Picked,
): Promise<ProviderAccess | undefined> {
  const { qi, ui } = client;
  const providers = await client.providers({ provider: id, baseUrl });
  const access = (): Promise<ProviderAccess> => providers.findProvider();
  for (let now = await access(); ; now = await access()) {
    const { provider, lacksKey, keySource } = now;
    const body = [
      notice(["keySealed", originOf(provider)]),
      ...(keySource === "variable" ? [notice(["keyShadowed", provider.apiKeyEnv], "caution")] : []),
      ...(lacksKey ? [] : [notice(["keyOptional"])]),
    ];
    const typed = await ui.enter({
      title: client.say("keyFor", id === CUSTOM_PROVIDER ? originOf(provider) : id),
      body,
      masked: true,
    });
    if (typed === undefined) return undefined;
    if (!typed && !lacksKey) return now;
    let sealed = false;
    await client.showingErrors(async () => {
      await storeKey(qi, provider, typed);
      sealed = true;
    });
    if (sealed) return access();
  }
}

async function pickModel(
  client: ClientContext,
  accesses: ProviderAccess[],
  others: boolean,
): Promise<Picked | "login" | undefined> {
  const { ui, model: current } = client;
  const providers = await client.providers();
  const lists = await Promise.all(
    accesses.map(async (access) => {
      const { models, fault } = await providers.listModels(access);
      if (fault) ui.print(notice(describeProblem(fault, client.language), "caution"));
      const { id, defaultModel } = access.provider;
      const first = id === current?.provider.id ? current.model : defaultModel;
      return [
        ...models
          .toSorted((a, b) => Number(b.id === first) - Number(a.id === first))
          .map((model) => ({
            label: others ? `${id}/${model.id}` : model.id,
            detail: about(client, model),
            value: { provider: id, model },
          })),
        { label: `${others ? `${id}/ ` : ""}${client.say("otherModel")}`, value: { provider: id } },
      ];
    }),
  );
  const options: Option<{ provider: string; model?: Model } | "login">[] = lists.flat();
  if (others) options.push({ label: client.say("otherProvider"), value: "login" });
  const chosen = await ui.choose({ title: client.say("pickModel"), options, searchable: true });
  if (!chosen || chosen === "login") return chosen;
  const name = chosen.model?.id ?? (await ui.enter({ title: client.say("modelName") }));
  if (!name) return undefined;
  const efforts = chosen.model?.efforts?.names ?? ["", "low", "medium", "high"];
  if (efforts.length === 0) return { provider: chosen.provider, model: name };
  const effort = await ui.choose({
    title: client.say("pickEffort", name),
    options: efforts.map((value) => ({ label: value || client.say("defaultEffort"), value })),
    selected: efforts.indexOf(chosen.model?.defaultEffort ?? ""),
  });
  return effort === undefined
    ? undefined
    : { provider: chosen.provider, model: name, effort: (effort || undefined) as Config["effort"] };
}

function about(client: ClientContext, { contextWindow, efforts, price }: Model): string {
  const parts = [
    contextWindow && client.say("window", abbreviateNumber(contextWindow)),
    price && `$${price.input} / $${price.output}`,
    efforts?.names.join(" "),
  ];
  return parts.filter(Boolean).join(" · ");
}
