// Seatbelt is the sandbox on macOS: the host backend's shell, run under a sandbox-exec profile. There are no bind
// mounts, so hidden files are denied instead of covered, and a copy of the workspace is used at its real path.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import type { SandboxShell, SandboxSpec } from "./backend.ts";
import { startInProcessGroup } from "./host.ts";
import { seatbeltProfile } from "./seatbelt/profile.ts";
import { makeUserDirectories } from "./seatbelt/user-directories.ts";
import { listUsersPorts } from "./seatbelt/users-ports.ts";
import { openShellStdio } from "./stdio.ts";
import { variablesWithoutMounts } from "./without-mounts.ts";

/** The Session of each running task, by its process group. That Session's commands may reach the task's servers. */
const sessionsByTaskGroup = new Map<number, string>();

export async function startInSeatbelt(spec: SandboxSpec): Promise<SandboxShell> {
  const taskGroups = [...sessionsByTaskGroup].flatMap(([group, session]) => (session === spec.session ? group : []));
  const usersPorts = spec.network ? undefined : await listUsersPorts(taskGroups);
  const userDirectories = await makeUserDirectories(spec.scratch);
  const shellStdio = openShellStdio(spec);
  const extras = { terminal: shellStdio.device, userDirectories: userDirectories.paths, usersPorts };
  // A profile with many protected paths would be too long for an argument. No command can write in `scratch`.
  const profilePath = join(spec.scratch, "profile.sb");
  writeFileSync(profilePath, seatbeltProfile(spec, extras));
  const shell = startInProcessGroup(spec, ["/usr/bin/sandbox-exec", "-f", profilePath], shellStdio);
  const group = shell.pid;
  if (spec.terminal) sessionsByTaskGroup.set(group, spec.session);
  void shell.gone.then(() => {
    sessionsByTaskGroup.delete(group);
    return Promise.all(userDirectories.paths.map(removeTree));
  });
  return {
    ...shell,
    environment: { ...shell.environment, ...userDirectories.environment, ...variablesWithoutMounts(spec, shell.gone) },
    explainFailedStart: (cause) => refusal("seatbeltFailed", { cause }),
  };
}
