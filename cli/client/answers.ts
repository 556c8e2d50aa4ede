// Answers an Action that waits for a person. Every front end uses this.

import type { ActionAnswered } from "../../proto/gen/qi/v1/events.ts";
import { Wants } from "../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../proto/rpc/errors.ts";
import { listKeys } from "../settings/dotted-keys.ts";
import type { ConfigChanges } from "../settings/edit.ts";
import type { LayerValues } from "../settings/layers.ts";
import type { ActionView } from "./actions.ts";
import type { Connection } from "./client.ts";
import { toRunOptions } from "./keys.ts";
import type { SessionSetup } from "./session-setup.ts";

export type Answer = Pick<ActionAnswered, "verdict"> & { text?: string };

/** The model gets this reply when the person skips its question. */
export const SKIPPED_QUESTION_ANSWER: Answer = { verdict: "replied", text: "Decide this yourself." };

/** Puts the waiting Action to a person, and withdraws the question once that Action no longer waits. */
export class QuestionTracker {
  readonly #ask: (action: ActionView, withdrawn: AbortSignal) => void;
  #open: { about: unknown; stop: AbortController } | undefined;

  constructor(ask: (action: ActionView, withdrawn: AbortSignal) => void) {
    this.#ask = ask;
  }

  /** Call this with the Action that waits now, or with none to withdraw the open question. */
  track(action?: ActionView): void {
    if (this.#open?.about === action?.asked) return;
    this.#open?.stop.abort();
    const stop = new AbortController();
    this.#open = action && { about: action.asked, stop };
    if (action) this.#ask({ ...action }, stop.signal);
  }
}

/** Returns what a remembered approval would allow. A file's mount is then its directory, unless that is too wide. */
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
  const isRemembered = !wants?.onlyOnce && (given.verdict === "session" || given.verdict === "project");
  const approves = given.verdict !== "refused" && given.verdict !== "replied";
  const values = toLayerValues(isRemembered || !wants ? wantsIfRemembered(action) : wants);
  const request = {
    session,
    action: action.action,
    text: given.text,
    verdict: approves && !isRemembered ? ("once" as const) : given.verdict,
    options: approves ? toRunOptions(setup.resolve(values)) : undefined,
  };
  try {
    await qi.retrying(() => qi.kernel.answer(request));
  } catch (error) {
    // The answer was sent again after a lost reply, or another terminal has answered.
    if (refusalKind(error) === "over") return;
    throw error;
  }
  if (isRemembered) setup.add(values);
  if (isRemembered && given.verdict === "project") await setup.save(setup.paths.policy, toConfigChanges(values));
}

function toLayerValues(wants: Wants): LayerValues {
  const { allow, mounts, reveal, sockets, writable, domains, commands, onlyOnce } = wants;
  // A lasting approval to execute is kept as `commands.sandboxed`, which grants nothing on the host.
  const sandboxed = (allow.includes("execute") && !onlyOnce) || undefined;
  const named = allow.filter((name) => !sandboxed || (name !== "execute" && name !== "verify"));
  return {
    capabilities: Object.fromEntries(named.map((name) => [name, true])),
    paths: { mounts, reveal, sockets, writable },
    network: { allow: domains.length > 0 ? domains : undefined },
    commands: { allow: commands, sandboxed },
  };
}

/** Lists are added to those that the file has. Every other value is a switch that the approval turns on. */
function toConfigChanges(values: LayerValues): ConfigChanges {
  const changes: ConfigChanges = {};
  for (const [key, value] of listKeys(values)) {
    if (!Array.isArray(value)) changes[key] = true;
    else if (value.length > 0) changes[key] = (list): string[] => [...new Set([...list, ...value])];
  }
  return changes;
}
