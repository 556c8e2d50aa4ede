import { randomUUID } from "node:crypto";
import type { HoldRequest } from "../../proto/gen/qi/v1/gateway.ts";
import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import type { Attachment, Backup, Fingerprint } from "../../proto/gen/qi/v1/types.ts";
import type { Settings } from "../config/settings.ts";
import type { Environment } from "../home.ts";
import type { Qi } from "./client.ts";
import { forDeployment, scrub } from "./environment.ts";
import { type Choice, chooseBackups, chooseProvider, holdOf } from "./provider.ts";

export interface RunRequest {
  session: string;
  workspace: string;
  prompt?: string;
  /** Carries on the Session's last Run. A prompt then answers its question. */
  resume?: boolean;
  /** With resume: accepts what the Session changed in the checks' own files. */
  accept?: boolean;
  attachments?: Attachment[];
  settings: Settings;
  environment: Environment;
}

/**
 * Starts a Run and yields its updates, to the end. Aborting `cancel` cancels the Run, whose last
 * events still come; leaving the loop early cancels it too, unless it is detached.
 */
export async function* run(qi: Qi, request: RunRequest, cancel: AbortSignal): AsyncGenerator<Update> {
  const { session, workspace, prompt, settings, environment } = request;
  const catalog = await qi.ask(() => qi.gateway.getCatalog({}));
  const [choice, backups] = [
    chooseProvider(settings, catalog, environment),
    chooseBackups(settings, catalog, environment),
  ];
  const over = new AbortController();
  const id = randomUUID();
  let started = false;
  let ended = false;
  const onCancel = (): void => {
    // Until it has started, a live Run in this Session may be someone else's.
    if (started) qi.ask(() => qi.kernel.cancel({ session })).catch(() => {});
    else over.abort();
  };
  cancel.throwIfAborted();
  cancel.addEventListener("abort", onCancel);
  try {
    // A detached Run's key is sealed under the name of its request.
    const handle = settings.detach ? id : randomUUID();
    const hold = (each: Choice, name: string): Promise<Fingerprint[]> => {
      const otherKeys = each.keyVariables.flatMap((variable) => environment[variable]?.trim() || []);
      const own = {
        handle: name,
        seal: settings.detach,
        otherKeys,
        pricedModel: settings.maxCostUsd ? each.model : "",
      };
      return holdKey(qi, { ...holdOf(each, environment), ...own }, over.signal);
    };
    const secrets = await hold(choice, handle);
    for (const [index, backup] of backups.entries()) await hold(backup, `${handle}/${index + 1}`);
    const named = ({ provider, model, effort }: Choice): Backup => ({ provider: provider.id, model, effort });
    const drive = {
      session,
      request: id,
      accept: request.accept,
      workspace,
      prompt,
      resume: request.resume,
      options: { ...settings, ...named(choice), backups: backups.map(named) },
      supplies: {
        handle,
        secrets,
        environment: qi.deployed ? forDeployment(environment) : scrub(environment, choice.keyVariables, secrets),
      },
    };
    for await (const update of qi.follow(0, (after) =>
      qi.kernel.drive({ ...drive, after, attachments: started ? [] : request.attachments }, { signal: over.signal }),
    )) {
      started = true;
      ended ||= update.events.some(({ body }) => body?.$case === "runEnded");
      yield update;
    }
  } finally {
    cancel.removeEventListener("abort", onCancel);
    over.abort();
    if (settings.detach && (!started || ended)) await qi.gateway.drop({ handle: id }).catch(() => {});
  }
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
