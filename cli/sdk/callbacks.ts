// Passes a Run's questions and approval requests to an SDK script's callbacks.

import { Asks } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { type ActionView, argumentsOf } from "../client/actions.ts";
import type { Answer } from "../client/answers.ts";
import { CAPABILITIES } from "../settings/choices.ts";
import { listCautions } from "../view/approvals.ts";
import { sayInEnglish } from "../view/words/index.ts";
import type * as Api from "./api.d.ts";

/**
 * Tells the kernel what this script can be asked. `places` covers sensitive files, paths and sockets outside the
 * workspace, and leaving the sandbox.
 */
export function asksOf({ onApproval, onQuestion }: Api.Settings): Asks {
  return Asks.create({
    capabilities: onApproval ? [...CAPABILITIES] : [],
    places: !!onApproval,
    questions: !!onQuestion,
  });
}

export async function askScript(
  { onApproval, onQuestion }: Api.Settings,
  session: string,
  view: ActionView,
  signal: AbortSignal,
): Promise<Answer> {
  const { action, tool, prepared, asked } = view;
  if (asked?.question) {
    const text = await onQuestion?.({ session, action, ...asked.question, signal });
    if (typeof text !== "string" || !text.trim()) throw new Refusal("onQuestion must give a text that is not empty.");
    return { verdict: "replied", text };
  }
  const wants = structuredClone(asked?.wants) as Api.Approval["wants"];
  const summary = prepared?.summary ?? "";
  const diff = asked?.diff ?? "";
  const verdict = await onApproval?.({
    session,
    action,
    tool,
    arguments: argumentsOf(view),
    summary,
    diff,
    wants,
    needs: needsOf(view),
    signal,
  });
  if (verdict === true) return { verdict: "once" };
  if (verdict === "once" || verdict === "session") return { verdict };
  // Anything but a clear yes is a refusal.
  const reason = typeof verdict === "object" && verdict ? String(verdict.refuse ?? "") : "";
  return { verdict: "refused", text: reason };
}

/** Returns what a command asks for beyond its sandbox. Only such a command has a `reason`. */
function needsOf(view: ActionView): Api.Needs | undefined {
  const reason = view.prepared?.reason;
  if (!reason || !view.asked?.wants) return undefined;
  const { sockets, writable, unsandboxed } = structuredClone(view.asked.wants);
  return {
    reason,
    sockets,
    writable,
    unsandboxed,
    cautions: listCautions(view).map((phrase) => sayInEnglish(...phrase)),
  };
}
