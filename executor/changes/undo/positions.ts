// Whether the user has switched branch, or committed a file, since a change was made. Taking that change back would
// then write one branch's file into another, or work against their commit.
import { Obstacle } from "../../../proto/gen/qi/v1/types.ts";
import { ancestorsOf, type Change, decodePath, type Position } from "../entry.ts";
import { readPosition } from "../git-files.ts";
import type { Workspace } from "../workspace.ts";
import type { RefHistory } from "./refs.ts";
import { CurrentRefs } from "./refs.ts";

/** What stands against the changes that were made at one position. Without `paths`, it is against all of them. */
interface Objection {
  obstacle: Obstacle;
  paths?: Set<string>;
}

export class Positions {
  /** Those that have stopped a change. */
  readonly obstacles: Set<Obstacle> = new Set();
  readonly #workspace: Workspace;
  readonly #objections = new Map<string, Objection | undefined>();

  private constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  /** `reversible` are the project's refs that stand where the changes left or found them, and `staysPut` holds them there. */
  static async examine(
    workspace: Workspace,
    changes: Iterable<Change>,
    reversible: readonly RefHistory[],
    staysPut: boolean,
  ): Promise<Positions> {
    const positions = new Positions(workspace);
    const now = readPosition(workspace.tree, workspace.git);
    for (const { position } of changes) {
      if (!position || positions.#objections.has(keyOf(position))) continue;
      const objection = now && (await objectTo(workspace, position, now, reversible, staysPut));
      positions.#objections.set(keyOf(position), objection);
    }
    return positions;
  }

  /** For a source file's change, or with `name` for the index's entry of that file. */
  blocks({ position, path }: Change, name: string = this.#workspace.prefix + path): boolean {
    const objection = position && this.#objections.get(keyOf(position));
    // A commit has a submodule by its directory.
    const isCommitted = (paths: Set<string>): boolean => [name, ...ancestorsOf(name)].some((each) => paths.has(each));
    if (!objection || (objection.paths && !isCommitted(objection.paths))) return false;
    this.obstacles.add(objection.obstacle);
    return true;
  }

  /** Whether the user was on another branch when the change was made. */
  isElsewhere(change: Change): boolean {
    const objection = change.position && this.#objections.get(keyOf(change.position));
    return objection?.obstacle.kind === "switched" && this.blocks(change);
  }

  get hasCommits(): boolean {
    return [...this.#objections.values()].some((objection) => objection?.obstacle.kind === "committed");
  }
}

async function objectTo(
  workspace: Workspace,
  earlier: Position,
  now: Position,
  reversible: readonly RefHistory[],
  staysPut: boolean,
): Promise<Objection | undefined> {
  const historyOf = (name: string): RefHistory | undefined => reversible.find((ref) => ref.name === name);
  if (earlier.head !== now.head && !historyOf("HEAD")?.values.has(earlier.head))
    return {
      obstacle: Obstacle.create({ kind: "switched", earlier: decodePath(earlier.head), now: decodePath(now.head) }),
    };
  const branch = staysPut ? undefined : historyOf(earlier.head);
  if (branch?.values.has(earlier.commit) || (!staysPut && !earlier.head.startsWith("refs/"))) return undefined;
  const commit = staysPut
    ? now.commit
    : (branch?.before ?? new CurrentRefs(workspace).get(workspace.git.common, earlier.head));
  if (commit === earlier.commit || commit === "") return undefined;
  const listing = earlier.commit ? ["diff-tree", "--no-renames", earlier.commit] : ["ls-tree"];
  const printed = await workspace
    .reader()
    .run([...listing.slice(0, 2), "-r", "-z", "--name-only", ...listing.slice(2), commit]);
  const obstacle = Obstacle.create({
    kind: "committed",
    name: decodePath(now.head),
    earlier: earlier.commit,
    now: commit,
  });
  return { obstacle, paths: printed && new Set(printed.toString("latin1").split("\0")) };
}

function keyOf({ head, commit }: Position): string {
  return `${head} ${commit}`;
}
