// Choosing a provider, giving it a key, and choosing its model.
import type { Model } from "../../../../proto/gen/qi/v1/gateway.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import {
  type Access,
  accessTo,
  bareKey,
  CUSTOM,
  chooseProvider,
  holdOf,
  knownProviders,
  originOf,
  usableProviders,
} from "../../../client/provider.ts";
import { addressProblem } from "../../../settings/choices.ts";
import type { Config } from "../../../settings/schema.ts";
import type { Settings } from "../../../settings/settings.ts";
import { compact } from "../../../view/text.ts";
import { notice } from "../../../view/timeline.ts";
import type { Client } from "../client.ts";
import type { Option } from "../surface.ts";
import { modelName } from "./reports.ts";

type Picked = Pick<Config, "model" | "effort"> & { provider: string; base_url?: string };

/** Takes "name" for the present provider, or "provider/name". */
export async function model(client: Client, given: string): Promise<void> {
  const current = client.model?.provider.id;
  if (!current) return login(client);
  const [settings, catalog, { environment }] = [client.setup.settings(), await client.catalog(), client.invocation];
  const usable = usableProviders({ ...settings, provider: current }, catalog, environment);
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
  if (picked === "login") return login(client);
  if (picked) await use(client, { ...at(picked.provider), ...picked });
}

/** What is chosen here also becomes the default, if there was no model before. */
export async function login(client: Client): Promise<void> {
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
export async function saveModel(client: Client): Promise<void> {
  const { setup, model: choice } = client;
  if (!choice) return login(client);
  const { baseUrl, effort } = setup.settings();
  const { id } = choice.provider;
  // A flag does not move a provider's key to another address, and so neither does this.
  if (baseUrl && id !== CUSTOM) throw new Refusal(client.say("movedProvider", id));
  const own = baseUrl && { [`providers.${CUSTOM}.base_url`]: baseUrl };
  await setup.save(setup.paths.config, { provider: id, model: choice.model, effort: effort || undefined, ...own });
  client.surface.print(notice(["modelSaved", modelName(client), setup.paths.config]));
}

async function use(client: Client, picked: Picked, save = false): Promise<void> {
  const { setup, invocation } = client;
  const asked = {
    provider: picked.provider,
    model: picked.model,
    baseUrl: picked.base_url,
    effort: picked.effort ?? "",
  };
  chooseProvider({ ...setup.settings(), ...asked }, await client.catalog(), invocation.environment);
  setup.chooseModel({ ...picked, effort: asked.effort as Config["effort"] });
  await client.apply("model");
  if (save) await saveModel(client);
  else client.surface.print(notice(["modelSet", modelName(client)]));
}

async function pickProvider(client: Client): Promise<Picked | undefined> {
  const all = [
    ...knownProviders(client.setup.settings(), await client.catalog(), client.invocation.environment).values(),
  ];
  const options = [
    ...all
      .filter(({ id }) => id !== CUSTOM)
      .map(({ id, baseUrl }) => ({ label: id, detail: URL.parse(baseUrl)?.host, value: id })),
    { label: client.say("otherServer"), detail: client.say("compatible"), value: CUSTOM },
  ];
  const provider = await client.surface.choose({ title: client.say("pickProvider"), options, searchable: true });
  if (provider !== CUSTOM) return provider ? { provider } : undefined;
  for (let [initial, problem]: (string | undefined)[] = [all.find(({ id }) => id === CUSTOM)?.baseUrl]; ; ) {
    const body = problem ? [notice(problem, "bad")] : [];
    initial = await client.surface.enter({ title: client.say("address"), body, initial });
    if (initial === undefined) return pickProvider(client);
    if (!addressProblem(initial)) return { provider, base_url: initial };
    problem = `It ${addressProblem(initial)}.`;
  }
}

async function giveKey(client: Client, { provider: id, base_url: baseUrl }: Picked): Promise<Access | undefined> {
  const { qi, surface, invocation } = client;
  const settings: Settings = { ...client.setup.settings(), baseUrl };
  const access = async (): Promise<Access> => accessTo(id, settings, await client.catalog(), invocation.environment);
  for (let now = await access(); ; now = await access()) {
    const { provider, lacking, key: shadowing } = now;
    const body = [
      notice(["keySealed", originOf(provider)]),
      ...(shadowing ? [notice(["keyShadowed", provider.apiKeyEnv], "caution")] : []),
      ...(lacking ? [] : [notice(["keyOptional"])]),
    ];
    const typed = await surface.enter({
      title: client.say("keyFor", id === CUSTOM ? originOf(provider) : id),
      body,
      masked: true,
    });
    if (typed === undefined) return undefined;
    if (!typed && !lacking) return now;
    let sealed = false;
    await client.guard(async () => {
      await qi.retrying(() => qi.gateway.login({ provider, key: bareKey(typed) }));
      sealed = true;
    });
    if (sealed) return access();
  }
}

async function pickModel(client: Client, accesses: Access[], others: boolean): Promise<Picked | "login" | undefined> {
  const { qi, surface, invocation, model: current } = client;
  const lists = await Promise.all(
    accesses.map(async (access) => {
      const { models, problem } = await qi.retrying(() =>
        qi.gateway.listModels(holdOf(access, invocation.environment)),
      );
      if (problem) surface.print(notice(problem, "caution"));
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
  const chosen = await surface.choose({ title: client.say("pickModel"), options, searchable: true });
  if (!chosen || chosen === "login") return chosen;
  const name = chosen.model?.id ?? (await surface.enter({ title: client.say("modelName") }));
  if (!name) return undefined;
  const efforts = chosen.model?.efforts?.names ?? ["", "low", "medium", "high"];
  if (efforts.length === 0) return { provider: chosen.provider, model: name };
  const effort = await surface.choose({
    title: client.say("pickEffort", name),
    options: efforts.map((value) => ({ label: value || client.say("defaultEffort"), value })),
    selected: efforts.indexOf(chosen.model?.defaultEffort ?? ""),
  });
  return effort === undefined
    ? undefined
    : { provider: chosen.provider, model: name, effort: (effort || undefined) as Config["effort"] };
}

function about(client: Client, { contextWindow, efforts, price }: Model): string {
  const parts = [
    contextWindow && client.say("window", compact(contextWindow)),
    price && `$${price.input} / $${price.output}`,
    efforts?.names.join(" "),
  ];
  return parts.filter(Boolean).join(" · ");
}
