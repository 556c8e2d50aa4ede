import { randomUUID } from "node:crypto";
import type { Compacting } from "../../proto/gen/qi/v1/events.ts";
import type { HoldRequest } from "../../proto/gen/qi/v1/gateway.ts";
import type { DriveRequest, Update } from "../../proto/gen/qi/v1/kernel.ts";
import { type Attachment, type Backup, type Fingerprint, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { Settings } from "../config/settings.ts";
import type { Environment } from "../home.ts";
import type { Qi } from "./client.ts";
import { forDeployment, scrub } from "./environment.ts";
import { type Choice, chooseProvider, chooseRole, holdOf } from "./provider.ts";

export interface RunRequest {
  session: string;
  workspace: string;
  prompt?: string;
  /** A person's own shell command, in its place. */
  command?: string;
  /** Or a compaction, with what its summary should take most care of. */
  compact?: Compacting;
  /** Carries on the Session's last Run. A prompt then answers its question. */
  resume?: boolean;
  /** With resume: accepts what the Session changed in the checks' own files. */
  accept?: boolean;
  attachments?: Attachment[];
  settings: Settings;
  environment: Environment;
}

/** One Run, from the side of the client that supplies its keys. */
export class Run {
  readonly #qi: Qi;
  readonly #request: RunRequest;
  readonly #id = randomUUID();
  readonly #handle: string;
  readonly #over = new AbortController();
  #slots = 0;

  constructor(qi: Qi, request: RunRequest) {
    this.#qi = qi;
    this.#request = request;
    // A detached Run's key is sealed under the name of its request.
    this.#handle = request.settings.detach ? this.#id : randomUUID();
  }

  /**
   * Starts it and yields its updates, to the end. Aborting `cancel` cancels the Run, whose last
   * events still come; leaving the loop early cancels it too, unless it is detached.
   */
  async *updates(cancel: AbortSignal): AsyncGenerator<Update> {
    const [qi, { session, settings, attachments }, { signal }] = [this.#qi, this.#request, this.#over];
    let [started, ended] = [false, false];
    const onCancel = (): void => {
      // Until it has started, a live Run in this Session may be someone else's.
      if (started) qi.ask(() => qi.kernel.cancel({ session })).catch(() => {});
      else this.#over.abort();
    };
    cancel.throwIfAborted();
    cancel.addEventListener("abort", onCancel);
    try {
      const drive = await this.#supplied();
      for await (const update of qi.follow(0, (after) =>
        qi.kernel.drive({ ...drive, after, attachments: started ? [] : attachments }, { signal }),
      )) {
        started = true;
        ended ||= update.events.some(({ body }) => body?.$case === "runEnded");
        yield update;
      }
    } finally {
      cancel.removeEventListener("abort", onCancel);
      this.#over.abort();
      if (settings.detach && (!started || ended)) await qi.gateway.drop({ handle: this.#id }).catch(() => {});
    }
  }

  /** Goes on with the model of these settings, and their mode. */
  async switchModel(settings: Settings): Promise<void> {
    const [qi, { session, environment }] = [this.#qi, this.#request];
    const choice = chooseProvider(settings, await qi.ask(() => qi.gateway.getCatalog({})), environment);
    const keySlot = `m${++this.#slots}`;
    const secrets = await this.#hold(choice, `${this.#handle}/${keySlot}`);
    const options = { mode: settings.mode, ...named(choice), keySlot };
    await qi.ask(() => qi.kernel.amend({ session, options, secrets }));
  }

  async #supplied(): Promise<Partial<DriveRequest>> {
    const [qi, handle, { session, workspace, prompt, command, compact, resume, accept, settings, environment }] = [
      this.#qi,
      this.#handle,
      this.#request,
    ];
    const catalog = await qi.ask(() => qi.gateway.getCatalog({}));
    const choice = chooseProvider(settings, catalog, environment);
    const backups = settings.backups.map((each) => chooseRole("backups", each, settings, catalog, environment));
    const summarizer =
      settings.summarizer && chooseRole("summary", settings.summarizer, settings, catalog, environment);
    const secrets = await this.#hold(choice, handle);
    for (const [index, backup] of [...backups, ...(summarizer ? [summarizer] : [])].entries())
      await this.#hold(backup, `${handle}/${index + 1}`);
    const scrubbed = qi.deployed ? forDeployment(environment) : scrub(environment, choice.keyVariables, secrets);
    return {
      ...{ session, workspace, prompt, command, compact, resume, accept },
      request: this.#id,
      options: {
        ...grantsOf(settings),
        ...named(choice),
        backups: backups.map(named),
        summarizer: summarizer && named(summarizer),
      },
      supplies: { handle, secrets, environment: scrubbed },
    };
  }

  #hold(choice: Choice, handle: string): Promise<Fingerprint[]> {
    const { settings, environment } = this.#request;
    const otherKeys = choice.keyVariables.flatMap((variable) => environment[variable]?.trim() || []);
    const own = { handle, seal: settings.detach, otherKeys, pricedModel: settings.maxCostUsd ? choice.model : "" };
    return holdKey(this.#qi, { ...holdOf(choice, environment), ...own }, this.#over.signal);
  }
}

/** A Run's options, as far as they need no provider to be chosen. */
export function grantsOf(settings: Settings): RunOptions {
  return RunOptions.create({ ...settings, backups: [], summarizer: undefined });
}

function named({ provider, model, effort, windowTokens }: Choice): Backup {
  return { provider: provider.id, model, effort, windowTokens, outputTokens: provider.maxOutputTokens };
}

/** Gives the key straight to the gateway, again whenever that restarts. */
function holdKey(qi: Qi, request: HoldRequest, signal: AbortSignal): Promise<Fingerprint[]> {
  return new Promise((resolve, reject) => {
    const hold = async (): Promise<void> => {
      for await (const { secrets } of qi.keepOpen(() => qi.gateway.hold(request, { signal }))) resolve(secrets);
    };
    hold().catch(reject);
  });
}
