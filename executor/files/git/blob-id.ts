import { createHash } from "node:crypto";

const SHA1_CHARS = 40;

/** Returns the id that git gives a file with that content. `sampleId` is any id of the repository, and shows its hash. */
export function blobIdOf(content: Buffer, sampleId = ""): string {
  const hash = createHash(sampleId.length > SHA1_CHARS ? "sha256" : "sha1");
  return hash.update(`blob ${content.length}\0`).update(content).digest("hex");
}
