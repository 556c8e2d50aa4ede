import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Fingerprint, Fingerprints } from "../../proto/gen/qi/v1/types.ts";
import { writeDurably } from "../../proto/sys/disk.ts";

/**
 * The fingerprints of the keys that a Session has met. They are on disk because recovery and undo
 * have no client to ask, and outside the log because a log is exported.
 */
export class SecretList {
  known: Fingerprint[];
  readonly #path: string;

  constructor(sessionDirectory: string) {
    this.#path = join(sessionDirectory, "fingerprints.v1");
    this.known = existsSync(this.#path) ? Fingerprints.decode(readFileSync(this.#path)).secrets : [];
  }

  add(secrets: readonly Fingerprint[]): void {
    const fresh = secrets.filter(({ hash }) => !this.known.some((each) => each.hash === hash));
    if (fresh.length === 0) return;
    writeDurably(this.#path, Fingerprints.encode({ secrets: [...this.known, ...fresh] }).finish());
    this.known = [...this.known, ...fresh];
  }
}
