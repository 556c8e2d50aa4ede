// Content-defined chunking with a gear hash, as in FastCDC. Two versions of a file share most of their chunks, even
// after an insertion.
import { createHash } from "node:crypto";
import { readSync } from "node:fs";

const MIN_CHUNK_BYTES: number = 8 * 1024;
const MAX_CHUNK_BYTES: number = 128 * 1024;
/** A chunk ends where these bits of the hash are zero, which happens every 16 KiB on average. */
const CUT_MASK: number = 0xfffc0000 | 0;
const READ_BYTES: number = 4 * 1024 * 1024;

const GEAR: Int32Array = Int32Array.from({ length: 256 }, (_, byte) =>
  createHash("sha256").update(`${byte}`).digest().readInt32LE(),
);

/** Reads an open file from its start, and yields its chunks in batches of a few megabytes. */
export function* chunksOfFile(descriptor: number, expectedSize: number): Generator<Buffer[]> {
  let rest: Buffer = Buffer.of();
  for (let position = 0; ; ) {
    const wanted = Math.min(Math.max(expectedSize - position, 1024) + 1, READ_BYTES);
    const buffer = Buffer.allocUnsafe(rest.length + wanted);
    const count = readSync(descriptor, buffer, rest.copy(buffer), wanted, position);
    position += count;
    const chunks = chunksOf(buffer.subarray(0, rest.length + count));
    if (count === 0 || (count < wanted && position >= expectedSize)) return yield chunks;
    rest = chunks.pop() ?? Buffer.of();
    yield chunks;
  }
}

export function chunksOf(bytes: Buffer): Buffer[] {
  const chunks: Buffer[] = [];
  for (let start = 0; start < bytes.length; ) {
    const end = findCut(bytes, start);
    chunks.push(bytes.subarray(start, end));
    start = end;
  }
  return chunks;
}

function findCut(bytes: Buffer, start: number): number {
  const end = Math.min(start + MAX_CHUNK_BYTES, bytes.length);
  let hash = 0;
  for (let index = start + MIN_CHUNK_BYTES; index < end; index += 1) {
    hash = ((hash << 1) + (GEAR[bytes[index] as number] as number)) | 0;
    if ((hash & CUT_MASK) === 0) return index + 1;
  }
  return end;
}
