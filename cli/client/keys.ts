// What a Run or a watcher needs from the terminal that starts it: its models' keys, and its environment.

import type { Catalog, HoldRequest } from "../../proto/gen/qi/v1/gateway.ts";
import type { RunCredentials } from "../../proto/gen/qi/v1/kernel.ts";
import { Delegation, type Fingerprint, type ModelChoice, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { scrub } from "./environment.ts";
import { reservedPorts } from "./ports.ts";
import { type Choice, chooseProvider, chooseRole, holdOf } from "./provider.ts";

type Terms = Pick<HoldRequest, "handle" | "seal"> & Partial<Pick<HoldRequest, "neededUntilMs">>;

/** Gives keys straight to the gateway, and again whenever that restarts, until `over`. */
export class Keys {
  readonly #qi: Connection;
  readonly #environment: Environment;
  readonly #terms: Terms;
  readonly #over: AbortSignal;

  constructor(qi: Connection, environment: Environment, terms: Terms, over: AbortSignal) {
    this.#qi = qi;
    this.#environment = environment;
    this.#terms = terms;
    this.#over = over;
  }

  async supply(settings: Settings): Promise<{ options: RunOptions; credentials: RunCredentials }> {
    const [qi, environment] = [this.#qi, this.#environment];
    const { choice, backups, summarizer, delegate, catalog } = await chooseModels(qi, settings, environment);
    const secrets = await this.#hold(choice, settings, "");
    const others = [...backups, summarizer, delegate].filter((each) => each !== undefined);
    for (const [index, each] of others.entries()) await this.#hold(each, settings, `/${index + 1}`);
    const scrubbed = scrub(environment, { ...settings, keyVariables: choice.keyVariables, keys: secrets }, qi.deployed);
    const withheld = {
      ...scrubbed.withheld,
      ports: reservedPorts(settings, catalog, [choice, ...others], environment),
    };
    return {
      options: {
        ...grantsOf(settings),
        ...named(choice),
        backups: backups.map(named),
        summarizer: summarizer && named(summarizer),
        delegation: Delegation.create({ ...settings.delegation, model: delegate && named(delegate) }),
      },
      credentials: { handle: this.#terms.handle, secrets, withheld, environment: scrubbed.environment },
    };
  }

  /** The key of these settings' model, beside the others. */
  async add(settings: Settings, slot: string): Promise<{ model: ModelChoice; secrets: Fingerprint[] }> {
    const qi = this.#qi;
    const choice = chooseProvider(settings, await qi.retrying(() => qi.gateway.getCatalog({})), this.#environment);
    return { model: named(choice), secrets: await this.#hold(choice, settings, `/${slot}`) };
  }

  #hold(choice: Choice, { maxCostUsd }: Settings, suffix: string): Promise<Fingerprint[]> {
    failpoint("before a key is handed over");
    const [qi, environment, signal] = [this.#qi, this.#environment, this.#over];
    const request = {
      ...holdOf(choice, environment),
      ...this.#terms,
      handle: this.#terms.handle + suffix,
      otherKeys: choice.keyVariables.flatMap((variable) => environment[variable]?.trim() || []),
      pricedModel: maxCostUsd ? choice.model : "",
    };
    return new Promise((resolve, reject) => {
      const hold = async (): Promise<void> => {
        for await (const { secrets } of qi.keepOpen(() => qi.gateway.hold(request, { signal }))) resolve(secrets);
      };
      hold().catch(reject);
    });
  }
}

/** Refuses if one of the models that a Run would use cannot be. */
export async function chooseModels(
  qi: Connection,
  settings: Settings,
  environment: Environment,
): Promise<{ choice: Choice; backups: Choice[]; summarizer?: Choice; delegate?: Choice; catalog: Catalog }> {
  const catalog = await qi.retrying(() => qi.gateway.getCatalog({}));
  const role = (name: string, model: Settings["backups"][number]): Choice =>
    chooseRole(name, model, settings, catalog, environment);
  const delegates = settings.attended || settings.allow.includes("delegate");
  return {
    catalog,
    choice: chooseProvider(settings, catalog, environment),
    backups: settings.backups.map((each) => role("backups", each)),
    summarizer: settings.summarizer && role("summary", settings.summarizer),
    delegate: delegates && settings.delegate ? role("delegate", settings.delegate) : undefined,
  };
}

/** A Run's options, as far as they need no provider to be chosen. */
export function grantsOf(settings: Settings): RunOptions {
  return RunOptions.create({ ...settings, backups: [], summarizer: undefined });
}

function named({ provider, model, effort, windowTokens }: Choice): ModelChoice {
  return { provider: provider.id, model, effort, windowTokens, outputTokens: provider.maxOutputTokens };
}
