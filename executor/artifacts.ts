import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { syncDirectory, writeDurably } from "../proto/runtime/disk.ts";
import { sha256 } from "../proto/runtime/hash.ts";

export const ARTIFACT_SCHEME = "artifact://";

/** A Session's large bodies, each named by its SHA-256. */
export class Artifacts {
  readonly #directory: string;

  constructor(sessionDirectory: string) {
    this.#directory = join(sessionDirectory, "artifacts");
  }

  path(hash: string): string {
    return join(this.#directory, hash);
  }

  /** For bytes that recovery may need: they are on disk when this returns. */
  putDurably(bytes: Buffer): string {
    const hash = sha256(bytes);
    writeDurably(this.path(hash), bytes);
    return hash;
  }

  put(bytes: Buffer): string {
    const hash = sha256(bytes);
    if (statSync(this.path(hash), { throwIfNoEntry: false })?.size === bytes.length) return hash;
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    writeFileSync(this.path(hash), bytes);
    return hash;
  }

  /** For bytes that are only good to have: the result goes out first, and a failure is let pass. */
  putLater(bytes: Buffer): void {
    setTimeout(() => {
      try {
        this.put(bytes);
      } catch {}
    });
  }

  /** Makes many that were `put` durable, without holding up other Sessions meanwhile. */
  async sync(hashes: readonly string[]): Promise<void> {
    for (const hash of hashes) {
      const file = await open(this.path(hash));
      await file.sync().finally(() => file.close());
    }
    if (hashes.length > 0) syncDirectory(this.#directory);
  }

  /** Nothing, if it was never stored or a crash tore it. */
  get(hash: string): Buffer | undefined {
    const bytes = hash && existsSync(this.path(hash)) ? readFileSync(this.path(hash)) : undefined;
    return bytes && sha256(bytes) === hash ? bytes : undefined;
  }
}
