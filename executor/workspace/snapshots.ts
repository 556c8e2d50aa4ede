import { existsSync, lstatSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Manifest, Mark, type Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Survey } from "../../proto/gen/qi/v1/types.ts";
import { writeDurably } from "../../proto/runtime/disk.ts";
import { messageOf, required } from "../../proto/runtime/errors.ts";
import { sha256 } from "../../proto/runtime/hash.ts";
import { projectDirectory, sessionDirectory } from "../../proto/runtime/paths.ts";
import { holdsSecret } from "../../proto/runtime/secrets.ts";
import { Artifacts } from "../artifacts.ts";
import { MAX_LISTED_CHANGES } from "../limits.ts";
import { findGit } from "../programs.ts";
import { Turns } from "../turns.ts";
import { changedByOthers, recordActivity } from "./activity.ts";
import { stored, store as storeManifest, summarize } from "./manifests.ts";
import { alteredFiles } from "./originals.ts";
import { guardOf } from "./sensitive.ts";
import { type Secretive, type Snapshot, SnapshotStore } from "./store.ts";

/** What a Run changed, told by comparing snapshots, so it covers what commands did too. */
export class Snapshots {
  readonly #home: string;
  readonly #turns = new Turns();

  constructor(home: string) {
    this.#home = home;
  }

  /** Snapshots the workspace before the first effect of a stretch. If that fails, the surveys say why. */
  async markBefore(scope: Scope): Promise<void> {
    if (existsSync(this.#markPath(scope))) return;
    const timeMs = Date.now();
    const mark = await this.#inTurn(scope, (store) => store.take()).catch((error) => {
      // Without room for a snapshot there is no undo, so the effect must not run.
      if (/no space left|quota exceeded/i.test(messageOf(error))) throw error;
      return { problem: messageOf(error) };
    });
    writeDurably(this.#markPath(scope), Mark.encode(Mark.create({ ...mark, timeMs })).finish());
  }

  /** For an effect that comes after `markBefore`. */
  during<T>(scope: Scope, effect: () => Promise<T>): Promise<T> {
    return recordActivity(`${this.#markPath(scope)}.activity`, effect);
  }

  /** Whether the snapshot before this stretch left a path out. */
  omits(scope: Scope): (path: string) => boolean {
    const mark = Mark.decode(readFileSync(this.#markPath(scope)));
    return mark.problem ? (): boolean => true : omittedBy(mark);
  }

  /** Throws if the snapshot before this stretch could not be taken. */
  checkMark(scope: Scope): Mark {
    const mark = Mark.decode(readFileSync(this.#markPath(scope)));
    if (mark.problem) throw new Error(mark.problem);
    return mark;
  }

  /** All that differs from the snapshot before this stretch, whoever changed it. */
  changesSince(scope: Scope): Promise<Manifest> {
    const mark = this.checkMark(scope);
    const artifacts = new Artifacts(this.#directory(scope), scope.secrets);
    return this.#inTurn(scope, async (store) => {
      const now = await store.take();
      return describeChanges(mark, now, await store.changes(mark.snapshot, now.snapshot, artifacts));
    });
  }

  /** `unsettled` is for when a task can go on changing files. */
  async survey(scope: Scope, unsettled: boolean): Promise<Survey> {
    const path = this.#markPath(scope);
    const mark = existsSync(path) ? Mark.decode(readFileSync(path)) : undefined;
    if (mark?.problem) return Survey.create({ problem: mark.problem });
    const artifacts = new Artifacts(this.#directory(scope), scope.secrets);
    return this.#inTurn(scope, async (store) => {
      const now = await store.take();
      const before = mark ?? Mark.create(now);
      const manifest = describeChanges(before, now, await store.changes(before.snapshot, now.snapshot, artifacts));
      attribute(manifest, scope.workspace, changedByOthers(`${path}.activity`, before.timeMs));
      const own = manifest.changes.filter(({ theirs }) => !theirs);
      const hash = keep(manifest, artifacts);
      const between = scope.left && keep(await changesBetween(scope.left, before, store, artifacts), artifacts);
      const manifests = [...scope.manifests, between, hash].filter(Boolean);
      return Survey.create({
        before: before.snapshot,
        snapshot: now.snapshot,
        changes: own.slice(0, MAX_LISTED_CHANGES).map(summarize),
        changed: own.length,
        manifest: hash,
        between,
        left: unsettled ? artifacts.putDurably(Buffer.from(Mark.encode(Mark.create(now)).finish())) : "",
        omitted: changedOmissions(manifest).slice(0, MAX_LISTED_CHANGES),
        altered: alteredFiles({ ...scope, manifests }, artifacts)
          .map((change) => change.path)
          .slice(0, MAX_LISTED_CHANGES),
      });
    }).catch((error) => Survey.create({ problem: messageOf(error) }));
  }

  #directory({ session }: Scope): string {
    return sessionDirectory(this.#home, required(session, "session"));
  }

  #markPath(scope: Scope): string {
    const directory = scope.origin === scope.workspace ? this.#directory(scope) : dirname(scope.workspace);
    return join(directory, "marks", `${sha256(scope.stretch).slice(0, 16)}.v1`);
  }

  /** Sessions of one project share a store, and take turns at it. A worktree has its own. */
  #inTurn<T>(scope: Scope, use: (store: SnapshotStore) => Promise<T>): Promise<T> {
    const { session, workspace, origin } = scope;
    const project = projectDirectory(this.#home, required(session, "session").project);
    const directory = join(origin === workspace ? project : dirname(workspace), "snapshots");
    const start = async (): Promise<T> => {
      const git = findGit(scope);
      if (!git) throw new Error("git is not installed");
      return use(new SnapshotStore(directory, workspace, git, secretive(scope)));
    };
    return this.#turns.take(directory, start);
  }
}

export function secretive(scope: Scope): Secretive {
  const { sensitive, unreadable } = guardOf(scope);
  return (path, read): boolean =>
    sensitive(path) ||
    unreadable(path) ||
    (read && scope.secrets.length > 0 && holdsSecret(readFileSync(path), scope.secrets));
}

/** Returns the manifest's artifact, or nothing if it holds no change. */
function keep(manifest: Manifest, artifacts: Artifacts): string {
  const news = manifest.changes.length + changedOmissions(manifest).length > 0;
  return news ? storeManifest(manifest, artifacts) : "";
}

function changedOmissions({ omissions }: Manifest): string[] {
  return omissions.flatMap(({ path, stamp }) => (stamp && !path.endsWith("/") ? path : []));
}

/** From the mark in an artifact to a later one. Nothing, if the user has pruned the store since. */
async function changesBetween(left: string, to: Mark, store: SnapshotStore, artifacts: Artifacts): Promise<Manifest> {
  const from = Mark.decode(stored(artifacts, left));
  if (!(await store.has(from.snapshot))) return Manifest.create();
  return describeChanges(from, to, await store.changes(from.snapshot, to.snapshot, artifacts));
}

/** In a manifest, an omission keeps its stamp only if it is known to have changed. */
function describeChanges(mark: Mark, now: Snapshot, changes: Manifest["changes"]): Manifest {
  const earlier = new Map(mark.omissions.map((omission) => [omission.path, omission]));
  const later = new Map(now.omissions.map((omission) => [omission.path, omission]));
  const omissions = [...new Map([...earlier, ...later]).values()].flatMap((omission) => {
    const { path } = omission;
    if (earlier.get(path)?.stamp !== later.get(path)?.stamp) return { ...omission, appeared: !earlier.has(path) };
    return path.endsWith("/") ? { ...omission, stamp: "" } : [];
  });
  // A file that was there all along, and has only now stopped being left out, was not added.
  const wasOmitted = omittedBy(mark);
  return {
    changes: changes.filter(({ path, before }) => before || !wasOmitted(path)),
    omissions,
    sinceMs: mark.timeMs,
  };
}

function omittedBy({ omissions }: Mark): (path: string) => boolean {
  const paths = new Set(omissions.map(({ path }) => path));
  return (path): boolean =>
    paths.has(path) || [...path.matchAll(/\//g)].some(({ index }) => paths.has(path.slice(0, index + 1)));
}

/** Marks the changes that an undo must not reverse unasked. */
function attribute(
  { changes, omissions, sinceMs }: Manifest,
  workspace: string,
  byOthers: (atMs: number) => boolean,
): void {
  const vanished = omissions.some(({ path }) => !existsSync(join(workspace, path)));
  for (const change of changes) {
    const stats = change.after && lstatSync(join(workspace, change.path), { throwIfNoEntry: false });
    if (!stats) continue;
    // An old file in a new place may be the only copy of something that no snapshot held.
    const rescued = !change.before && vanished && stats.birthtimeMs < sinceMs;
    change.foreign = rescued || byOthers(stats.ctimeMs);
    change.theirs = !change.before && byOthers(stats.ctimeMs) && byOthers(stats.birthtimeMs);
  }
}
