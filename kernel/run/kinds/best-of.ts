// In a best-of-N, the runtime proposes the calls. The first makes the attempts, and names a second that applies the
// winner's changes. So those are journaled, undone and verified like any others.
import { refusal } from "../../../proto/domain/problems/index.ts";
import { asKind } from "../../../proto/domain/run-kinds.ts";
import type { BestOf, DriveRequest } from "../../../proto/gen/qi/v1/kernel.ts";
import { isGranted } from "../../core/grants.ts";
import type { Session } from "../../session/session.ts";
import { attempts, MAX_ATTEMPTS } from "../../tools/best-of.ts";
import type { Opening, OpeningRequest } from "./opening.ts";

/** Resumed before it has changed anything, a best-of-N makes new attempts. After that, the model takes over. */
export function findAttemptsToRepeat({ state: { run } }: Session, { accept }: DriveRequest): BestOf | undefined {
  const call = asKind(run?.settings, "bestOf")?.call;
  return call && !run?.hasChangedFiles && !accept ? JSON.parse(call.arguments) : undefined;
}

/** The new attempts get the first prompt and what the user has added to it. */
export function asRepeatedAttempts({ state }: Session, request: DriveRequest, bestOf: BestOf): DriveRequest {
  const prompt = [state.run?.settings.prompt, request.prompt].filter(Boolean).join("\n\n");
  return {
    ...request,
    prompt,
    kind: request.kind?.$case === "bestOf" ? request.kind : { $case: "bestOf", value: bestOf },
  };
}

export function openBestOfRun({ session, request, authority }: OpeningRequest, bestOf: BestOf): Opening {
  if (bestOf.count < 1 || bestOf.count > MAX_ATTEMPTS) throw refusal("tooManyAttempts", { most: MAX_ATTEMPTS });
  if (authority.mode !== "agent" || !isGranted(authority, "write")) throw refusal("bestOfNeedsWrite");
  const prompt = request.prompt || session.ledger.unfinished.map(({ text }) => text).join("\n\n");
  if (!prompt) throw refusal("nothingToAttempt");
  const call = { id: "", tool: attempts.name, arguments: JSON.stringify(bestOf) };
  return { prompt, resume: request.resume, settings: { kind: { $case: "bestOf", value: { call } } } };
}
