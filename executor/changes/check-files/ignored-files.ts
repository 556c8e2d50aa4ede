// Stamps the files that no snapshot covers, such as build output and `.env`. A check may have failed for
// one of those, so its failure is remembered together with their stamp.
import type { CheckRunFiles } from "../../../proto/gen/qi/v1/checks.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { MAX_STAMPED_FILES } from "../../base/limits.ts";
import { dependencyDirectoryOf } from "../../files/generated-directories.ts";
import { gitFileOf } from "../git-files.ts";
import type { Workspace } from "../workspace.ts";
import { isLeftByTests } from "./listing.ts";
import { ChangedFiles } from "./views.ts";

/** Stamps the files as that run of a check has them. Returns undefined if there are too many. */
export async function stampIgnoredFiles(workspace: Workspace, files: CheckRunFiles): Promise<string | undefined> {
  const { tree } = workspace;
  const changed = await ChangedFiles.load(workspace);
  const restored = files === "baseline" ? await changed.listUsersBuilds(files) : undefined;
  const states: string[] = [];
  // Installed dependencies are many, and a known result depends on them in another way.
  const enters = (directory: string): boolean =>
    !gitFileOf(directory) && !isLeftByTests(`${directory}/`) && !dependencyDirectoryOf(`${directory}/`);
  for (const [path, stats] of tree.walk(".", enters)) {
    if (stats.isDirectory() || changed.listing.files.has(path) || gitFileOf(path) || isLeftByTests(path)) continue;
    if (states.length >= MAX_STAMPED_FILES) return undefined;
    const { size, mtime } = restored?.get(path) ?? { size: stats.size, mtime: stats.mtimeNs / 1000n };
    states.push(`${path}\0${size} ${mtime}\0`);
  }
  return sha256(states.sort().join(""));
}
