import type { Model } from "../../../proto/gen/qi/v1/gateway.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import { type ProviderAccess, Providers } from "../../client/provider.ts";
import type { Settings } from "../../settings/settings.ts";
import { formatTable, json } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, warn, withConnection } from "./invocation.ts";
import { readSettings } from "./local-settings.ts";
import { settingOption } from "./setting-flags.ts";

/** A model as `--json` prints it. Fields that the provider does not report are null. */
interface ListedModel {
  provider: string;
  model: string;
  default: boolean;
  contextWindow: number | null;
  efforts: string[] | null;
  price: NonNullable<Model["price"]> | null;
}

export function declareModelsCommand(qi: CommandGroup): void {
  qi.add("models", "list the models that can be used now", modelsCommand)
    .addOption(settingOption("provider"))
    .addOption(settingOption("baseUrl", "ask this server too"))
    .addOption(settingOption("config"));
}

async function modelsCommand(invocation: Invocation): Promise<undefined> {
  const { environment, flags } = invocation;
  const { settings } = await readSettings(invocation);
  return withConnection(invocation, async (qi) => {
    const providers = await Providers.open(qi, settings, environment);
    const usable = await providers.listUsableProviders();
    const chosen = usable.filter(({ provider }) => flags.provider === undefined || provider.id === flags.provider);
    const lists = await Promise.all(chosen.map((access) => listModels(providers, access, settings)));
    const all = lists.flat();
    if (flags.json) return print(json(all));
    if (all.length === 0)
      return print("No model is usable now. Store a key with qi login, or name a server with --base-url.");
    return print(formatTable([["PROVIDER", "MODEL", "WINDOW", "IN / OUT, PER MILLION", "EFFORTS"], ...all.map(toRow)]));
  });
}

async function listModels(providers: Providers, access: ProviderAccess, settings: Settings): Promise<ListedModel[]> {
  const { models, fault } = await providers.listModels(access);
  if (fault) warn(describeProblem(fault));
  const { id, defaultModel } = access.provider;
  const modelInUse = settings.model ?? defaultModel;
  return models.map((model) => {
    // The context window in the settings applies only to the model that a Run would use.
    const configuredWindow = model.id === modelInUse ? settings.contextWindowTokens : undefined;
    return {
      provider: id,
      model: model.id,
      default: model.id === defaultModel,
      contextWindow: configuredWindow || model.contextWindow || null,
      efforts: model.efforts?.names ?? null,
      price: model.price ?? null,
    };
  });
}

function toRow({ provider, model, contextWindow, efforts, price, default: isDefault }: ListedModel): string[] {
  return [
    provider,
    isDefault ? `${model} (default)` : model,
    contextWindow?.toLocaleString("en") ?? "unknown",
    price ? `$${price.input} / $${price.output}` : "unknown",
    efforts ? efforts.join(" ") || "takes none" : "",
  ];
}
