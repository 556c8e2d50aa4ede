import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { writeDurably } from "../proto/runtime/disk.ts";
import { sha256 } from "../proto/runtime/hash.ts";

/** As long as a lease. Only a crash at the very end of a Run leaves one to expire. */
const LIFETIME_MS = 7 * 24 * 3_600_000;
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/**
 * Keys of detached Runs, under AES-256-GCM. The sealing key lies beside them, so this keeps them out
 * of searches and logs, and not from someone who can read the whole directory.
 */
export class Vault {
  readonly #directory: string;

  constructor(home: string) {
    this.#directory = join(home, "credentials");
    for (const name of existsSync(this.#directory) ? readdirSync(this.#directory) : []) {
      const path = join(this.#directory, name);
      if (name.startsWith("held-") && Date.now() - statSync(path).mtimeMs > LIFETIME_MS) rmSync(path);
    }
  }

  put(handle: string, secret: Uint8Array): void {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#key(), nonce);
    writeDurably(
      this.#path(handle),
      Buffer.concat([nonce, cipher.update(secret), cipher.final(), cipher.getAuthTag()]),
    );
  }

  get(handle: string): Buffer | undefined {
    if (!existsSync(this.#path(handle))) return undefined;
    const sealed = readFileSync(this.#path(handle));
    const decipher = createDecipheriv("aes-256-gcm", this.#key(), sealed.subarray(0, NONCE_BYTES));
    decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  }

  delete(handle: string): void {
    rmSync(this.#path(handle), { force: true });
  }

  #path(handle: string): string {
    return join(this.#directory, `held-${sha256(handle)}.v1`);
  }

  #key(): Buffer {
    const path = join(this.#directory, "sealing-key.v1");
    if (!existsSync(path)) writeDurably(path, randomBytes(32));
    return readFileSync(path);
  }
}
