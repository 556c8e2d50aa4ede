// Supplies what a Run or a watcher needs from the terminal that starts it: API keys, which go to the gateway, and a
// scrubbed environment. The gateway holds an API key for as long as the client keeps a `hold` stream open. The kernel
// gets only the key's handle, an opaque name for it.

import { stateProblem } from "../../proto/domain/problems/index.ts";
import type { HoldRequest, HoldResponse } from "../../proto/gen/qi/v1/gateway.ts";
import type { RunCredentials } from "../../proto/gen/qi/v1/kernel.ts";
import {
  type Caution,
  Delegation,
  type Fingerprint,
  type ModelChoice,
  RunOptions,
} from "../../proto/gen/qi/v1/types.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { scrubEnvironment } from "./environment.ts";
import { listOwnPorts } from "./ports.ts";
import { type ModelSelection, Providers } from "./provider.ts";

/** With `seal`, the gateway also stores the API key encrypted on disk, so that it outlives the client. */
type HoldOptions = Pick<HoldRequest, "handle" | "seal"> & Partial<Pick<HoldRequest, "neededUntilMs">>;

/** Sends API keys to the gateway, and sends them again whenever it restarts, until `released` is aborted. */
export class ApiKeySupplier {
  readonly #qi: Connection;
  readonly #environment: Environment;
  readonly #holdOptions: HoldOptions;
  readonly #released: AbortSignal;

  constructor(qi: Connection, environment: Environment, holdOptions: HoldOptions, released: AbortSignal) {
    this.#qi = qi;
    this.#environment = environment;
    this.#holdOptions = holdOptions;
    this.#released = released;
  }

  /** Chooses the Run's models, sends their API keys, and returns the options and credentials to give the kernel. */
  async supply(settings: Settings): Promise<{ options: RunOptions; credentials: RunCredentials }> {
    const providers = await Providers.open(this.#qi, settings, this.#environment);
    const { main, backups, summarizer, delegate } = await chooseRunModels(providers, settings);
    const selections = [main, ...backups, summarizer, delegate].filter((each) => each !== undefined);
    const held = new Map<ModelSelection, HoldResponse>();
    for (const [slot, selection] of selections.entries()) {
      held.set(selection, await this.#hold(providers, selection, settings, slot === 0 ? "" : `/${slot}`));
    }
    const choiceOf = (selection: ModelSelection): ModelChoice => toModelChoice(selection, held.get(selection));
    const secrets = held.get(main)?.secrets ?? [];
    const ports = [...listOwnPorts(settings), ...[...held.values()].flatMap(({ providerPorts }) => providerPorts)];
    const rules = { ...settings, keyVariables: providers.keyVariables, keys: secrets };
    // Only a Run that nobody watches sends notices, and those are just the Runs whose keys are sealed.
    const { handle, seal } = this.#holdOptions;
    const notify = seal ? settings.notify : undefined;
    const scrubbed = scrubEnvironment(this.#environment, rules, this.#qi.deployed);
    const withheld = { ...scrubbed.withheld, ports: [...new Set(ports)] };
    return {
      options: {
        ...toRunOptions(settings),
        ...choiceOf(main),
        backups: backups.map(choiceOf),
        summarizer: summarizer && choiceOf(summarizer),
        delegation: Delegation.create({ ...settings.delegation, model: delegate && choiceOf(delegate) }),
        cautions: listCautions(selections, settings.attended),
        notifies: Boolean(seal),
      },
      credentials: { handle, secrets, withheld, notify, environment: scrubbed.environment },
    };
  }

  /** Sends the API key of a model that is chosen in mid-Run. Its handle is the Run's, followed by `/` and `slot`. */
  async add(settings: Settings, slot: string): Promise<{ model: ModelChoice; secrets: Fingerprint[] }> {
    const providers = await Providers.open(this.#qi, settings, this.#environment);
    const choice = await providers.chooseModel();
    const held = await this.#hold(providers, choice, settings, `/${slot}`);
    return { model: toModelChoice(choice, held), secrets: held.secrets };
  }

  /** Opens a `hold` stream for one model's API key. It resolves with the first response, and leaves the stream open. */
  #hold(
    providers: Providers,
    choice: ModelSelection,
    { maxCostUsd, homeBudget }: Settings,
    handleSuffix: string,
  ): Promise<HoldResponse> {
    failpoint("before a key is handed over");
    const qi = this.#qi;
    const request = {
      ...this.#holdOptions,
      handle: this.#holdOptions.handle + handleSuffix,
      call: providers.buildProviderCall(choice),
      needsPrice: maxCostUsd > 0 || homeBudget.dailyUsd > 0,
      budget: { ...homeBudget, readAtMs: Date.now() },
    };
    return new Promise((resolve, reject) => {
      const keepHolding = async (): Promise<void> => {
        for await (const held of qi.keepOpen(() => qi.gateway.hold(request, { signal: this.#released }))) resolve(held);
      };
      keepHolding().catch(reject);
    });
  }
}

interface RunModels {
  main: ModelSelection;
  backups: ModelSelection[];
  summarizer?: ModelSelection;
  /** Child Sessions use this model. */
  delegate?: ModelSelection;
}

/** Refuses if any of the models that a Run would use cannot be called. */
export async function chooseRunModels(providers: Providers, settings: Settings): Promise<RunModels> {
  const models: RunModels = { main: await providers.chooseModel(), backups: [] };
  for (const backup of settings.backups) models.backups.push(await providers.chooseRoleModel("backups", backup));
  if (settings.summarizer) models.summarizer = await providers.chooseRoleModel("summary", settings.summarizer);
  const mayDelegate = settings.attended || settings.allow.includes("delegate");
  if (mayDelegate && settings.delegate)
    models.delegate = await providers.chooseRoleModel("delegate", settings.delegate);
  return models;
}

/** Returns the part of a Run's options that is known before a provider is chosen. */
export function toRunOptions(settings: Settings): RunOptions {
  return RunOptions.create({ ...settings, backups: [], summarizer: undefined });
}

/** A local server's own context window counts if it is smaller than the one that is set. */
function toModelChoice(selection: ModelSelection, held: HoldResponse | undefined): ModelChoice {
  const { provider, model, effort, priceEdgeTokens, prefersPatches } = selection;
  const windows = [selection.windowTokens, held?.windowTokens ?? 0].filter((tokens) => tokens > 0);
  const windowTokens = windows.length > 0 ? Math.min(...windows) : 0;
  const outputTokens = provider.maxOutputTokens;
  return { provider: provider.id, model, effort, windowTokens, outputTokens, priceEdgeTokens, prefersPatches };
}

function listCautions(selections: readonly ModelSelection[], isAttended: boolean): Caution[] {
  const cautions: Caution[] = [];
  for (const { provider, model, retired, forbidsUnattendedUse } of selections) {
    const values = { provider: provider.id, model };
    if (retired) cautions.push(stateProblem("modelRetired", values));
    if (forbidsUnattendedUse && !isAttended) cautions.push(stateProblem("planForbidsUnattendedUse", values));
  }
  return [...new Map(cautions.map((caution) => [caution.message, caution])).values()];
}
