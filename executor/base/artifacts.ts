import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { holdsSecret } from "../../proto/domain/secrets.ts";
import type { Fingerprint } from "../../proto/gen/qi/v1/types.ts";
import { writeDurably } from "../../proto/sys/disk.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { seal, unseal } from "../../proto/sys/seal.ts";

export const ARTIFACT_SCHEME = "artifact://";

/**
 * Stores a Session's large outputs and attachments, each under its SHA-256. An attached file must stay byte-exact, so a
 * file that contains a known secret is encrypted ("sealed") instead of masked, and no tool can read it.
 */
export class Artifacts {
  readonly #directory: string;
  readonly #secrets: readonly Fingerprint[];

  constructor(sessionDirectory: string, secrets: readonly Fingerprint[] = []) {
    this.#directory = join(sessionDirectory, "artifacts");
    this.#secrets = secrets;
  }

  path(hash: string): string {
    return join(this.#directory, hash);
  }

  /** Stores bytes that recovery may need, and returns their hash once they are on disk. */
  putDurably(bytes: Buffer): string {
    const hash = sha256(bytes);
    if (holdsSecret(bytes, this.#secrets)) writeDurably(this.#sealedPath(hash), seal(this.#directory, bytes));
    else writeDurably(this.path(hash), bytes);
    return hash;
  }

  /**
   * Stores output whose secrets have been masked, and returns its hash. It is never encrypted, so a tool can read it.
   */
  putMasked(bytes: Buffer): string {
    const hash = sha256(bytes);
    if (statSync(this.path(hash), { throwIfNoEntry: false })?.size === bytes.length) return hash;
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    writeFileSync(this.path(hash), bytes);
    return hash;
  }

  /** Copies the given artifacts from another Session, and skips any that it does not have. */
  copyFrom(other: Artifacts, hashes: readonly string[]): void {
    for (const hash of new Set(hashes)) {
      const bytes = other.get(hash);
      if (bytes) this.putDurably(bytes);
    }
  }

  /** Returns undefined if the artifact was never stored, or if a crash left it incomplete. */
  get(hash: string): Buffer | undefined {
    if (!hash) return undefined;
    const bytes = this.#read(hash);
    return bytes && sha256(bytes) === hash ? bytes : undefined;
  }

  #read(hash: string): Buffer | undefined {
    const sealedPath = this.#sealedPath(hash);
    if (existsSync(sealedPath)) return unseal(this.#directory, readFileSync(sealedPath));
    return existsSync(this.path(hash)) ? readFileSync(this.path(hash)) : undefined;
  }

  #sealedPath(hash: string): string {
    return `${this.path(hash)}.sealed`;
  }
}
