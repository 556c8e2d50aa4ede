// Converts a prompt's request body into a Run's request. A body can restrict the server's settings but never widen
// them.

import { basename } from "node:path";
import { unescape as unescapeUrl } from "node:querystring";
import * as z from "zod";
import type { Attachment, RunMode } from "../../../../proto/gen/qi/v1/types.ts";
import { TOOLS } from "../../../../proto/gen/tools.ts";
import { checkAttachments } from "../../../client/attachments.ts";
import { checkPrompt, type RunRequest } from "../../../client/drive.ts";
import { MAX_SYSTEM_PROMPT_CHARS } from "../../../settings/choices.ts";
import { parseToolNames } from "../../../settings/extensions/markdown.ts";
import { HttpError } from "../http.ts";
import { listModesWithin, toAgentName } from "./conversions.ts";
import { CLIENT_MESSAGE_ID } from "./message-ids.ts";

const Part = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string(), ignored: z.boolean().optional() }),
  z.object({
    type: z.literal("file"),
    url: z.string(),
    filename: z.string().max(4096).optional(),
    source: z.object({ text: z.object({ value: z.string() }).optional() }).optional(),
  }),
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

export const CommandBody = PromptBody.pick({ messageID: true, agent: true }).extend({
  command: z.string(),
  arguments: z.string().default(""),
  model: z.string().optional(),
  parts: z.array(Part).default([]),
});

/** The settings that the server was started with. */
export interface ServerLimits {
  provider: string;
  mode: RunMode;
  appendedPrompt: string;
}

/** A slash command is a prompt that starts with its name. Its body names the model as "provider/model". */
export function toPromptBody(body: z.infer<typeof CommandBody>): z.infer<typeof PromptBody> {
  const [providerID = "", ...name] = body.model?.split("/") ?? [];
  const model = body.model ? { providerID, modelID: name.join("/") } : undefined;
  const text = `/${body.command} ${body.arguments}`.trim();
  return { ...body, model, parts: [{ type: "text", text }, ...body.parts] };
}

/** `deniedTools` are those that the Session's rules take away. */
export function toRunRequest(
  body: z.infer<typeof PromptBody>,
  limits: ServerLimits,
  deniedTools: readonly string[],
): RunRequest {
  const { parts, messageID: request, agent, system, tools = {}, format } = body;
  const { prompt, attachments } = parseParts(parts);
  checkPrompt(prompt);
  checkAttachments(attachments);
  const modes = listModesWithin(limits.mode);
  const mode = modes.find((each) => toAgentName(each) === agent);
  if (agent && !mode) throw new HttpError(403, `This server's agents are: ${modes.map(toAgentName).join(", ")}.`);
  const disabled = [...deniedTools, ...listDisabledTools(tools)];
  return {
    prompt,
    attachments,
    request,
    outputSchema: format?.type === "json_schema" ? JSON.stringify(format.schema ?? {}) : undefined,
    tools: disabled.length > 0 ? { names: TOOLS.filter((name) => !disabled.includes(name)) } : undefined,
    values: {
      ...toModelValues(body.model, limits),
      mode,
      append_system_prompt: system ? `${limits.appendedPrompt}\n\n${system}`.trim() : undefined,
    },
  };
}

/** A client may choose the model but not the provider, because another provider would use a different API key. */
export function toModelValues(
  model: z.infer<typeof ModelName> | undefined,
  { provider }: ServerLimits,
): RunRequest["values"] {
  if (model && model.providerID.toLowerCase() !== provider)
    throw new HttpError(
      403,
      `This server calls only the provider ${provider}. Leave out the model, or name one of that.`,
    );
  return { model: model?.modelID };
}

function parseParts(parts: readonly z.infer<typeof Part>[]): { prompt: string; attachments: Attachment[] } {
  const texts: string[] = [];
  const attachments: Attachment[] = [];
  for (const part of parts) {
    if (part.type === "text") {
      if (!part.ignored) texts.push(part.text);
    } else if (part.url.startsWith("data:")) {
      attachments.push({
        name: basename(part.filename ?? "attachment").slice(0, 255),
        content: decodeDataUrl(part.url),
      });
    } else if (!isMentioned(part.source?.text?.value, texts)) {
      // The server never reads a file or fetches a URL for a client. It passes the name on, and the model may read it.
      texts.push(unescapeUrl(part.url.replace(/^file:\/\//, "")));
    }
  }
  return { prompt: texts.filter((text) => text.trim()).join("\n\n"), attachments };
}

/** A file that the user picked after an @ is already named in the prompt's text. */
function isMentioned(mention: string | undefined, texts: readonly string[]): boolean {
  return Boolean(mention && texts.some((text) => text.includes(mention)));
}

/** With `"*": false`, all tools are disabled except those that are explicitly enabled. */
function listDisabledTools(switches: Record<string, boolean>): string[] {
  const names = Object.keys(switches);
  if (switches["*"] !== false) return parseToolNames(names.filter((name) => !switches[name]));
  const enabled = parseToolNames(names.filter((name) => switches[name]));
  return TOOLS.filter((name) => !enabled.includes(name));
}

function decodeDataUrl(url: string): Buffer {
  const comma = url.indexOf(",");
  const isBase64 = /;base64$/i.test(url.slice(0, comma));
  const data = url.slice(comma + 1);
  return isBase64 ? Buffer.from(data, "base64") : Buffer.from(unescapeUrl(data));
}
