import { createHmac } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { writeDurably } from "../proto/sys/disk.ts";
import { sha256 } from "../proto/sys/hash.ts";
import { seal, sealingKey, unseal } from "../proto/sys/seal.ts";

/** A held key lasts as long as the broker's leases. Only a crash at the very end of a Run leaves one to expire. */
const HELD_LIFETIME_MS = 7 * 24 * 3_600_000;

/**
 * `held` is the API key of a watcher, or of a Run that goes on without a client, named by its handle. `login` is a key
 * that the user has stored, and `registration` is the OAuth client that a sign-in keeps after a logout. Those two are
 * named by their provider.
 */
type KeyKind = "held" | "login" | "registration";

/** Keeps keys on disk, sealed. A key that cannot be opened counts as absent, and stays until it is replaced. */
export class Vault {
  readonly #directory: string;

  constructor(home: string) {
    this.#directory = join(home, "credentials");
    for (const path of this.#paths("held")) {
      const ageMs = Date.now() - statSync(path).mtimeMs;
      if (ageMs > HELD_LIFETIME_MS) rmSync(path);
    }
  }

  /** The salt is the same for as long as the home lasts, so that a key always has the same mask. */
  get salt(): string {
    return createHmac("sha256", sealingKey(this.#directory)).update("salt").digest("hex").slice(0, 32);
  }

  /** A held key's lifetime counts from `sinceMs`, or from now. */
  put(kind: KeyKind, name: string, secret: Uint8Array, sinceMs = 0): void {
    writeDurably(this.#path(kind, name), seal(this.#directory, secret));
    if (sinceMs) utimesSync(this.#path(kind, name), new Date(), new Date(sinceMs));
  }

  get(kind: KeyKind, name: string): Buffer | undefined {
    const path = this.#path(kind, name);
    return existsSync(path) ? unseal(this.#directory, readFileSync(path)) : undefined;
  }

  all(kind: KeyKind): Buffer[] {
    return this.#paths(kind).flatMap((path) => unseal(this.#directory, readFileSync(path)) ?? []);
  }

  delete(kind: KeyKind, name: string): void {
    rmSync(this.#path(kind, name), { force: true });
  }

  #path(kind: KeyKind, name: string): string {
    return join(this.#directory, `${kind}-${sha256(name)}.v1`);
  }

  #paths(kind: KeyKind): string[] {
    const names = existsSync(this.#directory) ? readdirSync(this.#directory) : [];
    return names
      .filter((name) => name.startsWith(`${kind}-`) && name.endsWith(".v1"))
      .map((name) => join(this.#directory, name));
  }
}
