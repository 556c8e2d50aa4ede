import { projectDirectory, projectName } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import type { Connection } from "./client.ts";
import { ignoreAbsent, listSessions } from "./sessions.ts";

/** Deletes a temporary workspace, with its Sessions and its project directory in the home. */
export async function discardWorkspace(qi: Connection, home: string, workspace: string): Promise<void> {
  // `own` leaves out child Sessions and the Sessions of watchers.
  for (const session of await listSessions(qi, { workspace, own: true }, ({ id }) => id)) {
    await qi.retrying(() => qi.kernel.recover({ session }));
    await qi.retrying(() => qi.kernel.moveSession({ session, to: "trash", force: true })).catch(ignoreAbsent);
  }
  await Promise.all([workspace, projectDirectory(home, projectName(workspace))].map(removeTree));
}
