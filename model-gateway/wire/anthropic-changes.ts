// Claude loses its cache and its thinking if the system text or the tools of a conversation are rewritten. Its newer
// models take such a change as a system message instead, at the place in the conversation where it happened.
import { isDeepStrictEqual } from "node:util";
import type { Message, Opening } from "../../proto/gen/qi/v1/gateway.ts";
import type { ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { maySend } from "./optional-fields.ts";
import type { ModelCall } from "./wire.ts";

const TAKES_SYSTEM_MESSAGES = /claude-(fable|mythos|opus-(4-8|[5-9])|(sonnet|haiku)-(5-[5-9]|[6-9]))/;
export const TOOL_CHANGES_BETA = "inline-tools-2026-09-15";

/** A change from one system text and set of tools to the next. */
export interface OpeningChange {
  from: Opening;
  to: Opening;
}

/** Whether the call needs a system message, and its model takes one. Bedrock and Vertex take no new tool in one. */
export function usesSystemMessages({ model, credential, messages }: ModelCall): boolean {
  const isAtCloud = credential.provider.dialect === "bedrock" || credential.provider.dialect === "vertex";
  if (isAtCloud || !TAKES_SYSTEM_MESSAGES.test(model) || !maySend(credential, "systemMessages")) return false;
  return messages.some(({ earlierOpening, isInstruction }) => earlierOpening || isInstruction);
}

/** Returns the call with only the present system text and tools, and with Qi's instructions as user messages. */
export function withoutSystemMessages(call: ModelCall): ModelCall {
  const messages = call.messages.map((message) =>
    message.earlierOpening || message.isInstruction
      ? { ...message, earlierOpening: undefined, isInstruction: false }
      : message,
  );
  return { ...call, messages };
}

/** Returns the system text and tools that the conversation began with. */
export function findFirstOpening(call: ModelCall): Opening {
  return call.messages.find(({ earlierOpening }) => earlierOpening)?.earlierOpening ?? call;
}

/** Returns the changes in order, each by the message that it came with. */
export function listOpeningChanges({ messages, system, tools }: ModelCall): Map<Message, OpeningChange> {
  const changes: [Message, OpeningChange][] = [];
  let to: Opening = { system, tools };
  for (const message of messages.toReversed()) {
    if (!message.earlierOpening) continue;
    changes.unshift([message, { from: message.earlierOpening, to }]);
    to = message.earlierOpening;
  }
  return new Map(changes);
}

/**
 * Returns the blocks of the system message that makes the change. A new tool is defined in it. Declaring every tool
 * beforehand, with `defer_loading`, would save nothing, and would put each first request under the beta.
 */
export function formatOpeningChange({ from, to }: OpeningChange, formatTool: (tool: ToolSpec) => object): object[] {
  const text = describeTextChange(from.system, to.system);
  const removed = from.tools.filter(({ name }) => !to.tools.some((tool) => tool.name === name));
  const added = to.tools.filter((tool) => !from.tools.some((earlier) => isDeepStrictEqual(earlier, tool)));
  return [
    ...(text ? [{ type: "text", text }] : []),
    ...removed.map(({ name }) => ({ type: "tool_removal", tool: { type: "tool_reference", name } })),
    ...added.map((tool) => ({
      type: "tool_addition",
      tool: { type: "tool_definition", definition: formatTool(tool) },
    })),
  ];
}

/** Returns an empty text if the two have the same paragraphs. */
function describeTextChange(from: string, to: string): string {
  const list = (heading: string, text: string, other: string): string[] => {
    const others = new Set(other.split("\n\n"));
    const own = text.split("\n\n").filter((paragraph) => paragraph.trim() && !others.has(paragraph));
    return own.length > 0 ? [heading, ...own] : [];
  };
  return [
    ...list("These parts of your instructions no longer hold:", from, to),
    ...list("These instructions hold from now on:", to, from),
  ].join("\n\n");
}
