// Manages the temporary directories of a fleet worker's tasks. A worker holds a lock for each, so a lock file that
// nobody holds marks a directory that a dead worker abandoned.
import { mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { required } from "../../../proto/sys/errors.ts";
import { isWithin, statePath } from "../../../proto/sys/paths.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import { tryLock } from "../../../proto/sys/sqlite.ts";
import type { Connection } from "../../client/client.ts";
import { discardWorkspace } from "../../client/discard.ts";
import { describeError } from "../../client/errors.ts";
import { listSessions } from "../../client/sessions.ts";

const DIRECTORY_NAME = /^qi-fleet-\w{6}$/;

export interface TaskDirectory {
  path: string;
  /** Removes the directory, and the Sessions that worked in it. */
  discard(): Promise<void>;
}

/**
 * With `survivesCrash` the directory gets no lock file, so it is never cleaned up as abandoned and a person can inspect
 * it after the worker dies.
 */
export function createTaskDirectory(qi: Connection, home: string, survivesCrash: boolean): TaskDirectory {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "qi-fleet-")));
  if (survivesCrash) return { path, discard: () => discardDirectory(qi, home, path) };
  return required(lockDirectory(qi, home, basename(path)), "a lock");
}

export async function removeAbandonedDirectories(
  qi: Connection,
  home: string,
  warn: (text: string) => void,
): Promise<void> {
  const locks = statePath(home, "fleet");
  mkdirSync(locks, { recursive: true });
  for (const name of readdirSync(locks).filter((each) => DIRECTORY_NAME.test(each))) {
    const abandoned = lockDirectory(qi, home, name);
    await abandoned?.discard().catch((error) => warn(`${name} is left: ${describeError(error)}`));
  }
}

/** Returns undefined if a live worker holds the lock. */
function lockDirectory(qi: Connection, home: string, name: string): TaskDirectory | undefined {
  const path = join(realpathSync(tmpdir()), name);
  const lockFile = statePath(home, "fleet", name);
  const release = tryLock(lockFile, 0);
  if (!release) return undefined;
  return {
    path,
    async discard(): Promise<void> {
      try {
        await discardDirectory(qi, home, path);
        rmSync(lockFile);
      } finally {
        release();
      }
    },
  };
}

async function discardDirectory(qi: Connection, home: string, directory: string): Promise<void> {
  const workspaces = new Set(await listSessions(qi, { own: true }, ({ workspace }) => workspace));
  for (const workspace of workspaces) if (isWithin(directory, workspace)) await discardWorkspace(qi, home, workspace);
  await removeTree(directory);
}
