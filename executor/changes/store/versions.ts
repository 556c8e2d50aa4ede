// Stores the versions of files that file tools read or wrote. They are used to show how a file has changed since, and
// to finish a torn write. They are kept in the undo store, so that they are deduplicated against its backups.

import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { logIfBug } from "../../base/bugs.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import type { Store } from "./store.ts";

export class Versions {
  readonly #open: () => Store;
  readonly #scope: Scope;

  /** The store is opened at the first use. */
  constructor(open: () => Store, scope: Scope) {
    this.#open = open;
    this.#scope = scope;
  }

  /** Returns the versions' hashes, once they are on disk. */
  putDurably(...versions: Buffer[]): string[] {
    const store = this.#open();
    const recording = store.register(recordingIdentityOf(this.#scope));
    const hashes = versions.map((bytes) => store.put(recording, bytes));
    store.sync();
    return hashes;
  }

  /** Stores a version in the background, on a best-effort basis, so that the tool call's result is not delayed. */
  putLater(bytes: Buffer): void {
    setTimeout(() => {
      try {
        const store = this.#open();
        store.put(store.register(recordingIdentityOf(this.#scope)), bytes);
        store.commit();
      } catch (error) {
        logIfBug(error);
      }
    });
  }

  get(hash: string): Buffer | undefined {
    return this.#open().get(hash);
  }
}
