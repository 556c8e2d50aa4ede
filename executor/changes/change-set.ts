// Loads recordings into a history of changes for each path. Diff and undo both work from this.

import { existsSync } from "node:fs";
import { createGlobTest, type PathTest } from "../../proto/domain/path-patterns.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import { required } from "../../proto/sys/errors.ts";
import { decodePath } from "../files/tree/encoded-paths.ts";
import { hasSameContent, hasSameMetadata, isContentKept } from "../files/tree/entry.ts";
import { type Change, type HeadPosition, isUnchanged } from "./change.ts";
import { gitFileOf } from "./git-files.ts";
import { importManifest } from "./migrations/manifests.ts";
import { ownerNameOf } from "./recording-identity.ts";
import { haveSameContent } from "./store/contents.ts";
import { readLog } from "./store/log.ts";
import { logPathOf, type RecordingLine } from "./store/recording.ts";
import type { RecordingIdentity } from "./store/store.ts";
import type { Workspace } from "./workspace.ts";

export class ChangeSet {
  readonly workspace: Workspace;
  /** The changes of each path, oldest first. */
  readonly histories: Map<string, Change[]> = new Map();
  /**
   * Maps each path to the outermost git-ignored path that contains it. The value is "" for a source file, which is any
   * file that git does not ignore.
   */
  readonly ignoredAs: Map<string, string> = new Map();
  readonly sensitive: Set<string> = new Set();
  /** The paths that an older version of Qi changed without a backup, each with the reason. */
  readonly unrestorable: string[] = [];

  constructor(workspace: Workspace, changes: readonly Change[] = []) {
    this.workspace = workspace;
    for (const change of changes) this.add(change);
  }

  /** Throws a Refusal if one of the recordings has been evicted from the store. */
  static load(workspace: Workspace, ids: readonly string[]): ChangeSet {
    const set = new ChangeSet(workspace);
    for (const id of ids) {
      if (hasLog(workspace, id)) set.#read(id);
      else set.#importOldManifest(id);
    }
    return set;
  }

  /** Loads those of the Session's recordings that are still in the store. With `run`, it loads only that Run's. */
  static loadOfSession(workspace: Workspace, run?: string): ChangeSet {
    const owned = workspace.store.sql(
      "SELECT id, run FROM recordings JOIN owners ON recording = key WHERE session = ? ORDER BY key",
    );
    const rows = owned.all(ownerNameOf(required(workspace.scope.session, "session"))) as RecordingIdentity[];
    const wanted = rows.filter((row) => (!run || row.run === run) && hasLog(workspace, row.id));
    return ChangeSet.load(
      workspace,
      wanted.map(({ id }) => id),
    );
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
   * Returns a path's spans. A span is a series of consecutive changes, squashed into one Change. A new span starts
   * where someone else edited the file in between. With `splitsAtHeadMoves`, one also starts where the repository's
   * HEAD moved.
   */
  spansOf(path: string, splitsAtHeadMoves = false): Change[] {
    const spans: Change[] = [];
    for (const change of this.histories.get(path) ?? []) {
      const last = spans.at(-1);
      const isSameHead = !splitsAtHeadMoves || isSamePosition(last?.position, change.position);
      if (last && isSameHead && this.#followsDirectly(last, change)) {
        spans[spans.length - 1] = joinChanges(last, change);
      } else {
        spans.push(change);
      }
    }
    return spans;
  }

  /** Returns one change for each path that really changed, from its first state to its last. */
  netChanges(): Change[] {
    return [...this.histories.keys()].flatMap((path) => {
      const spans = this.spansOf(path).filter((span) => !isUnchanged(span));
      const [first] = spans;
      const last = spans.at(-1);
      if (!first || !last) return [];
      return first === last ? first : { path, before: first.before, after: last.after };
    });
  }

  /** True if nobody else changed the file between the two changes. */
  #followsDirectly(earlier: Change, later: Change): boolean {
    return (
      hasSameMetadata(earlier.after, later.before) && haveSameContent(this.workspace.store, earlier.after, later.before)
    );
  }

  /** Qi 0.1.0 stored a Run's changes as an artifact, called a manifest, and not as a log. */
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
    // A change is unfinished if its writer is still running, or if its executor died and recovery did not finalise it.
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

/** Reads a recording's log from the offset `start`, and returns its finished changes, its unfinished ones and its lines. */
export function readRecording(
  { store }: Workspace,
  id: string,
  start = 0,
): { ended: Change[]; unfinished: Change[]; lines: RecordingLine[] } {
  const { lines } = readLog<RecordingLine>(logPathOf(store, id), start);
  const begun = new Map<string, Change>();
  const latest = new Map<string, Change>();
  const all: Change[] = [];
  let current: HeadPosition | undefined;
  let isEdited: PathTest | undefined;
  for (const { position, began, ended, result, edits } of lines) {
    if (edits) isEdited = edits.length > 0 ? createGlobTest(edits) : undefined;
    if (position !== undefined) current = position ?? undefined;
    if (began) begun.set(began.path, { ...began, position: current });
    if (ended) {
      const change = { ...ended, position: begun.has(ended.path) ? begun.get(ended.path)?.position : current };
      if (isEdited?.(decodePath(ended.path))) change.byHand = true;
      begun.delete(ended.path);
      latest.set(ended.path, change);
      all.push(change);
    }
    const after = result && latest.get(result.path)?.after;
    if (after) after.hash = result.hash;
  }
  return { ended: all, unfinished: [...begun.values()], lines };
}

/** Squashes two consecutive changes. A metadata-only change stores no content, so that is taken from the other one. */
function joinChanges(earlier: Change, later: Change): Change {
  const { before: first } = earlier;
  const { before: middle, after: last } = later;
  const before =
    earlier.metadata && first && middle
      ? { ...middle, ...first, attributes: first.attributes, size: middle.size }
      : first;
  const keepsContent = later.metadata || (isUnchanged(later) && hasSameContent(earlier.after, last));
  const inheritsHash = last && !isContentKept(last) && keepsContent;
  return {
    path: earlier.path,
    before,
    after: inheritsHash ? { ...last, hash: last.hash ?? earlier.after?.hash } : last,
    metadata: earlier.metadata && later.metadata,
    uncertain: earlier.uncertain || later.uncertain,
    disputed: earlier.disputed || later.disputed,
    byHand: later.metadata || isUnchanged(later) ? earlier.byHand : later.byHand,
    position: earlier.position,
  };
}

function isSamePosition(a: HeadPosition | undefined, b: HeadPosition | undefined): boolean {
  return a?.head === b?.head && a?.commit === b?.commit;
}
