// Stores what a long log folds to, so that opening the Session need not start from the first event. The cache counts
// only for the build that wrote it, and only if the log still has the event that it ends on.
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { crc32 } from "node:zlib";
import { BUILD } from "../../proto/sys/build.ts";
import type { EventLog } from "./log.ts";

export function readFold<Fold extends { seq: number }>(path: string, log: EventLog): Fold | undefined {
  try {
    const bytes = readFileSync(path);
    if (bytes.readUInt32BE() !== crc32(bytes.subarray(4))) return undefined;
    const { build, hash, fold } = deserialize(bytes.subarray(4));
    return build === BUILD && log.hashAt(fold.seq)?.equals(hash) ? fold : undefined;
  } catch {
    return undefined;
  }
}

export function writeFold(path: string, log: EventLog, fold: { seq: number }): void {
  const bytes = Buffer.concat([Buffer.alloc(4), serialize({ build: BUILD, hash: log.hashAt(fold.seq), fold })]);
  bytes.writeUInt32BE(crc32(bytes.subarray(4)));
  try {
    writeFileSync(`${path}.new`, bytes);
    renameSync(`${path}.new`, path);
  } catch {
    // The cache is optional. Without it, the Session is folded from its log when it is next opened.
  }
}
