// Reads recordings back as the history of each path.

import { existsSync } from "node:fs";
import { refusal } from "../../proto/domain/problems/index.ts";
import { hasSameContent, isContentKept } from "../files/tree/entry.ts";
import { type Change, type HeadPosition, isUnchanged } from "./change.ts";
import { gitFileOf } from "./git-files.ts";
import { importManifest } from "./migrations/manifests.ts";
import { haveSameContent } from "./store/contents.ts";
import { readLog } from "./store/log.ts";
import { logPathOf, type RecordingLine } from "./store/recording.ts";
import type { Workspace } from "./workspace.ts";

export class ChangeSet {
  readonly workspace: Workspace;
  /** The changes of each path, oldest first. */
  readonly histories: Map<string, Change[]> = new Map();
  /** For each path, the outermost ignored path that it lies in. That is empty for a source file. */
  readonly ignoredAs: Map<string, string> = new Map();
  readonly sensitive: Set<string> = new Set();
  /** What a Run of an earlier Qi changed and did not keep, each with the reason. */
  readonly unrestorable: string[] = [];

  constructor(workspace: Workspace, changes: readonly Change[] = []) {
    this.workspace = workspace;
    for (const change of changes) this.add(change);
  }

  /** Throws a Refusal if one of the recordings has aged out. */
  static load(workspace: Workspace, ids: readonly string[]): ChangeSet {
    const set = new ChangeSet(workspace);
    for (const id of ids) {
      if (hasLog(workspace, id)) set.#read(id);
      else set.#importOldManifest(id);
    }
    return set;
  }

  add(change: Change): void {
    const history = this.histories.get(change.path);
    if (history) history.push(change);
    else this.histories.set(change.path, [change]);
  }

  isSource(path: string): boolean {
    return !this.ignoredAs.get(path) && !gitFileOf(path);
  }

  /**
   * Returns a path's spans. A span joins consecutive changes into one, and ends where someone else changed the file in
   * between. With `byPosition`, it also ends where the repository's HEAD moved.
   */
  spansOf(path: string, byPosition = false): Change[] {
    const spans: Change[] = [];
    for (const change of this.histories.get(path) ?? []) {
      const last = spans.at(-1);
      const isSamePlace = !byPosition || isSamePosition(last?.position, change.position);
      if (last && isSamePlace && this.#followsDirectly(last, change)) {
        spans[spans.length - 1] = joinChanges(last, change);
      } else {
        spans.push(change);
      }
    }
    return spans;
  }

  /** Returns, for each path that did change, one change from its first original to its last result. */
  netChanges(): Change[] {
    return [...this.histories.keys()].flatMap((path) => {
      const spans = this.spansOf(path).filter((span) => !isUnchanged(span));
      const [first] = spans;
      const last = spans.at(-1);
      if (!first || !last) return [];
      return first === last ? first : { path, before: first.before, after: last.after };
    });
  }

  #followsDirectly(earlier: Change, later: Change): boolean {
    return (
      earlier.after?.mode === later.before?.mode && haveSameContent(this.workspace.store, earlier.after, later.before)
    );
  }

  #importOldManifest(hash: string): void {
    const imported = importManifest(this.workspace, hash, (path) => this.histories.has(path));
    if (!imported) throw refusal("recordingAgedOut");
    for (const change of imported.changes) {
      this.add(change);
      this.ignoredAs.set(change.path, "");
    }
    this.unrestorable.push(...imported.unrestorable);
  }

  #read(id: string): void {
    const { ended, unfinished, lines } = readRecording(this.workspace, id);
    for (const change of ended) this.add(change);
    // An unfinished change's writer is still at work, or its executor died and left no marker.
    this.workspace.tree.refresh();
    for (const change of unfinished) this.add({ ...change, after: this.workspace.tree.entryAt(change.path) });
    for (const { ignoredAs, sensitive, paths = [] } of lines) {
      for (const path of paths) {
        if (ignoredAs !== undefined) this.ignoredAs.set(path, ignoredAs);
        if (sensitive) this.sensitive.add(path);
      }
    }
  }
}

export function hasLog({ store }: Workspace, id: string): boolean {
  return existsSync(logPathOf(store, id));
}

/** Reads a recording's log: the changes that ended, those that only began, and all its lines. */
export function readRecording(
  { store }: Workspace,
  id: string,
): { ended: Change[]; unfinished: Change[]; lines: RecordingLine[] } {
  const { lines } = readLog<RecordingLine>(logPathOf(store, id));
  const begun = new Map<string, Change>();
  const latest = new Map<string, Change>();
  const all: Change[] = [];
  let current: HeadPosition | undefined;
  for (const { position, began, ended, result } of lines) {
    if (position !== undefined) current = position ?? undefined;
    if (began) begun.set(began.path, { ...began, position: current });
    if (ended) {
      const change = { ...ended, position: begun.has(ended.path) ? begun.get(ended.path)?.position : current };
      begun.delete(ended.path);
      latest.set(ended.path, change);
      all.push(change);
    }
    const after = result && latest.get(result.path)?.after;
    if (after) after.hash = result.hash;
  }
  return { ended: all, unfinished: [...begun.values()], lines };
}

/** A change of metadata keeps no content, so the joined change takes the content from its neighbour. */
function joinChanges(earlier: Change, later: Change): Change {
  const { before: first } = earlier;
  const { before: middle, after: last } = later;
  const before = earlier.metadata && first && middle ? { ...middle, ...first, size: middle.size } : first;
  const keepsContent = later.metadata || (isUnchanged(later) && hasSameContent(earlier.after, last));
  const inheritsHash = last && !isContentKept(last) && keepsContent;
  return {
    path: earlier.path,
    before,
    after: inheritsHash ? { ...last, hash: last.hash ?? earlier.after?.hash } : last,
    metadata: earlier.metadata && later.metadata,
    uncertain: earlier.uncertain || later.uncertain,
    disputed: earlier.disputed || later.disputed,
    position: earlier.position,
  };
}

function isSamePosition(a: HeadPosition | undefined, b: HeadPosition | undefined): boolean {
  return a?.head === b?.head && a?.commit === b?.commit;
}
