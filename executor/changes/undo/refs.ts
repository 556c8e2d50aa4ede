// Tracks refs by value instead of by file, because git moves a ref between a loose file and `packed-refs` at any time.

import { constants } from "node:fs";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { type Change, isUnchanged } from "../change.ts";
import type { ChangeSet } from "../change-set.ts";
import { gitFileOf, parsePackedRefs, parseRefFile, readText } from "../git-files.ts";
import { readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import type { UndoStep } from "./step.ts";

/** What the changes did to one ref, or to HEAD. An empty value means that there is no such ref. */
export interface RefHistory {
  repository: string;
  directory: string;
  name: string;
  /** The value to restore: the one from before the changes, or from someone else's last update in between. */
  before: string;
  after: string;
  /** Every value that the ref had. */
  values: Set<string>;
  /** The ref's loose file before the changes, if it had one. */
  loose?: Entry;
  /** The ref's loose file was among the changes. */
  isTouched: boolean;
  /** Someone else moved the ref between two of the changes, so the earlier one cannot be undone. */
  wasMovedByOthers: boolean;
}

export function refHistoriesOf(set: ChangeSet): RefHistory[] {
  const found = new Map<string, RefHistory>();
  const packedNow = new Map<string, Map<string, string>>();
  const files = [...set.histories.keys()].flatMap((path) => {
    const file = gitFileOf(path);
    return file ? { path, ...file } : [];
  });
  for (const { path, repository, directory } of files.filter(({ role }) => role === "packed-refs")) {
    for (const span of set.spansOf(path)) {
      const before = parsePackedRefs(textOf(set.workspace, span.before));
      const after = parsePackedRefs(textOf(set.workspace, span.after));
      packedNow.set(directory, after);
      for (const name of new Set([...before.keys(), ...after.keys()])) {
        const oldValue = before.get(name) ?? "";
        const newValue = after.get(name) ?? "";
        if (oldValue === newValue) continue;
        found.set(`${directory}/${name}`, {
          repository,
          directory,
          name,
          before: oldValue,
          after: newValue,
          values: new Set([oldValue, newValue]),
          isTouched: false,
          wasMovedByOthers: false,
        });
      }
    }
  }
  for (const { path, repository, directory, name } of files.filter(({ role }) => role === "ref" || role === "head")) {
    const packed = found.get(path);
    const unmoved = packedNow.get(directory)?.get(name) ?? "";
    const loose = looseHistoryOf(set, path, { before: packed?.before ?? unmoved, after: packed?.after ?? unmoved });
    if (loose) found.set(path, { repository, directory, name, ...loose });
  }
  return [...found.values()];
}

function looseHistoryOf(
  set: ChangeSet,
  path: string,
  packed: { before: string; after: string },
): Omit<RefHistory, "repository" | "directory" | "name"> | undefined {
  const valueIn = (entry: Entry | undefined): string => parseRefFile(textOf(set.workspace, entry));
  const hasFile = ({ before, after }: Change): boolean => kindOf(before) === "file" || kindOf(after) === "file";
  const spans = set.spansOf(path).filter((span) => hasFile(span) && !span.metadata);
  const real = spans.filter((span) => !isUnchanged(span));
  const last = real.at(-1) ?? spans.at(-1);
  if (!last) return undefined;
  const before = valueIn(last.before) || packed.before;
  const after = valueIn(last.after) || packed.after;
  const intermediateValues = (set.histories.get(path) ?? []).map((change) => valueIn(change.after));
  return {
    before,
    after,
    values: new Set([before, after, ...intermediateValues]),
    loose: kindOf(last.before) === "file" ? last.before : undefined,
    isTouched: true,
    wasMovedByOthers: real.slice(0, -1).some((each) => each.after && valueIn(each.after) !== before),
  };
}

/** Reads the current values of refs, and caches `packed-refs`. */
export class CurrentRefs {
  readonly #workspace: Workspace;
  readonly #packed = new Map<string, Map<string, string>>();

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  get(directory: string, name: string): string {
    return this.getLoose(directory, name) || (this.#packedIn(directory).get(name) ?? "");
  }

  getLoose(directory: string, name: string): string {
    return parseRefFile(readText(this.#workspace.tree, `${directory}/${name}`));
  }

  #packedIn(directory: string): Map<string, string> {
    const known =
      this.#packed.get(directory) ?? parsePackedRefs(readText(this.#workspace.tree, `${directory}/packed-refs`));
    this.#packed.set(directory, known);
    return known;
  }
}

/**
 * Returns the steps that restore the refs of one git directory. `packedStep` is given if `packed-refs` can be restored
 * as a whole. Otherwise that file is only edited to remove the refs that must be deleted.
 */
export function stepsForRefs(
  workspace: Workspace,
  directory: string,
  refs: readonly RefHistory[],
  packedStep?: UndoStep,
): UndoStep[] {
  const { tree } = workspace;
  const packedPath = `${directory}/packed-refs`;
  const packedText = packedStep ? textOf(workspace, packedStep.target) : readText(tree, packedPath);
  const packed = parsePackedRefs(packedText);
  const toDelete = new Set(refs.flatMap(({ name, before }) => (before === "" && packed.has(name) ? name : [])));
  const steps = refs.flatMap(({ name, before, loose }): UndoStep | [] => {
    const path = `${directory}/${name}`;
    const now = tree.entryAt(path);
    if (parseRefFile(readText(tree, path)) === before && loose) return [];
    if (loose) return { path, now, target: loose };
    if (before !== "" && packed.get(name) !== before) return { path, now, target: entryWithText(`${before}\n`, now) };
    return kindOf(now) === "file" ? { path, now, target: undefined } : [];
  });
  if (toDelete.size === 0) return packedStep ? [...steps, packedStep] : steps;
  // A tag's entry has a second line, which starts with a caret.
  const text = packedText.replace(/^[0-9a-f]+ (.+)\n(\^.*\n)?/gm, (entry, name) => (toDelete.has(name) ? "" : entry));
  const now = tree.entryAt(packedPath);
  return [...steps, { path: packedPath, now, target: entryWithText(text, now) }];
}

/** Returns the entry of a file with that text, and with the mode and the owner of `like`. */
export function entryWithText(text: string, like: Entry | undefined): Entry {
  const bytes = Buffer.from(text, "latin1");
  const mode = like && kindOf(like) === "file" ? like.mode : constants.S_IFREG | 0o644;
  return { mode, size: bytes.length, mtime: 0, inode: 0, uid: like?.uid ?? -1, gid: like?.gid ?? -1, bytes };
}

function textOf({ store }: Workspace, entry: Entry | undefined): string {
  if (!entry || kindOf(entry) !== "file") return "";
  return readContent(store, entry)?.toString("latin1") ?? "";
}
