import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import type { Fingerprint } from "../proto/gen/qi/v1/types.ts";
import { syncDirectory, writeDurably } from "../proto/runtime/disk.ts";
import { sha256 } from "../proto/runtime/hash.ts";
import { seal, unseal } from "../proto/runtime/seal.ts";
import { holdsSecret } from "../proto/runtime/secrets.ts";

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

  put(bytes: Buffer): string {
    return holdsSecret(bytes, this.#secrets) ? this.putDurably(bytes) : this.putMasked(bytes);
  }

  /** For output whose secrets have been masked. It is never sealed, so a tool can read it. */
  putMasked(bytes: Buffer): string {
    const hash = sha256(bytes);
    if (statSync(this.path(hash), { throwIfNoEntry: false })?.size === bytes.length) return hash;
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    writeFileSync(this.path(hash), bytes);
    return hash;
  }

  /** Makes many that were `put` durable, without holding up other Sessions meanwhile. */
  async sync(hashes: readonly string[]): Promise<void> {
    for (const hash of hashes.filter((each) => !existsSync(this.#sealedPath(each)))) {
      const file = await open(this.path(hash));
      await file.sync().finally(() => file.close());
    }
    if (hashes.length > 0) syncDirectory(this.#directory);
  }

  /** Those of the hashes that the other has, durably. */
  async copy(other: Artifacts, hashes: readonly string[]): Promise<void> {
    const copied = [...new Set(hashes)].flatMap((hash) => {
      const bytes = other.get(hash);
      return bytes ? this.put(bytes) : [];
    });
    await this.sync(copied);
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
