// The throwaway directories of a worker's tasks. Each has a lock, so one that is free was left by a worker that died.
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

const NAME = /^qi-fleet-\w{6}$/;

export interface TaskDirectory {
  path: string;
  /** With the Sessions that worked in it. */
  discard(): Promise<void>;
}

/** One that is `kept` outlasts its worker, for a person to look at. */
export function createTaskDirectory(qi: Connection, home: string, kept: boolean): TaskDirectory {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "qi-fleet-")));
  return kept ? { path, discard: () => discard(qi, home, path) } : required(claim(qi, home, basename(path)), "a lock");
}

export async function removeAbandonedDirectories(
  qi: Connection,
  home: string,
  trouble: (text: string) => void,
): Promise<void> {
  mkdirSync(statePath(home, "fleet"), { recursive: true });
  for (const name of readdirSync(statePath(home, "fleet")).filter((each) => NAME.test(each)))
    await claim(qi, home, name)
      ?.discard()
      .catch((error) => trouble(`${name} is left: ${describeError(error)}`));
}

function claim(qi: Connection, home: string, name: string): TaskDirectory | undefined {
  const path = join(realpathSync(tmpdir()), name);
  const file = statePath(home, "fleet", name);
  const release = tryLock(file, 0);
  return (
    release && {
      path,
      async discard(): Promise<void> {
        await discard(qi, home, path)
          .then(() => rmSync(file))
          .finally(release);
      },
    }
  );
}

async function discard(qi: Connection, home: string, directory: string): Promise<void> {
  const workspaces = new Set(await listSessions(qi, { own: true }, ({ workspace }) => workspace));
  for (const workspace of workspaces) if (isWithin(directory, workspace)) await discardWorkspace(qi, home, workspace);
  await removeTree(directory);
}
