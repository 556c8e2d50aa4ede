// What Qi asks of the person at an editor.

import type {
  AgentContext,
  ClientCapabilities,
  CreateElicitationRequest,
  PermissionOption,
  ToolCallUpdate,
} from "@agentclientprotocol/sdk";
import type { Question } from "../../../proto/gen/qi/v1/types.ts";
import { type Answer, keptWants, UNANSWERED } from "../../client/answers.ts";
import { aborted } from "../../client/read-limited.ts";
import { type ActionView, runsCommand } from "../../view/actions.ts";
import { cautionsOn, keeping } from "../../view/approvals.ts";
import { exact } from "../../view/text.ts";
import type { Say } from "../../view/words.ts";
import { block, toolCallOf } from "./updates.ts";

export interface Editor {
  client: AgentContext;
  capabilities: ClientCapabilities;
}

export interface Asking extends Editor {
  sessionId: string;
  say: Say;
  /** Aborted when no answer is wanted any more. */
  signal: AbortSignal;
}

/** Nothing, if the person or the editor called it off. An editor need not answer once the turn is cancelled. */
export async function choose<Id extends string>(
  { client, sessionId, signal }: Asking,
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

export async function approve(asking: Asking, action: ActionView): Promise<Answer | undefined> {
  const [{ say }, wants, call] = [asking, keptWants(action), toolCallOf(action)];
  const beyond = cautionsOn(action).map((phrase) => say(...phrase));
  const places = [
    ...wants.reveal.map((path) => say("isSensitive", path)),
    ...wants.mounts.map((path) => say("isOutside", path)),
  ];
  const cautions = beyond.length > 0 ? [say("givenReason", action.prepared?.reason ?? ""), ...beyond] : places;
  // A title may be cut short, so what is neither a command nor a diff is shown whole.
  const whole = runsCommand(action) || action.asked?.diff ? [] : [JSON.stringify(call.rawInput, null, 2)];
  const content = [...(call.content ?? []), ...[...whole, ...cautions].map((text) => block(exact(text)))];
  const always = {
    optionId: "session",
    kind: "allow_always",
    name: `${say("forSession")}: ${keeping(say, wants)}`,
  } as const;
  const verdict = await choose(asking, { ...call, content }, [
    { optionId: "once", kind: "allow_once", name: say("once") },
    ...(wants.onlyOnce ? [] : [always]),
    { optionId: "refused", kind: "reject_once", name: say("no") },
  ]);
  return verdict && { verdict };
}

export async function elicit(
  { client, sessionId, signal, say }: Asking,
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
