// Stores files as the file tools saw or wrote them, for showing how one has changed since and for finishing a torn
// write. They lie in the store, so that they share their chunks with each other and with the originals.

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

  /** Stores a version that is only good to have. The call's result goes out first, and a failure is let pass. */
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
