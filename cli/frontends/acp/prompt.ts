import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { Attachment } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { checkAttachments } from "../../client/attachments.ts";
import { checkPrompt } from "../../client/drive.ts";

/**
 * Converts an editor's content blocks into a prompt and attachments. A linked file is not attached: its path goes in
 * the prompt, and the model reads it under the Run's usual permissions.
 */
export function parsePromptBlocks(blocks: readonly ContentBlock[]): { prompt: string; attachments: Attachment[] } {
  const attachments: Attachment[] = [];
  const pieces = blocks.map((block): string => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return toLocalPath(block.uri);
    if (block.type === "audio") throw new Refusal("Qi takes no audio.");
    if (block.type === "image") {
      attachments.push({ name: "image", content: Buffer.from(block.data, "base64") });
      return "";
    }
    const { resource } = block;
    const content = "text" in resource ? Buffer.from(resource.text) : Buffer.from(resource.blob, "base64");
    attachments.push({ name: basename(toLocalPath(resource.uri)), content });
    return toLocalPath(resource.uri);
  });
  const prompt = pieces.reduce(appendWithSpace, "").trim();
  checkPrompt(prompt);
  checkAttachments(attachments);
  return { prompt, attachments };
}

/** Adds a space between the two texts, unless there is white space already. */
function appendWithSpace(text: string, more: string): string {
  const isSeparated = text === "" || /\s/.test(text.slice(-1)) || /^\s/.test(more);
  return isSeparated ? text + more : `${text} ${more}`;
}

/** Turns a local file's URL into its path, and keeps the fragment, which may name lines. Other URIs stay as they are. */
function toLocalPath(uri: string): string {
  const url = URL.parse(uri);
  return url?.protocol === "file:" && !url.host ? fileURLToPath(url) + url.hash : uri;
}
