// Tells which of a file's texts came from the user and not from a Run. Secrets are masked by this: a command that copies
// one into a tracked file must not make it count as source code in a later Session.
import { isWithin } from "../../../proto/sys/paths.ts";
import { MAX_MIXED_FILE_BYTES } from "../../base/limits.ts";
import { rebasePath } from "../../files/path-info.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { isToolSettings } from "../../secrets/settings-files.ts";
import type { FoundText } from "../../secrets/tracked-files.ts";
import type { Change } from "../change.ts";
import { readContent } from "../store/contents.ts";
import { Standings } from "../store/standings.ts";
import { Workspace } from "../workspace.ts";
import { loadUnaccepted, type Unaccepted } from "./unaccepted.ts";

/** Leaves out each text that an unaccepted change has, or may have, put into its file. */
export async function filterUsersTexts(own: Workspace, found: readonly FoundText[]): Promise<FoundText[]> {
  const { home, store, scope } = own;
  const inOrigin = ({ path }: FoundText): string => rebasePath(path, scope.workspace, scope.origin);
  let left = await filterIn(own, found, ({ path }) => path);
  // A Session may have been started above or below this workspace.
  for (const directory of new Standings(store).listWorkspaces()) {
    if (directory === scope.origin || !left.some((each) => isWithin(directory, inOrigin(each)))) continue;
    const other = new Workspace(home, store, {
      ...scope,
      origin: directory,
      workspace: directory,
      parentWorktree: "",
      manifests: [],
    });
    left = await filterIn(other, left, inOrigin);
  }
  return left;
}

async function filterIn(
  workspace: Workspace,
  found: readonly FoundText[],
  locate: (each: FoundText) => string,
): Promise<FoundText[]> {
  const unaccepted = await loadUnaccepted(workspace);
  const kept: FoundText[] = [];
  for (const each of found) {
    if (await isUsersText(workspace, unaccepted, workspace.pathOf(locate(each)), each.text)) kept.push(each);
  }
  return kept;
}

/** Follows the file's versions from the oldest, to the first that has the text. */
async function isUsersText(workspace: Workspace, unaccepted: Unaccepted, path: string, text: string): Promise<boolean> {
  if (unaccepted.lostPaths.some((lost) => lost === path || lost === "")) return false;
  for (const { before, after, metadata } of unaccepted.spans.get(path) ?? []) {
    if (metadata) continue;
    const earlier = before ? readVersion(workspace, before) : await readMovedSource(workspace, unaccepted, after);
    if (earlier?.includes(text)) return true;
    const written = readVersion(workspace, after);
    if (!written || written.includes(text)) return false;
  }
  return true;
}

/** If a new file was moved from an ordinary one, this returns what that had in the commit of the time. */
async function readMovedSource(
  workspace: Workspace,
  { spans }: Unaccepted,
  moved: Entry | undefined,
): Promise<Buffer | undefined> {
  const isSource = ({ before, after }: Change): boolean =>
    !after && before !== undefined && before.inode === moved?.inode;
  const { path, position } = [...spans.values()].flatMap(([first]) => first ?? []).find(isSource) ?? {};
  if (!path || !position?.commit || workspace.isSensitive(path) || isToolSettings(path)) return undefined;
  return workspace.gitReader().run(["cat-file", "blob", `${position.commit}:${decodePath(workspace.prefix + path)}`]);
}

/** Returns undefined if the content is not kept, or is too large to read. */
function readVersion({ store }: Workspace, entry: Entry | undefined): Buffer | undefined {
  if (!entry || kindOf(entry) !== "file") return Buffer.of();
  return entry.size > MAX_MIXED_FILE_BYTES ? undefined : readContent(store, entry);
}
