// Plans the undo of what happened inside one repository's own directory. Objects come back and are never deleted, refs
// move only from where the changes left them, and no lines are merged. If the user has moved the branch that they are
// on, only objects come back, so that HEAD, the refs and the index still agree.
import { Obstacle } from "../../../proto/gen/qi/v1/types.ts";
import type { ChangeSet } from "../change-set.ts";
import { type Change, decodePath, isUnchanged, kindOf } from "../entry.ts";
import { type GitFile, gitFileOf, submoduleTopOf, topOf } from "../git-files.ts";
import { isProjects } from "../report/summary.ts";
import { haveSameContent } from "../store/contents.ts";
import { differsNow, reverseEntries, stagesMissingObjects } from "./index-entries.ts";
import type { Positions } from "./positions.ts";
import { CurrentRefs, fileOf, type RefHistory, stepsForRefs } from "./refs.ts";
import { lookNow, reverseSegments } from "./reverse.ts";
import type { Step } from "./step.ts";

/** git rewrites these in passing, so a newer one is no conflict. */
const TRANSIENT = /(^|\/)([A-Z_]+|gc\.(log|pid)|info\/refs)$/;
const STASH = "refs/stash";

export class RepositoryUndo {
  readonly repository: string;
  readonly obstacles: Obstacle[] = [];
  /** The refs that stand where the changes left or found them. */
  readonly reversible: RefHistory[] = [];
  /** Nothing but objects is restored. */
  staysPut = false;
  readonly #set: ChangeSet;
  readonly #files: (GitFile & { path: string })[];
  readonly #current: CurrentRefs;

  constructor(set: ChangeSet, repository: string, paths: readonly string[], refs: readonly RefHistory[]) {
    this.repository = repository;
    this.#set = set;
    this.#files = paths.map((path) => ({ path, ...(gitFileOf(path) as GitFile) }));
    this.#current = new CurrentRefs(set.workspace);
    for (const ref of refs) this.#examineRef(ref, refs);
    for (const { path, role } of this.#files)
      if (role === "reftable" && this.#stepFor(path) === "conflict") this.#hold(path);
    for (const { path, name, directory } of this.#files)
      if (name === "objects" && this.#wasMade(path)) this.#examineNew(directory, refs);
  }

  get isProjects(): boolean {
    return gitFileOf(this.#set.workspace.git.common)?.repository === this.repository;
  }

  /** The directories whose files must stay with the refs. The project's own files are judged one by one instead. */
  get heldTops(): string[] {
    if (!this.staysPut) return [];
    if (!this.isProjects) return [topOf(this.repository)];
    const moved = this.#files.filter(({ role }) => role === "ref" || role === "head");
    const submodules = new Set(moved.flatMap(({ directory }) => (isProjects(this.#set, directory) ? [] : directory)));
    return [...submodules].flatMap((directory) => submoduleTopOf(this.#set.workspace.tree, directory) ?? []);
  }

  /** The refs that `plan` moves. */
  get moving(): RefHistory[] {
    return this.staysPut
      ? []
      : this.reversible.filter((ref) => this.#current.get(ref.directory, ref.name) === ref.after);
  }

  /** Finds the obstacles that only git can tell. */
  async examineWithGit(): Promise<void> {
    await this.#examineCommits();
    for (const { path, directory } of this.#files.filter(({ role }) => role === "index")) {
      const isChanged = !this.staysPut && this.#wasMade(`${directory}/HEAD`) && this.#stepFor(path) === "conflict";
      // The repository would go, and with it what the user has staged there.
      if (isChanged && (await differsNow(this.#set.workspace, path, this.#set.segmentsOf(path).at(-1)?.after)))
        this.#hold(path);
    }
  }

  /** A ref must not go back to a commit that git has since collected. */
  async #examineCommits(): Promise<void> {
    if (this.#objectSteps(false).length > 0) return;
    for (const directory of new Set(this.moving.map((ref) => ref.directory))) {
      const refs = this.moving.filter(
        (ref) => ref.directory === directory && ref.before !== ref.after && /^[0-9a-f]+$/.test(ref.before),
      );
      if (refs.length === 0) continue;
      const input = refs.map(({ before }) => `${before}\n`).join("");
      const printed = String(await this.#set.workspace.reader(directory).run(["cat-file", "--batch-check"], { input }));
      for (const ref of refs.filter(({ before }) => printed.includes(`${before} missing`))) {
        this.#object("pruned", ref);
        this.staysPut = true;
      }
    }
  }

  /** If the changes moved refs while the user was on another branch, the refs stay. */
  examinePositions(positions: Positions): void {
    const lastChanges = this.moving.flatMap(
      ({ directory, name }) => this.#set.histories.get(`${directory}/${name}`)?.at(-1) ?? [],
    );
    const obstacle = lastChanges.map((change) => positions.switchSince(change)).find(Boolean);
    if (!obstacle) return;
    this.obstacles.push(obstacle);
    this.staysPut = true;
  }

  async plan(positions: Positions): Promise<Step[]> {
    if (this.staysPut) return [...this.#objectSteps(false), ...this.#directorySteps()];
    const steps = this.#objectSteps(true);
    const moving = this.moving;
    const hasRefs = ({ role }: GitFile): boolean => role === "ref" || role === "head" || role === "packed-refs";
    for (const directory of new Set(this.#files.filter(hasRefs).map((file) => file.directory))) {
      const packed = this.#stepFor(`${directory}/packed-refs`);
      const refs = moving.filter((ref) => ref.directory === directory);
      for (const step of stepsForRefs(this.#set.workspace, directory, refs, packed === "conflict" ? undefined : packed))
        steps.push(step);
    }
    const planned = new Set(steps.map(({ path }) => path));
    for (const file of this.#files.filter(({ path, role }) => role !== "object" && !planned.has(path))) {
      const step = await this.#planFile(file, positions);
      if (step) steps.push(step);
    }
    return steps;
  }

  async #planFile(file: GitFile & { path: string }, positions: Positions): Promise<Step | undefined> {
    const { path, role, name } = file;
    if (role === "index") return this.#planIndex(file, positions);
    const step = this.#stepFor(path);
    if (role === "ref" || role === "head" || role === "packed-refs") {
      const isDirectory = step !== "conflict" && [step?.now, step?.target].every((entry) => kindOf(entry) !== "file");
      return isDirectory ? step : undefined;
    }
    const isOfKeptRef =
      role === "reflog" && this.obstacles.some((obstacle) => `logs/${obstacle.name}` === decodePath(name));
    if (step !== "conflict") return isOfKeptRef ? undefined : step;
    const isNoteworthy = role === "reflog" ? name === `logs/${STASH}` && !isOfKeptRef : !TRANSIENT.test(path);
    if (isNoteworthy) this.obstacles.push(Obstacle.create({ kind: "changed", name: decodePath(path) }));
    return undefined;
  }

  async #planIndex({ path, directory }: GitFile & { path: string }, positions: Positions): Promise<Step | undefined> {
    const { workspace } = this.#set;
    if (this.#wasMade(`${directory}/HEAD`) && this.#wasMade(path)) {
      const now = workspace.tree.look(path);
      return now && { path, now, target: undefined };
    }
    const step = await this.#reverseIndex(path, positions);
    if (!step?.target || this.#objectSteps(false).length > 0) return step;
    if (!(await stagesMissingObjects(workspace, path, step.target))) return step;
    this.obstacles.push(Obstacle.create({ kind: "changed", name: decodePath(path) }));
    return undefined;
  }

  async #reverseIndex(path: string, positions: Positions): Promise<Step | undefined> {
    const { workspace } = this.#set;
    const segments = this.#set.segmentsOf(path, true).filter((segment) => !isUnchanged(segment));
    const whole = this.#stepFor(path);
    const isDisputed = segments.some((segment) => positions.isContested(segment));
    if (whole !== "conflict" && !isDisputed) return whole;
    const now = workspace.tree.look(path);
    const stays = (segment: Change, name: string): boolean => positions.blocks(segment, name);
    const bytes = await reverseEntries(workspace, path, isDisputed ? segments : this.#set.segmentsOf(path), stays);
    if (!bytes) this.obstacles.push(Obstacle.create({ kind: "changed", name: decodePath(path) }));
    return bytes && bytes !== "same" ? { path, now, target: fileOf(bytes.toString("latin1"), now) } : undefined;
  }

  /** Objects are deleted only along with a directory of objects that the changes made. */
  #objectSteps(mayDelete: boolean): Step[] {
    return this.#files.flatMap(({ path, role, directory, name }): Step | [] => {
      if (role !== "object") return [];
      const now = this.#set.workspace.tree.look(path);
      const original = this.#set.segmentsOf(path)[0]?.before;
      if (original && !now) return { path, now, target: original, keepsTime: true };
      if (original) return this.#repairObject(path) ?? [];
      const isDeleted =
        mayDelete && this.#wasMade(`${directory}/${name.split("/")[0]}`) && this.#wasMade(`${directory}/objects`);
      return now && isDeleted ? { path, now, target: undefined } : [];
    });
  }

  /** For an object that is still there. git may have written the same one again, and that needs no step. */
  #repairObject(path: string): Step | undefined {
    const step = this.#stepFor(path);
    if (!step || step === "conflict") return undefined;
    const { now, target } = step;
    return now?.mode === target?.mode && haveSameContent(this.#set.workspace.store, now, target) ? undefined : step;
  }

  /** A repository that stays put still gets back the directories that it lost, since git needs some of them. */
  #directorySteps(): Step[] {
    const steps = this.#files.flatMap(({ path, role }) => (role !== "object" && this.#stepFor(path)) || []);
    return steps.flatMap((step) =>
      step !== "conflict" && !step.now && kindOf(step.target) === "directory" ? step : [],
    );
  }

  #stepFor(path: string): Step | "conflict" | undefined {
    const { workspace } = this.#set;
    const segments = this.#set.segmentsOf(path);
    if (segments.length === 0) return undefined;
    const now = lookNow(workspace, path, segments);
    const { target, keepsContent, hasConflict } = reverseSegments(workspace, now, segments, { merges: false });
    if (hasConflict) return "conflict";
    return keepsContent && target?.mode === now?.mode
      ? undefined
      : { path, now, target, keepsContent, keepsTime: true };
  }

  /** The stash's reflog is the list of stashes, so the two go back together or not at all. */
  #isStashListDisputed(directory: string): boolean {
    return this.#stepFor(`${directory}/logs/${STASH}`) === "conflict";
  }

  #wasMade(path: string): boolean {
    const [first] = this.#set.histories.get(path) ?? [];
    return first !== undefined && !first.before;
  }

  #examineRef(ref: RefHistory, all: readonly RefHistory[]): void {
    const { directory, name, before, after } = ref;
    // A loose ref that nobody touched hides whatever happened to the packed one.
    if (!ref.isTouched && this.#current.getLoose(directory, name)) return;
    const now = this.#current.get(directory, name);
    if (now === after || now === before) {
      if (name === STASH && this.#isStashListDisputed(directory)) return;
      this.reversible.push(ref);
      if (ref.wasInterrupted) this.#object("moved", { ...ref, after: before, before: "" });
      return;
    }
    if (before === after) return;
    this.#object(name === "HEAD" ? "switched" : "moved", ref);
    const own = directory === this.#set.workspace.git.common ? this.#set.workspace.git.own : directory;
    const earlierHead = all.find((each) => each.directory === own && each.name === "HEAD")?.before;
    if (["HEAD", this.#current.get(own, "HEAD"), earlierHead].includes(name)) this.staysPut = true;
  }

  /** A repository that the changes made is removed only if nobody has put anything of their own in it. */
  #examineNew(directory: string, refs: readonly RefHistory[]): void {
    const { tree } = this.#set.workspace;
    const isForeign = (path: string): boolean => !this.#set.histories.has(path);
    const loose = [...tree.walk(`${directory}/refs`)].find(([path, stats]) => stats.isFile() && isForeign(path));
    const packed = `${directory}/packed-refs`;
    const isRepacked = isForeign(packed) ? tree.stat(packed) : this.#stepFor(packed) === "conflict";
    const index = `${directory}/index`;
    if (loose || isRepacked) this.#hold(loose?.[0] ?? packed);
    else if (isForeign(index) && tree.stat(index)) this.#hold(index);
    else if (
      refs.some((ref) => ref.directory === directory && !this.reversible.includes(ref) && ref.before !== ref.after)
    )
      this.staysPut = true;
  }

  #hold(path: string): void {
    this.obstacles.push(Obstacle.create({ kind: "changed", name: decodePath(path) }));
    this.staysPut = true;
  }

  #object(kind: Obstacle["kind"], { directory, name, before, after }: RefHistory): void {
    this.obstacles.push({
      kind,
      repository: isProjects(this.#set, directory) ? "" : decodePath(directory),
      name: decodePath(name),
      original: decodePath(before),
      earlier: decodePath(after),
      now: decodePath(this.#current.get(directory, name)),
    });
  }
}
