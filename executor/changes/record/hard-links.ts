// Finds the other names of a file. A write in place changes them all, and the system cannot list them.
import type { BigIntStats } from "node:fs";
import type { Workspace } from "../workspace.ts";

export class HardLinks {
  /** The paths that may be names of each inode. */
  readonly #names = new Map<bigint, Set<string>>();
  #hasWalked = false;

  /** Remembers names that a file has or is about to get. */
  note({ ino }: BigIntStats, ...paths: string[]): void {
    const names = this.#names.get(ino) ?? new Set();
    for (const path of paths) names.add(path);
    this.#names.set(ino, names);
  }

  /** Walks the workspace if the known names are too few, and at most once. */
  namesOf(workspace: Workspace, stats: BigIntStats): string[] {
    const { tree, roots } = workspace;
    const known = [...(this.#names.get(stats.ino) ?? [])].filter((each) => tree.stat(each)?.ino === stats.ino);
    if (this.#hasWalked || known.length >= stats.nlink) return known;
    this.#hasWalked = true;
    for (const root of roots) {
      for (const [other, found] of tree.walk(root.path)) {
        if (found.isFile() && (found.nlink > 1n || found.ino === stats.ino)) this.note(found, other);
      }
    }
    return this.namesOf(workspace, stats);
  }
}
