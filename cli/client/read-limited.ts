import type { Readable } from "node:stream";
import { Refusal } from "../../proto/sys/errors.ts";

export async function readAtMost(stream: Readable, maxBytes: number, tooLongMessage: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > maxBytes) throw new Refusal(tooLongMessage);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
