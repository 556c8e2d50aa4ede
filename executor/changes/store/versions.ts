// Stores the versions of files that file tools read or wrote. They are used to show how a file has changed since, and
// to finish a torn write. They are kept in the undo store, so that they are deduplicated against its backups.

import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { logIfBug } from "../../base/bugs.ts";
import type { Job } from "../../base/jobs/job.ts";
import { runJob } from "../../base/jobs/run.ts";
import { MAX_INLINE_JOB_BYTES } from "../../base/limits.ts";
import { type Rewrite, sizeOfRewrite } from "../../files/edit/rewrite.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import { type RecordingIdentity, Store } from "./store.ts";

/** `beforeHash` is empty for a new file. */
export interface StoredRewrite extends Rewrite {
  beforeHash: string;
  afterHash: string;
}

export const STORE_VERSIONS: Job<Rewrite & { home: string; identity: RecordingIdentity }, StoredRewrite> = {
  name: "Storing the file's versions",
  run({ home, identity, ...rewrite }): StoredRewrite {
    const store = new Store(home);
    try {
      const stored = storeRewrite(store, identity, rewrite);
      store.sync();
      return stored;
    } finally {
      store.database.close();
    }
  },
};

function storeRewrite(store: Store, identity: RecordingIdentity, { before, after }: Rewrite): StoredRewrite {
  const recording = store.register(identity);
  const afterHash = store.put(recording, after);
  const beforeHash = before ? store.put(recording, before) : "";
  store.commit();
  return { before, after, beforeHash, afterHash };
}

export class Versions {
  readonly #home: string;
  readonly #open: () => Store;
  readonly #scope: Scope;

  /** The store is opened at the first use. */
  constructor(home: string, open: () => Store, scope: Scope) {
    this.#home = home;
    this.#open = open;
    this.#scope = scope;
  }

  /**
   * Resolves once the versions are on disk. Large buffers are moved to a job's thread, which empties the caller's, so
   * use those that this returns.
   */
  async putDurably(rewrite: Rewrite): Promise<StoredRewrite> {
    const bytes = sizeOfRewrite(rewrite);
    if (bytes > MAX_INLINE_JOB_BYTES) {
      return runJob(
        STORE_VERSIONS,
        { ...rewrite, home: this.#home, identity: recordingIdentityOf(this.#scope) },
        bytes,
      );
    }
    const stored = await this.#putSmall(rewrite);
    this.#open().sync();
    return stored;
  }

  /** Stores a version in the background, on a best-effort basis, so that the tool call's result is not delayed. */
  putLater(bytes: Buffer): void {
    setTimeout(() => this.#putSmall({ after: bytes }).catch(logIfBug));
  }

  get(hash: string): Buffer | undefined {
    return this.#open().get(hash);
  }

  async #putSmall(rewrite: Rewrite): Promise<StoredRewrite> {
    const store = this.#open();
    return store.awaitExclusively(() => storeRewrite(store, recordingIdentityOf(this.#scope), rewrite));
  }
}
