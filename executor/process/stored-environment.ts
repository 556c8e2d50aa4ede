// Stores the environment variables of a detached Run (`qi run --detach`) or a watcher, encrypted, since no client is
// connected to supply them.
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { KeptEnvironment } from "../../proto/gen/qi/v1/executor.ts";
import type { Empty } from "../../proto/gen/qi/v1/types.ts";
import { writeDurably } from "../../proto/sys/disk.ts";
import { required } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { sessionDirectory, statePath } from "../../proto/sys/paths.ts";
import { seal, unseal } from "../../proto/sys/seal.ts";

/** An empty environment deletes the stored one. */
export function storeEnvironment(home: string, request: KeptEnvironment): Empty {
  const path = pathOf(home, request);
  if (Object.keys(request.environment).length === 0) {
    for (const each of [path, lastNoticePathOf(home, request)]) rmSync(each, { force: true });
    return {};
  }
  const sealed = seal(statePath(home), KeptEnvironment.encode(request).finish());
  writeDurably(path, KeptEnvironment.encode(KeptEnvironment.create({ sealed })).finish());
  return {};
}

/** Also reads the unencrypted files that Qi 0.1.0 wrote. */
export function loadEnvironment(home: string, request: KeptEnvironment): KeptEnvironment {
  const path = pathOf(home, request);
  const stored = KeptEnvironment.decode(existsSync(path) ? readFileSync(path) : Buffer.of());
  if (stored.sealed.length === 0) return stored;
  return KeptEnvironment.decode(unseal(statePath(home), Buffer.from(stored.sealed)) ?? Buffer.of());
}

/** Returns the file that has the key of the last notice that was sent in the stored environment. */
export function lastNoticePathOf(home: string, request: KeptEnvironment): string {
  return `${pathOf(home, request)}.last-notice`;
}

function pathOf(home: string, { session, owner }: KeptEnvironment): string {
  if (owner) return statePath(home, "environments", `${sha256(owner)}.v1`);
  return join(sessionDirectory(home, required(session, "session")), "environment.v1");
}
