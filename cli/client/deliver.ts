// Delivers what a Session's Runs have changed. No model is called, so no key is needed.
import { randomUUID } from "node:crypto";
import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { RunFlags } from "../settings/flags.ts";
import { HangUp } from "./abort-signals.ts";
import type { Connection } from "./client.ts";
import { followRun, requireEnding, type UpdateListener } from "./drive.ts";
import { logIfBug } from "./errors.ts";
import { buildScopeOutsideRun } from "./executor-queries.ts";
import { toRunOptions } from "./keys.ts";
import { Providers } from "./provider.ts";
import type { RunEnding } from "./run-summary.ts";
import type { SessionSetup } from "./session-setup.ts";

/** With none of these, the Session's last delivery is tried again, or else its changes are only committed. */
export interface DeliveryRequest extends Pick<RunFlags, "branch" | "push" | "remote" | "pr"> {
  commit?: boolean;
}

/** `setup` gives the grants and the environment for the checks, which may have to run again on the commit. */
export async function deliver(
  qi: Connection,
  setup: SessionSetup,
  session: string,
  { commit = false, branch = "", push = false, remote = "", pr = false }: DeliveryRequest,
  { onUpdate, cancel }: { onUpdate: UpdateListener; cancel: AbortSignal },
): Promise<RunEnding> {
  const { workspace, launch } = setup;
  const settings = setup.resolve();
  const providers = await Providers.open(qi, settings, launch.environment);
  // Only the kernel knows whether the last delivery pushed, so the forge's access tokens are always sent.
  const credentials = await buildScopeOutsideRun(
    qi,
    workspace,
    { ...settings, push: true },
    launch.environment,
    providers,
  );
  const pushes = push || pr || remote !== "";
  const destination = { commit: commit || pushes || branch !== "", branch, push: pushes, remote, pullRequest: pr };
  const options = RunOptions.create({ ...toRunOptions(settings), ...destination, detach: false });
  const request = {
    session,
    workspace,
    request: randomUUID(),
    kind: { $case: "deliver", value: {} },
    options,
    credentials,
  } as const;
  return requireEnding(session, await followRun(session, streamDelivery(qi, request, cancel), onUpdate));
}

/** Once the delivery has started, a cancel goes to the kernel and the stream stays open, to show how far it got. */
async function* streamDelivery(
  qi: Connection,
  request: Parameters<Connection["kernel"]["drive"]>[0],
  cancel: AbortSignal,
): AsyncGenerator<Update> {
  const closing = new AbortController();
  let hasStarted = false;
  const onCancel = (): void => {
    if (!hasStarted || cancel.reason instanceof HangUp) closing.abort();
    else qi.retrying(() => qi.kernel.cancel({ session: request.session })).catch(logIfBug);
  };
  cancel.throwIfAborted();
  cancel.addEventListener("abort", onCancel);
  try {
    const { signal } = closing;
    for await (const update of qi.follow(0, (after) => qi.kernel.drive({ ...request, after }, { signal }))) {
      hasStarted = true;
      yield update;
    }
  } finally {
    cancel.removeEventListener("abort", onCancel);
    closing.abort();
  }
}
