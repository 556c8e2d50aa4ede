import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { holdsSecret } from "../../proto/domain/secrets.ts";
import type { Fingerprint } from "../../proto/gen/qi/v1/types.ts";
import { writeDurably } from "../../proto/sys/disk.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { seal, unseal } from "../../proto/sys/seal.ts";

export const ARTIFACT_SCHEME = "artifact://";

/**
 * A Session's large bodies, each named by its SHA-256. An attached file's bytes must stay exact,
 * so one that holds a known secret is sealed and not masked, and no tool can read it.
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

  /** For bytes that recovery may need: they are on disk when this returns. */
  putDurably(bytes: Buffer): string {
    const hash = sha256(bytes);
    if (holdsSecret(bytes, this.#secrets)) writeDurably(this.#sealedPath(hash), seal(this.#directory, bytes));
    else writeDurably(this.path(hash), bytes);
    return hash;
  }

  /** For output whose secrets have been masked. It is never sealed, so a tool can read it. */
  putMasked(bytes: Buffer): string {
    const hash = sha256(bytes);
    if (statSync(this.path(hash), { throwIfNoEntry: false })?.size === bytes.length) return hash;
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    writeFileSync(this.path(hash), bytes);
    return hash;
  }

  /** Takes those of the hashes that the other has. */
  copy(other: Artifacts, hashes: readonly string[]): void {
    for (const hash of new Set(hashes)) {
      const bytes = other.get(hash);
      if (bytes) this.putDurably(bytes);
    }
  }

  /** Nothing, if it was never stored or a crash tore it. */
  get(hash: string): Buffer | undefined {
    const path = hash && [this.#sealedPath(hash), this.path(hash)].find((each) => existsSync(each));
    if (!path) return undefined;
    const bytes = path === this.path(hash) ? readFileSync(path) : unseal(this.#directory, readFileSync(path));
    return bytes && sha256(bytes) === hash ? bytes : undefined;
  }

  #sealedPath(hash: string): string {
    return `${this.path(hash)}.sealed`;
  }
}
