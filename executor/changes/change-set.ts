// What some recordings say, read back as the history of each path.
import { existsSync } from "node:fs";
import { Refusal } from "../../proto/sys/errors.ts";
import { type Change, hasSameContent, isKept, isUnchanged, type Position } from "./entry.ts";
import { gitFileOf } from "./git-files.ts";
import { importManifest } from "./migrations/manifests.ts";
import { haveSameContent } from "./store/contents.ts";
import { readLog } from "./store/log.ts";
import { type Line, logPathOf } from "./store/recording.ts";
import type { Workspace } from "./workspace.ts";

export class ChangeSet {
  readonly workspace: Workspace;
  /** By path, its changes, oldest first. */
  readonly histories: Map<string, Change[]> = new Map();
  /** By path, the outermost ignored path that it lies in, which is empty for a source file. */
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
      else if (!importManifest(set, id)) throw agedOut();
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
   * A path's changes, joined wherever nobody else came in between. With `byPosition`, they stay apart where the
   * repository's HEAD moved in between.
   */
  segmentsOf(path: string, byPosition = false): Change[] {
    const segments: Change[] = [];
    for (const change of this.histories.get(path) ?? []) {
      const last = segments.at(-1);
      const isSamePlace = !byPosition || isSamePosition(last?.position, change.position);
      if (last && isSamePlace && this.#follows(last, change)) segments[segments.length - 1] = join(last, change);
      else segments.push(change);
    }
    return segments;
  }

  /** For each path that did change, one change from its first original to its last result. */
  netChanges(): Change[] {
    return [...this.histories.keys()].flatMap((path) => {
      const segments = this.segmentsOf(path).filter((segment) => !isUnchanged(segment));
      const [first] = segments;
      const last = segments.at(-1);
      if (!first || !last) return [];
      return first === last ? first : { path, before: first.before, after: last.after };
    });
  }

  #follows(earlier: Change, later: Change): boolean {
    return (
      earlier.after?.mode === later.before?.mode && haveSameContent(this.workspace.store, earlier.after, later.before)
    );
  }

  #read(id: string): void {
    const { ended, unfinished, lines } = replay(this.workspace, id);
    for (const change of ended) this.add(change);
    // Their writer is still at work, or its executor died and left no marker.
    this.workspace.tree.refresh();
    for (const change of unfinished) this.add({ ...change, after: this.workspace.tree.look(change.path) });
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
export function replay({ store }: Workspace, id: string): { ended: Change[]; unfinished: Change[]; lines: Line[] } {
  const { lines } = readLog<Line>(logPathOf(store, id));
  const begun = new Map<string, Change>();
  const latest = new Map<string, Change>();
  const all: Change[] = [];
  let current: Position | undefined;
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

function agedOut(): Refusal {
  return new Refusal(
    "What that Run changed has aged out of the store for undo, so nothing was done. " +
      "To keep more Runs, raise max_gb under [undo] in config.toml.",
  );
}

/** A change of metadata keeps no content, so it takes its neighbour's. */
function join(earlier: Change, later: Change): Change {
  const before =
    earlier.metadata && earlier.before && later.before
      ? { ...later.before, ...earlier.before, size: later.before.size }
      : earlier.before;
  const inherits = later.after && !isKept(later.after) && (later.metadata || isUnchanged(later));
  const isSameFile = inherits && (later.metadata || hasSameContent(earlier.after, later.after));
  return {
    path: earlier.path,
    before,
    after: isSameFile && later.after ? { ...later.after, hash: later.after.hash ?? earlier.after?.hash } : later.after,
    metadata: earlier.metadata && later.metadata,
    uncertain: earlier.uncertain || later.uncertain,
    disputed: earlier.disputed || later.disputed,
    position: earlier.position,
  };
}

function isSamePosition(a: Position | undefined, b: Position | undefined): boolean {
  return a?.head === b?.head && a?.commit === b?.commit;
}
