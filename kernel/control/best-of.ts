// A best-of-N is a Run with no Steps. Its first Action makes the attempts and names the call that
// applies the winner, so that call is journaled, undone and verified like any other.
import type { BestOf, DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import type { Authority } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { granted } from "../context/prompt.ts";
import type { Session } from "../session.ts";
import type { Opening } from "../start.ts";

export const MAX_ATTEMPTS = 8;

/** Resumed before it changed anything, it makes new attempts. After that the model takes over, in place. */
export function asBestOf({ state: { run } }: Session, request: DriveRequest): DriveRequest {
  const [call] = run?.settings.lead?.calls ?? [];
  if (!request.resume || !run || !call || run.changed || request.accept) return request;
  const prompt = [run.settings.prompt, request.prompt].filter(Boolean).join("\n\n");
  return { ...request, prompt, bestOf: request.bestOf ?? JSON.parse(call.arguments) };
}

export function attempting(
  session: Session,
  { prompt, resume }: DriveRequest,
  bestOf: BestOf,
  authority: Authority,
): Opening {
  if (bestOf.count < 1 || bestOf.count > MAX_ATTEMPTS) throw new Refusal(`--best-of takes 1 to ${MAX_ATTEMPTS}.`);
  if (authority.mode !== "agent" || !granted(authority, "write"))
    throw new Refusal(
      "--best-of applies the winner's changes, so it needs agent mode and --allow write, without --safe.",
    );
  const task = prompt || session.ledger.unfinished.map(({ text }) => text).join("\n\n");
  if (!task) throw new Refusal("There is nothing to attempt. Start a new Run with --best-of.");
  const call = { id: "", tool: "attempts", arguments: JSON.stringify(bestOf) };
  return { prompt: task, resume, settings: { lead: { calls: [call] } } };
}
