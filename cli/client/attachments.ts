import { createReadStream } from "node:fs";
import { basename } from "node:path";
import type { Attachment } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { readAtMost } from "./read-limited.ts";

const MAX_ATTACHMENTS = 16;
/** This limit is for all of a Run's attachments together. */
export const MAX_ATTACHED_BYTES: number = 64 * 1024 * 1024;
const TOO_LARGE = `Attachments may have ${MAX_ATTACHED_BYTES} bytes in all. Put the material in the workspace, and name it in the prompt.`;

export function checkAttachments({ length }: readonly unknown[]): void {
  if (length > MAX_ATTACHMENTS) throw new Refusal(`A Run takes at most ${MAX_ATTACHMENTS} attachments.`);
}

/** The path "-" means stdin. */
export async function readAttachments(paths: readonly string[]): Promise<Attachment[]> {
  checkAttachments(paths);
  const attachments: Attachment[] = [];
  let bytesLeft = MAX_ATTACHED_BYTES;
  for (const path of paths) {
    const stream = path === "-" ? process.stdin : createReadStream(path);
    const content = await readAtMost(stream, bytesLeft, TOO_LARGE).catch((error: unknown) => {
      throw new Refusal(`--attach ${path}: ${messageOf(error)}`);
    });
    bytesLeft -= content.length;
    attachments.push({ name: path === "-" ? "stdin" : basename(path), content });
  }
  return attachments;
}
