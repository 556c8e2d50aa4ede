// Finds a file's hard links. An in-place write changes all of them, and the OS has no way to list them.
import type { BigIntStats } from "node:fs";
import type { Workspace } from "../workspace.ts";

export class HardLinks {
  /** The candidate paths for each inode. */
  readonly #names = new Map<bigint, Set<string>>();
  #hasWalked = false;

  /** Remembers paths that are, or are about to become, links to this inode. */
  note({ ino }: BigIntStats, ...paths: string[]): void {
    const names = this.#names.get(ino) ?? new Set();
    for (const path of paths) names.add(path);
    this.#names.set(ino, names);
  }

  /** Returns the inode's paths. If fewer are known than its link count, this walks the workspace, at most once. */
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
