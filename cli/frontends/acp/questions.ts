// Asks the user at an editor for approvals and answers, over the Agent Client Protocol (ACP).

import type {
  AgentContext,
  ClientCapabilities,
  CreateElicitationRequest,
  PermissionOption,
  ToolCallUpdate,
} from "@agentclientprotocol/sdk";
import type { Plan, Question, Wants } from "../../../proto/gen/qi/v1/types.ts";
import { waitForAbort } from "../../client/abort-signals.ts";
import { type ActionView, runsCommand } from "../../client/actions.ts";
import { type Answer, SKIPPED_QUESTION_ANSWER, wantsIfRemembered } from "../../client/answers.ts";
import { describeRememberedGrant, listCautions } from "../../view/approvals.ts";
import { escapeInvisibleCharacters, shortRevision } from "../../view/text.ts";
import type { Translate } from "../../view/words/index.ts";
import { codeBlock, textBlock } from "./content.ts";
import { loadDiffs, type ReadArtifact } from "./diffs.ts";
import { toToolCall } from "./tool-calls.ts";

export interface Editor {
  client: AgentContext;
  capabilities: ClientCapabilities;
}

/** The context for asking the editor something during a turn, which is ACP's term for handling one prompt. */
export interface EditorTurn extends Editor {
  sessionId: string;
  /** Looks up a message in the Session's language. */
  say: Translate;
  /** Aborted when the answer is no longer needed. */
  signal: AbortSignal;
}

/** Returns undefined if the user or the editor cancels. An editor need not answer once the turn is cancelled. */
export async function requestPermission<Id extends string>(
  { client, sessionId, signal }: EditorTurn,
  toolCall: ToolCallUpdate,
  options: (PermissionOption & { optionId: Id })[],
): Promise<Id | undefined> {
  if (signal.aborted) return undefined;
  const pendingResponse = client.request(
    "session/request_permission",
    { sessionId, toolCall, options },
    { cancellationSignal: signal },
  );
  const response = await Promise.race([waitForAbort(signal), pendingResponse]);
  const outcome = response?.outcome;
  if (outcome?.outcome !== "selected") return undefined;
  return options.find(({ optionId }) => optionId === outcome.optionId)?.optionId;
}

export async function askForApproval(
  turn: EditorTurn,
  action: ActionView,
  readArtifact: ReadArtifact,
): Promise<Answer | undefined> {
  const { say } = turn;
  const wants = wantsIfRemembered(action);
  const diffs = await loadDiffs(action, readArtifact);
  const call = toToolCall(action, diffs);
  const notes = describeRisks(say, action, wants);
  // The title may be truncated, so show the full arguments unless a command or a diff is already shown.
  const isShown = runsCommand(action) || diffs.length > 0 || action.asked?.diff;
  if (!isShown) notes.unshift(JSON.stringify(call.rawInput, null, 2));
  const noteBlocks = notes.map((text) => codeBlock(escapeInvisibleCharacters(text)));
  const content = [...(call.content ?? []), ...noteBlocks];
  const options: (PermissionOption & { optionId: "once" | "session" | "refused" })[] = [
    { optionId: "once", kind: "allow_once", name: say("once") },
  ];
  if (!wants.onlyOnce) {
    const name = `${say("forSession")}: ${describeRememberedGrant(say, wants)}`;
    options.push({ optionId: "session", kind: "allow_always", name });
  }
  options.push({ optionId: "refused", kind: "reject_once", name: say("no") });
  const verdict = await requestPermission(turn, { ...call, content }, options);
  return verdict && { verdict };
}

/** Lists the extra access that a command asks for, or else the sensitive or outside paths that the call would read. */
function describeRisks(say: Translate, action: ActionView, wants: Wants): string[] {
  const cautions = listCautions(action).map((phrase) => say(...phrase));
  if (cautions.length > 0) return [say("givenReason", action.prepared?.reason ?? ""), ...cautions];
  const sensitive = wants.reveal.map((path) => say("isSensitive", path));
  const outside = wants.mounts.map((path) => say("isOutside", path));
  return [...sensitive, ...outside];
}

export async function askToAcceptPlan(turn: EditorTurn, { revision, text }: Plan): Promise<boolean> {
  const { say } = turn;
  const short = shortRevision(revision);
  const content = [{ type: "content", content: textBlock(text) } as const];
  const call = { toolCallId: `plan-${short}`, title: say("reviewPlan", short), kind: "switch_mode", content } as const;
  const chosen = await requestPermission(turn, call, [
    { optionId: "accept", kind: "allow_once", name: say("plan.accept") },
    { optionId: "later", kind: "reject_once", name: say("notNow") },
  ]);
  return chosen === "accept";
}

export async function askQuestion(
  { client, sessionId, signal, say }: EditorTurn,
  toolCallId: string,
  { text, choices }: Question,
): Promise<Answer | undefined> {
  const answerSchema = { type: "string" as const, title: say("qiAsks"), description: choices.join(" / ") };
  const requestedSchema = { type: "object" as const, properties: { answer: answerSchema }, required: ["answer"] };
  const request: CreateElicitationRequest = { mode: "form", sessionId, toolCallId, message: text, requestedSchema };
  const response = await client.request("elicitation/create", request, { cancellationSignal: signal });
  if (response.action === "cancel") return undefined;
  if (response.action !== "accept") return SKIPPED_QUESTION_ANSWER;
  const typedAnswer = (response.content as { answer?: unknown } | undefined)?.answer;
  return typedAnswer ? { verdict: "replied", text: String(typedAnswer) } : SKIPPED_QUESTION_ANSWER;
}
