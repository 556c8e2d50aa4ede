import type { Model } from "../../../proto/gen/qi/v1/gateway.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import { Providers } from "../../client/provider.ts";
import { json, table } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, warn, withConnection } from "./invocation.ts";
import { readSettings } from "./local-settings.ts";
import { settingOption } from "./setting-flags.ts";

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
    const lists = await Promise.all(
      usable
        .filter(({ provider }) => provider.id === (flags.provider ?? provider.id))
        .map(async (access) => {
          const { models, fault } = await providers.listModels(access);
          if (fault) warn(describeProblem(fault));
          const { id, defaultModel } = access.provider;
          const window = (model: Model): number =>
            (model.id === (settings.model ?? defaultModel) && settings.contextWindowTokens) || model.contextWindow;
          return models.map((model) => ({
            provider: id,
            model: model.id,
            default: model.id === defaultModel,
            contextWindow: window(model) || null,
            efforts: model.efforts?.names ?? null,
            price: model.price ?? null,
          }));
        }),
    );
    const all = lists.flat();
    if (flags.json) return print(json(all));
    if (all.length === 0)
      return print("No model is usable now. Store a key with qi login, or name a server with --base-url.");
    const rows = all.map(({ provider, model, contextWindow, efforts, price, default: chosen }) => [
      provider,
      model + (chosen ? " (default)" : ""),
      contextWindow?.toLocaleString("en") ?? "unknown",
      price ? `$${price.input} / $${price.output}` : "unknown",
      efforts ? efforts.join(" ") || "takes none" : "",
    ]);
    return print(table([["PROVIDER", "MODEL", "WINDOW", "IN / OUT, PER MILLION", "EFFORTS"], ...rows]));
  });
}
