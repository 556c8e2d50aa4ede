import { randomUUID } from "node:crypto";
import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import { persist } from "../../proto/runtime/connect.ts";
import type { Settings } from "../config/settings.ts";
import type { Environment } from "../home.ts";
import type { Qi } from "./client.ts";
import { scrub } from "./environment.ts";
import { type Choice, chooseProvider } from "./provider.ts";

export interface RunRequest {
  session: string;
  workspace: string;
  /** Absent to carry on the Session's last Run. */
  prompt?: string;
  /** With no prompt: accepts what the Session changed in the checks' own files. */
  accept?: boolean;
  settings: Settings;
  environment: Environment;
}

/**
 * Starts a Run and yields its updates, to the end. Aborting `cancel` cancels the Run, whose last
 * events still come; leaving the loop early cancels it too, unless it is detached.
 */
export async function* run(qi: Qi, request: RunRequest, cancel: AbortSignal): AsyncGenerator<Update> {
  const { session, workspace, prompt, settings, environment } = request;
  const choice = chooseProvider(settings, (await qi.ask(() => qi.gateway.getCatalog({}))).providers, environment);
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
    const drive = {
      session,
      request: id,
      accept: request.accept,
      workspace,
      prompt,
      resume: prompt === undefined,
      options: { ...settings, provider: choice.provider.id, model: choice.model },
      supplies: {
        handle: await holdKey(qi, choice, settings.detach ? id : undefined, over.signal),
        environment: scrub(environment, choice.keyVariables),
      },
    };
    for await (const update of qi.follow(0, (after) => qi.kernel.drive({ ...drive, after }, { signal: over.signal }))) {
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

/** Gives the key straight to the gateway, again whenever that restarts, and returns its handle. */
function holdKey(
  qi: Qi,
  { provider, key, idleTimeoutMs }: Choice,
  sealAs: string | undefined,
  signal: AbortSignal,
): Promise<string> {
  const handle = sealAs ?? randomUUID();
  return new Promise((resolve, reject) => {
    persist(async () => {
      for await (const _ of qi.gateway.hold(
        { handle, provider, key, idleTimeoutMs, seal: Boolean(sealAs) },
        { signal },
      ))
        resolve(handle);
    }, signal).catch(reject);
  });
}
