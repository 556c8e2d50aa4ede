import { createHmac } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { writeDurably } from "../proto/sys/disk.ts";
import { sha256 } from "../proto/sys/hash.ts";
import { seal, sealingKey, unseal } from "../proto/sys/seal.ts";

/** As long as a lease. Only a crash at the very end of a Run leaves one to expire. */
const HELD_LIFETIME_MS = 7 * 24 * 3_600_000;

/** A detached Run's or a watcher's key, by its handle, or a login's, by its provider. */
type Shelf = "held" | "login";

/** Keys at rest. One that cannot be opened counts as absent, and stays until it is replaced. */
export class Vault {
  readonly #directory: string;

  constructor(home: string) {
    this.#directory = join(home, "credentials");
    for (const path of this.#paths("held")) if (Date.now() - statSync(path).mtimeMs > HELD_LIFETIME_MS) rmSync(path);
  }

  /** The same for as long as the home lasts, so that a key always has the same mask. */
  get salt(): string {
    return createHmac("sha256", sealingKey(this.#directory)).update("salt").digest("hex").slice(0, 32);
  }

  /** A held key's lifetime counts from `sinceMs`, or from now. */
  put(shelf: Shelf, name: string, secret: Uint8Array, sinceMs = 0): void {
    writeDurably(this.#path(shelf, name), seal(this.#directory, secret));
    if (sinceMs) utimesSync(this.#path(shelf, name), new Date(), new Date(sinceMs));
  }

  get(shelf: Shelf, name: string): Buffer | undefined {
    const path = this.#path(shelf, name);
    return existsSync(path) ? unseal(this.#directory, readFileSync(path)) : undefined;
  }

  all(shelf: Shelf): Buffer[] {
    return this.#paths(shelf).flatMap((path) => unseal(this.#directory, readFileSync(path)) ?? []);
  }

  delete(shelf: Shelf, name: string): void {
    rmSync(this.#path(shelf, name), { force: true });
  }

  #path(shelf: Shelf, name: string): string {
    return join(this.#directory, `${shelf}-${sha256(name)}.v1`);
  }

  #paths(shelf: Shelf): string[] {
    const names = existsSync(this.#directory) ? readdirSync(this.#directory) : [];
    return names
      .filter((name) => name.startsWith(`${shelf}-`) && name.endsWith(".v1"))
      .map((name) => join(this.#directory, name));
  }
}
