// Detects whether the user has switched branch, or committed a file, since a change was made. Undoing that change would
// then write one branch's file into another branch, or revert their commit.

import { Obstacle } from "../../../proto/gen/qi/v1/types.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import type { Change, HeadPosition } from "../change.ts";
import { type GitDirectories, readPosition } from "../git-files.ts";
import type { Workspace } from "../workspace.ts";
import { CurrentRefs, type RefHistory } from "./refs.ts";

/** A conflict for the changes made at one HEAD position. It applies to `paths`, or to all files if that is absent. */
interface HeadConflict {
  obstacle: Obstacle;
  paths?: Set<string>;
}

/** What the undo does with one repository's refs. */
export interface RefsPlan {
  /** The refs that nobody else has moved: their value is the one from before or after the changes. */
  reversible: readonly RefHistory[];
  /** The undo leaves all refs where they are. */
  keepsRefs: boolean;
}

export class HeadConflicts {
  /** The reasons to report to the user. `blocks` adds one whenever it returns true. */
  readonly obstacles: Set<Obstacle> = new Set();
  readonly #workspace: Workspace;
  readonly #conflicts = new Map<string, HeadConflict | undefined>();

  private constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  static async examine(
    workspace: Workspace,
    changes: Iterable<Change>,
    planFor: (git: GitDirectories) => RefsPlan,
  ): Promise<HeadConflicts> {
    const headConflicts = new HeadConflicts(workspace);
    for (const { position } of changes) {
      if (!position || headConflicts.#conflicts.has(keyOf(position))) continue;
      const conflict = await findConflict(workspace, position, planFor(position.nested ?? workspace.git));
      headConflicts.#conflicts.set(keyOf(position), conflict);
    }
    return headConflicts;
  }

  /**
   * True if this change to a source file must not be undone. With `name`, it checks that entry of git's index instead.
   */
  blocks(change: Change, name?: string): boolean {
    const { position, path } = change;
    const conflict = this.#conflictOf(change);
    const own = position?.nested ? path.slice(position.nested.top.length + 1) : this.#workspace.prefix + path;
    if (!conflict || conflict.paths?.has(name ?? own) === false) return false;
    this.obstacles.add(conflict.obstacle);
    return true;
  }

  /** Returns the obstacle if the user has switched branch since the change was made. */
  branchSwitchSince(change: Change): Obstacle | undefined {
    const obstacle = this.#conflictOf(change)?.obstacle;
    return obstacle?.kind === "switched" ? obstacle : undefined;
  }

  /** Whether the user has switched branch or committed anything since the change was made. */
  hasHeadConflict(change: Change): boolean {
    return this.#conflictOf(change) !== undefined;
  }

  #conflictOf({ position }: Change): HeadConflict | undefined {
    return position && this.#conflicts.get(keyOf(position));
  }
}

async function findConflict(
  workspace: Workspace,
  earlier: HeadPosition,
  { reversible, keepsRefs }: RefsPlan,
): Promise<HeadConflict | undefined> {
  const git = earlier.nested ?? workspace.git;
  const now = readPosition(workspace.tree, git);
  if (!now) return undefined;
  const repository = earlier.nested ? decodePath(git.own) : "";
  const historyOf = (directory: string, name: string): RefHistory | undefined =>
    reversible.find((ref) => ref.directory === directory && ref.name === name);
  if (earlier.head !== now.head && !historyOf(git.own, "HEAD")?.values.has(earlier.head)) {
    const heads = { earlier: decodePath(earlier.head), now: decodePath(now.head) };
    return { obstacle: Obstacle.create({ kind: "switched", repository, ...heads }) };
  }
  const branch = keepsRefs ? undefined : historyOf(git.common, earlier.head);
  const isDetached = !earlier.head.startsWith("refs/");
  if (branch?.values.has(earlier.commit) || (isDetached && !keepsRefs)) return undefined;
  // This is the commit that will be checked out after the undo.
  const commit = keepsRefs ? now.commit : (branch?.before ?? new CurrentRefs(workspace).get(git.common, earlier.head));
  if (commit === earlier.commit || commit === "") return undefined;
  const flags = ["-r", "-z", "--name-only"];
  const listing = earlier.commit ? ["diff-tree", ...flags, earlier.commit, commit] : ["ls-tree", ...flags, commit];
  const printed = await workspace.gitReader(earlier.nested?.common).run(listing);
  const commits = { earlier: earlier.commit, now: commit };
  return {
    obstacle: Obstacle.create({ kind: "committed", repository, name: decodePath(now.head), ...commits }),
    paths: printed && new Set(printed.toString("latin1").split("\0")),
  };
}

function keyOf({ head, commit, nested }: HeadPosition): string {
  return `${head} ${commit} ${nested?.top ?? ""}`;
}
