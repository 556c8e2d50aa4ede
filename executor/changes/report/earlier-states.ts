// Tells how the files would stand if a Run had changed none of them, so that a watcher can find others' changes.

import { describeState, type FileStates } from "../../files/stamp.ts";
import { decodePath, encodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { ChangeSet } from "../change-set.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import type { Workspace } from "../workspace.ts";

/** Leaves out each file that someone else has changed between the Run's changes, or after them. */
export function listEarlierStates(workspace: Workspace): FileStates {
  const set = ChangeSet.loadOfSession(workspace, recordingIdentityOf(workspace.scope).run);
  const states: FileStates = new Map();
  for (const path of set.histories.keys()) {
    // A watcher's stamp leaves out a name that is not UTF-8.
    if (encodePath(decodePath(path)) !== path) continue;
    const [span, ...later] = set.spansOf(path);
    const isAsRunLeftIt = later.length === 0 && stateOf(workspace.tree.entryAt(path)) === stateOf(span?.after);
    if (isAsRunLeftIt) states.set(workspace.realPathOf(path), stateOf(span?.before));
  }
  return states;
}

function stateOf(entry: Entry | undefined): string | undefined {
  return entry && kindOf(entry) === "file" ? describeState(entry.size, entry.mtime) : undefined;
}
