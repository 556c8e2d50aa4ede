// Answering an Action that waits for a person, from any front end.

import type { ActionAnswered } from "../../proto/gen/qi/v1/events.ts";
import { Wants } from "../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../proto/rpc/errors.ts";
import { listKeys } from "../settings/dotted-keys.ts";
import type { ConfigChanges } from "../settings/edit.ts";
import type { LayerValues } from "../settings/layers.ts";
import type { ActionView } from "./actions.ts";
import type { Connection } from "./client.ts";
import { grantsOf } from "./keys.ts";
import type { SessionSetup } from "./session-setup.ts";

export type Answer = Pick<ActionAnswered, "verdict"> & { text?: string };

export const UNANSWERED: Answer = { verdict: "replied", text: "Decide this yourself." };

/** Asks about the Action that waits for a person, and withdraws the question once another one does, or none. */
export class QuestionTracker {
  readonly #ask: (action: ActionView, withdrawn: AbortSignal) => void;
  #open: { about: unknown; stop: AbortController } | undefined;

  constructor(ask: (action: ActionView, withdrawn: AbortSignal) => void) {
    this.#ask = ask;
  }

  /** With no Action, nothing is asked any more. */
  track(action?: ActionView): void {
    if (this.#open?.about === action?.asked) return;
    this.#open?.stop.abort();
    const stop = new AbortController();
    this.#open = action && { about: action.asked, stop };
    if (action) this.#ask({ ...action }, stop.signal);
  }
}

/** What an approval that is kept would allow. A file's mount is then its directory, unless that is too wide. */
export function wantsIfRemembered({ asked, prepared }: ActionView): Wants {
  const wants = asked?.wants ?? Wants.create();
  const widened = (path: string): string => prepared?.resources.find(({ name }) => name === path)?.mount || path;
  return { ...wants, mounts: wants.mounts.map(widened) };
}

/** Does nothing if the Action no longer waits. */
export async function sendAnswer(
  qi: Connection,
  setup: SessionSetup,
  session: string,
  action: ActionView,
  given: Answer,
): Promise<void> {
  const wants = action.asked?.wants;
  const keeps = !wants?.onlyOnce && (given.verdict === "session" || given.verdict === "project");
  const approves = keeps || (given.verdict !== "refused" && given.verdict !== "replied");
  const values = valuesOf(keeps || !wants ? wantsIfRemembered(action) : wants);
  const request = {
    session,
    action: action.action,
    text: given.text,
    verdict: approves && !keeps ? ("once" as const) : given.verdict,
    options: approves ? grantsOf(setup.resolve(values)) : undefined,
  };
  try {
    await qi.retrying(() => qi.kernel.answer(request));
  } catch (error) {
    // Sent again after a lost reply, or answered in another terminal.
    if (refusalKind(error) === "over") return;
    throw error;
  }
  if (keeps) setup.add(values);
  if (keeps && given.verdict === "project") await setup.save(setup.paths.policy, changesOf(values));
}

function valuesOf(wants: Wants): LayerValues {
  const { allow, mounts, reveal, sockets, writable, domains, commands, onlyOnce } = wants;
  const sandboxed = (allow.includes("execute") && !onlyOnce) || undefined;
  const named = allow.filter((name) => !sandboxed || (name !== "execute" && name !== "verify"));
  return {
    capabilities: Object.fromEntries(named.map((name) => [name, true])),
    paths: { mounts, reveal, sockets, writable },
    network: { allow: domains.length > 0 ? domains : undefined },
    commands: { allow: commands, sandboxed },
  };
}

function changesOf(values: LayerValues): ConfigChanges {
  const added =
    (more: string[]) =>
    (list: string[]): string[] => [...new Set([...list, ...more])];
  return Object.fromEntries(
    listKeys(values).flatMap(([key, value]): [string, ConfigChanges[string]][] =>
      Array.isArray(value) ? (value.length > 0 ? [[key, added(value)]] : []) : [[key, true]],
    ),
  );
}
