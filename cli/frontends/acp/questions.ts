// What Qi asks of the person at an editor.

import type {
  AgentContext,
  ClientCapabilities,
  CreateElicitationRequest,
  PermissionOption,
  ToolCallUpdate,
} from "@agentclientprotocol/sdk";
import type { Question } from "../../../proto/gen/qi/v1/types.ts";
import { type ActionView, runsCommand } from "../../client/actions.ts";
import { type Answer, UNANSWERED, wantsIfRemembered } from "../../client/answers.ts";
import { aborted } from "../../client/waiting.ts";
import { describeRememberedGrant, listCautions } from "../../view/approvals.ts";
import { revealHidden } from "../../view/text.ts";
import type { Say } from "../../view/words/index.ts";
import { codeBlock, toolCallOf } from "./updates.ts";

export interface Editor {
  client: AgentContext;
  capabilities: ClientCapabilities;
}

export interface EditorTurn extends Editor {
  sessionId: string;
  say: Say;
  /** Aborted when no answer is wanted any more. */
  signal: AbortSignal;
}

/** Nothing, if the person or the editor called it off. An editor need not answer once the turn is cancelled. */
export async function requestPermission<Id extends string>(
  { client, sessionId, signal }: EditorTurn,
  toolCall: ToolCallUpdate,
  options: (PermissionOption & { optionId: Id })[],
): Promise<Id | undefined> {
  if (signal.aborted) return undefined;
  const asked = client.request(
    "session/request_permission",
    { sessionId, toolCall, options },
    { cancellationSignal: signal },
  );
  const { outcome } = (await Promise.race([aborted(signal), asked])) ?? {};
  return options.find(({ optionId }) => outcome?.outcome === "selected" && optionId === outcome.optionId)?.optionId;
}

export async function askForApproval(turn: EditorTurn, action: ActionView): Promise<Answer | undefined> {
  const { say } = turn;
  const wants = wantsIfRemembered(action);
  const call = toolCallOf(action);
  const beyond = listCautions(action).map((phrase) => say(...phrase));
  const places = [
    ...wants.reveal.map((path) => say("isSensitive", path)),
    ...wants.mounts.map((path) => say("isOutside", path)),
  ];
  const cautions = beyond.length > 0 ? [say("givenReason", action.prepared?.reason ?? ""), ...beyond] : places;
  // A title may be cut short, so what is neither a command nor a diff is shown whole.
  const whole = runsCommand(action) || action.asked?.diff ? [] : [JSON.stringify(call.rawInput, null, 2)];
  const content = [...(call.content ?? []), ...[...whole, ...cautions].map((text) => codeBlock(revealHidden(text)))];
  const always = {
    optionId: "session",
    kind: "allow_always",
    name: `${say("forSession")}: ${describeRememberedGrant(say, wants)}`,
  } as const;
  const verdict = await requestPermission(turn, { ...call, content }, [
    { optionId: "once", kind: "allow_once", name: say("once") },
    ...(wants.onlyOnce ? [] : [always]),
    { optionId: "refused", kind: "reject_once", name: say("no") },
  ]);
  return verdict && { verdict };
}

export async function askQuestion(
  { client, sessionId, signal, say }: EditorTurn,
  toolCallId: string,
  { text, choices }: Question,
): Promise<Answer | undefined> {
  const answer = { type: "string" as const, title: say("qiAsks"), description: choices.join(" / ") };
  const requestedSchema = { type: "object" as const, properties: { answer }, required: ["answer"] };
  const request: CreateElicitationRequest = { mode: "form", sessionId, toolCallId, message: text, requestedSchema };
  const said = await client.request("elicitation/create", request, { cancellationSignal: signal });
  if (said.action === "cancel") return undefined;
  const given = said.action === "accept" && (said.content as { answer?: unknown } | undefined)?.answer;
  return given ? { verdict: "replied", text: String(given) } : UNANSWERED;
}
