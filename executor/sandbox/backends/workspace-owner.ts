// Root has no Linux capabilities in a sandbox, so a workspace's file modes bind it like any other user. That
// matters where Qi runs as root on another user's files, as in many CI containers and bind mounts.

import { constants } from "node:fs";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { platform } from "../../../proto/sys/platform.ts";
import { permissionsForRoot, tryLstat } from "../../files/path-info.ts";

/** Throws if Qi runs as root, and another user's ownership would keep commands from using the workspace. */
export function refuseForeignWorkspace(workspace: string, willWrite: boolean): void {
  if (!platform.hasSeccomp || process.getuid?.() !== 0) return;
  const stats = tryLstat(workspace);
  if (!stats || stats.uid === 0) return;
  const needed = constants.R_OK | constants.X_OK | (willWrite ? constants.W_OK : 0);
  if ((permissionsForRoot(stats) & needed) === needed) return;
  throw refusal("workspaceOfAnotherUser", { workspace, uid: stats.uid, gid: stats.gid });
}
