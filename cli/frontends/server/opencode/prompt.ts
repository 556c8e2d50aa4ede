// A prompt's body as a request. It can narrow what the server has, and nothing in it widens that.

import { unescape as unescapeUrl } from "node:querystring";
import * as z from "zod";
import type { Attachment, RunMode } from "../../../../proto/gen/qi/v1/types.ts";
import { TOOLS } from "../../../../proto/gen/tools.ts";
import { checkAttachments } from "../../../client/attachments.ts";
import { checkPrompt, type RunRequest } from "../../../client/drive.ts";
import { MAX_SYSTEM_PROMPT_CHARS } from "../../../settings/choices.ts";
import { parseToolNames } from "../../../settings/extensions/markdown.ts";
import { HttpError } from "../http.ts";
import { modesWithin, toAgentName } from "./conversions.ts";
import { CLIENT_MESSAGE_ID } from "./messages.ts";

const Part = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string(), ignored: z.boolean().optional() }),
  z.object({ type: z.literal("file"), url: z.string(), filename: z.string().max(255).optional() }),
]);
export const ModelName = z.object({ providerID: z.string(), modelID: z.string().min(1).max(500) });
export const PromptBody = z.object({
  parts: z.array(Part),
  messageID: z.string().regex(CLIENT_MESSAGE_ID, "must start with msg").optional(),
  model: ModelName.optional(),
  agent: z.string().toLowerCase().optional(),
  system: z.string().max(MAX_SYSTEM_PROMPT_CHARS).optional(),
  tools: z.record(z.string(), z.boolean()).optional(),
  format: z.object({ type: z.enum(["text", "json_schema"]), schema: z.looseObject({}).optional() }).optional(),
  noReply: z.literal(false, "is not served: every prompt starts a Run").optional(),
});

/** What the server was started with. */
export interface ServerLimits {
  provider: string;
  mode: RunMode;
  appended: string;
}

export function toRunRequest(body: z.infer<typeof PromptBody>, limits: ServerLimits): RunRequest {
  const { parts, messageID: request, agent, system, tools = {}, format } = body;
  const texts: string[] = [];
  const attachments: Attachment[] = [];
  for (const part of parts) {
    if (part.type === "text") texts.push(part.ignored ? "" : part.text);
    // The server opens no file and no address for a client. The model may, within its grants.
    else if (!part.url.startsWith("data:")) texts.push(unescapeUrl(part.url.replace(/^file:\/\//, "")));
    else attachments.push({ name: part.filename ?? "attachment", content: bytesOf(part.url) });
  }
  const prompt = texts.filter((text) => text.trim()).join("\n\n");
  checkPrompt(prompt);
  checkAttachments(attachments);
  const modes = modesWithin(limits.mode);
  const mode = modes.find((each) => toAgentName(each) === agent);
  if (agent && !mode) throw new HttpError(403, `This server's agents are: ${modes.map(toAgentName).join(", ")}.`);
  const off =
    tools["*"] === false
      ? TOOLS.filter((name) => !parseToolNames(named(tools, true)).includes(name))
      : parseToolNames(named(tools, false));
  return {
    prompt,
    attachments,
    request,
    outputSchema: format?.type === "json_schema" ? JSON.stringify(format.schema ?? {}) : undefined,
    tools: off.length > 0 ? { names: TOOLS.filter((name) => !off.includes(name)) } : undefined,
    values: {
      ...toModelValues(body.model, limits),
      mode,
      append_system_prompt: system ? `${limits.appended}\n\n${system}`.trim() : undefined,
    },
  };
}

/** Another provider would spend another key. */
export function toModelValues(
  given: z.infer<typeof ModelName> | undefined,
  { provider }: ServerLimits,
): RunRequest["values"] {
  if (given && given.providerID.toLowerCase() !== provider)
    throw new HttpError(
      403,
      `This server calls only the provider ${provider}. Leave out the model, or name one of that.`,
    );
  return { model: given?.modelID };
}

function named(tools: Record<string, boolean>, on: boolean): string[] {
  return Object.keys(tools).filter((name) => tools[name] === on);
}

function bytesOf(url: string): Buffer {
  const comma = url.indexOf(",");
  const data = url.slice(comma + 1);
  return /;base64$/i.test(url.slice(0, comma)) ? Buffer.from(data, "base64") : Buffer.from(unescapeUrl(data));
}
