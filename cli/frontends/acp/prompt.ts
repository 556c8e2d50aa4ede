import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { Attachment } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { checkAttachments } from "../../client/attachments.ts";
import { checkPrompt } from "../../client/drive.ts";

/** A link is only named: the model reads it as it would any file, within its grants. */
export function parsePromptBlocks(blocks: readonly ContentBlock[]): { prompt: string; attachments: Attachment[] } {
  const attachments: Attachment[] = [];
  const words = blocks.map((block): string => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return pathOf(block.uri);
    if (block.type === "audio") throw new Refusal("Qi takes no audio.");
    if (block.type === "image") {
      attachments.push({ name: "image", content: Buffer.from(block.data, "base64") });
      return "";
    }
    const { resource } = block;
    const content = "text" in resource ? Buffer.from(resource.text) : Buffer.from(resource.blob, "base64");
    attachments.push({ name: basename(pathOf(resource.uri)), content });
    return pathOf(resource.uri);
  });
  const prompt = words
    .reduce((all, more) => (/\s$|^$/.test(all.slice(-1)) || /^\s/.test(more) ? all + more : `${all} ${more}`), "")
    .trim();
  checkPrompt(prompt);
  checkAttachments(attachments);
  return { prompt, attachments };
}

/** With its fragment, which may name lines. */
function pathOf(uri: string): string {
  const url = URL.parse(uri);
  return url?.protocol === "file:" && !url.host ? fileURLToPath(url) + url.hash : uri;
}
