// Tells which of a file's texts came from a Run and not from the user. Secrets are masked by this: a command that copies
// one into a tracked file must not make it count as source code in a later Session.
import { MAX_MIXED_FILE_BYTES } from "../../base/limits.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import type { FoundText } from "../../secrets/tracked-files.ts";
import { readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { loadUnaccepted } from "./unaccepted.ts";

/** Leaves out each text that an unaccepted change has, or may have, put into its file. */
export async function keepUsersTexts(workspace: Workspace, found: readonly FoundText[]): Promise<FoundText[]> {
  const { spans, lostPaths } = await loadUnaccepted(workspace);
  return found.filter(({ path: real, text }) => {
    const path = workspace.pathOf(real);
    if (lostPaths.includes(path)) return false;
    for (const { before, after, metadata } of spans.get(path) ?? []) {
      if (metadata) continue;
      if (hasText(workspace, before, text)) return true;
      if (hasText(workspace, after, text) !== false) return false;
    }
    return true;
  });
}

/** Returns undefined if the content is not kept, or is too large to read. */
function hasText({ store }: Workspace, entry: Entry | undefined, text: string): boolean | undefined {
  if (!entry || kindOf(entry) !== "file") return false;
  return entry.size > MAX_MIXED_FILE_BYTES ? undefined : readContent(store, entry)?.includes(text);
}
