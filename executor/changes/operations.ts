// All that the executor asks of a Session's thread. Recording and undoing wait for the disk, and the barrier holds a
// command until its thread answers, so no Session shares that thread with another.

import { existsSync } from "node:fs";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Comparison, SessionRef, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import { log } from "../../proto/rpc/log.ts";
import { messageOf, Refusal, required } from "../../proto/sys/errors.ts";
import { isWithin, sessionDirectory, worktreePath } from "../../proto/sys/paths.ts";
import { MIN_FILES_FOR_PROGRESS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import type { Barrier } from "./barrier/barrier.ts";
import { isSupported } from "./barrier/syscalls.ts";
import { ChangeSet, hasLog } from "./change-set.ts";
import { originalFiles } from "./check-files.ts";
import { decodePath, encodePath } from "./entry.ts";
import { labelOf, ownerOf, sessionOf } from "./label.ts";
import { LiveRecording } from "./record/live.ts";
import { classify } from "./report/classify.ts";
import { diffWorkspace } from "./report/survey.ts";
import { forget, prune, share } from "./store/budget.ts";
import { readMarkers, removeMarker } from "./store/markers.ts";
import { Store } from "./store/store.ts";
import { Tree, tokenOf } from "./tree.ts";
import { applySteps } from "./undo/apply.ts";
import { planUndo } from "./undo/plan.ts";
import { describeChanges, describePlan } from "./undo/undo.ts";
import { Workspace } from "./workspace.ts";
import { changesToApply } from "./worktree/apply.ts";
import { listFiles, readBase, writeBase } from "./worktree/base.ts";
import { type Fetch, fetchCommits, findFetches, listRepositories } from "./worktree/commits.ts";
import { type Delivered, deliver } from "./worktree/deliveries.ts";
import { sharedIn } from "./worktree/shared.ts";
import { answerForShared, unshare } from "./worktree/unshare.ts";

/** Whether a task or a server of the Session may be writing, behind the barrier or without it. */
export interface Background {
  barrier: boolean;
  scan: boolean;
}

/** The changes to take back: those of some recordings, or the opposite of those in the Session's worktree. */
export interface Subject {
  manifests: string[];
  worktree?: boolean;
}

/** What a file tool is about to do, by real paths. */
export type FileOperation = { access: "write" | "remove"; path: string } | { access: "move"; path: string; to: string };

export interface Restored {
  comparison: Comparison;
  failures: string[];
  /** A conflict stopped it before it had done anything. */
  isRefused: boolean;
}

export class Operations {
  readonly #home: string;
  /** Tells the caller how far a long operation is. It throws if the caller has cancelled. */
  readonly #progress: (text?: string) => void;
  #opened: Store | undefined;
  #barrier: Barrier | undefined;
  #live: LiveRecording | undefined;
  /** Shared directories that a command has tried to move. */
  readonly #unmoved = new Set<string>();

  constructor(home: string, progress: (text?: string) => void) {
    this.#home = home;
    this.#progress = progress;
  }

  /** Starts answering the calls that a seccomp listener gets. */
  async listen(listener: number): Promise<void> {
    const { Barrier } = await import("./barrier/barrier.ts");
    if (isSupported(process.arch)) this.#barrier = new Barrier(listener, process.arch);
    this.#connectBarrier();
  }

  /** Records what follows for the scope's stretch. With `scans`, it is for a command that has no barrier. */
  begin(scope: Scope, scans: boolean): void {
    if (!this.#live) this.#live = new LiveRecording(this.#workspace(scope), this.#progress);
    else if (this.#live.scope.segment !== scope.segment) {
      const next = this.#workspace(scope);
      for (const [path, mounted] of this.#live.workspace.tree.redirects) next.tree.redirects.set(path, mounted);
      this.#live.switchTo(next);
    }
    this.#connectBarrier();
    if (scans) this.#live.beginScan();
  }

  before(operation: FileOperation): void {
    const { workspace, recorder } = required(this.#live, "the recording");
    const inside = (real: string): string | undefined =>
      isWithin(workspace.scope.workspace, real) ? workspace.pathOf(real) : undefined;
    const path = inside(operation.path);
    const made = operation.access === "move" ? inside(operation.to) : path;
    recorder.process = 0;
    if (made) recorder.beforeDirectoriesOf(made);
    if (operation.access === "move") recorder.beforeMove(path, made);
    else if (path) recorder.before(operation.access, path);
  }

  /** Returns what the model is to be told of calls that the barrier has failed. */
  async settle(background: Background): Promise<string[]> {
    this.#live?.settle(background);
    const refusals = this.#barrier?.takeRefusals() ?? [];
    const unmoved = [...this.#unmoved].map(decodePath);
    this.#unmoved.clear();
    if (this.#live && unmoved.length > 0) await this.unshare(this.#live.scope, unmoved);
    return [
      ...refusals.map((why) => `[Qi refused a change, because it could not have undone it: ${why}]`),
      ...unmoved.map((path) => `[sandbox: ${path} could not be renamed, and now can. If a move failed, run it again]`),
    ];
  }

  redirect(places: [path: string, mounted: string][]): void {
    for (const [path, mounted] of places)
      this.#live?.workspace.tree.redirects.set(encodePath(path), encodePath(mounted));
  }

  async unshare(scope: Scope, paths: readonly string[]): Promise<void> {
    for (const shared of sharedIn(scope).filter(({ path }) => paths.includes(path))) {
      await unshare(this.#workspace(scope), shared);
      this.#live?.workspace.tree.redirects.delete(encodePath(shared.path));
    }
  }

  /** Leaves the thread ready for another Session. */
  end(): void {
    const live = this.#live;
    this.#live = undefined;
    this.#connectBarrier();
    this.#barrier?.takeRefusals();
    live?.close();
  }

  async workspaceDiff(scope: Scope, background: Background, goesOn: boolean): Promise<WorkspaceDiff> {
    this.#live?.settle(background);
    return diffWorkspace(this.#workspace(scope), goesOn);
  }

  /** `background` is absent while an effect is under way, whose changes then count as far as they have come. */
  async compare(scope: Scope, subject: Subject, wantsDiff: boolean, background?: Background): Promise<Comparison> {
    if (background) this.#live?.settle(background);
    const { set, fetches } = await this.#load(scope, subject, !wantsDiff);
    const comparison = wantsDiff ? describeChanges(set) : describePlan(set, await planUndo(set, false));
    return withFetches(comparison, fetches);
  }

  /** With `whole`, a conflict in a source file stops all of it. */
  async restore(
    scope: Scope,
    subject: Subject,
    { force, whole }: { force: boolean; whole: boolean },
  ): Promise<Restored> {
    const { recorder } = required(this.#live, "the recording");
    const { set, fetches, worktree } = await this.#load(scope, subject, true);
    const { workspace } = set;
    const plan = await planUndo(set, force);
    if (whole && [...plan.conflicts, ...plan.refused].some((path) => set.isSource(path)))
      return { comparison: describePlan(set, plan), failures: [], isRefused: true };
    recorder.process = 0;
    for (const fetch of fetches) await fetchCommits(required(worktree, "the worktree"), workspace, fetch, recorder);
    const progress = (done: number, all: number): void => {
      if (all >= MIN_FILES_FOR_PROGRESS) this.#tell(`${done} of ${all} files and directories`);
    };
    const applied = applySteps({ tree: workspace.tree, store: workspace.store, recorder, progress }, plan.steps);
    const comparison = withFetches(describePlan(set, plan, { ...applied, force }), fetches);
    return { comparison, failures: applied.failures, isRefused: false };
  }

  /** Puts the checks' own files back as they were, in a throwaway copy of the workspace. */
  async restoreCheckFiles(scope: Scope, copy: string): Promise<void> {
    const workspace = this.#workspace(scope);
    const own = [labelOf(scope).id].filter((id) => hasLog(workspace, id));
    const set = ChangeSet.load(workspace, [...new Set([...scope.manifests, ...own])]);
    await classify(set);
    const tree = new Tree(copy);
    const steps = originalFiles(set).map(({ path, before, metadata }) => ({
      path,
      now: tree.look(path),
      target: before,
      keepsContent: metadata,
    }));
    const { failures, overtaken } = applySteps({ tree, store: workspace.store }, steps);
    const problems = [...failures, ...overtaken.map((path) => `${decodePath(path)} could not be put back`)];
    if (problems.length > 0) throw new ToolFailure("NOT_RESTORED", problems.join("\n"));
  }

  /** For a worktree that has just been made. */
  async noteBase(scope: Scope): Promise<void> {
    const worktree = this.#workspace(scope);
    const files = listFiles(worktree);
    writeBase(worktree, [...files, ...(await listRepositories(worktree, files))]);
  }

  /** For a file that has just been copied from the origin into the worktree, with its time. */
  noteCopy(scope: Scope, real: string): void {
    const worktree = this.#workspace(scope);
    const path = worktree.pathOf(real);
    if (readBase(worktree))
      writeBase(worktree, [{ path, entry: worktree.tree.look(path), token: tokenOf(worktree.tree.stat(path)) }]);
  }

  deliver(scope: Scope, parent: SessionRef): Promise<Delivered> {
    const source = this.#workspace({ ...scope, workspace: scope.source || scope.origin });
    return deliver(this.#worktree(scope), source, parent);
  }

  /** Ends the recordings that an executor left when it died. */
  recover(): void {
    for (const marker of readMarkers(this.#store.directory)) {
      try {
        // A workspace that is away, as on a disk that is not mounted, must not be taken for emptied.
        if (existsSync(marker.scope.workspace)) LiveRecording.recover(this.#workspace(marker.scope));
      } catch (error) {
        log("error", `A recording could not be ended: ${messageOf(error)}`);
      }
      removeMarker(this.#store.directory, marker.recording);
    }
  }

  share(from: SessionRef, to: SessionRef): void {
    share(this.#store, ownerOf(from), ownerOf(to));
  }

  forget(session: SessionRef): void {
    forget(this.#store, [ownerOf(session)]);
  }

  prune(): void {
    prune(this.#store, (owner) => {
      const session = sessionOf(owner);
      return ["sessions", "archives"].some((shelf) => existsSync(sessionDirectory(this.#home, session, shelf)));
    });
  }

  get #store(): Store {
    this.#opened ??= new Store(this.#home);
    return this.#opened;
  }

  #workspace(scope: Scope): Workspace {
    return new Workspace(this.#home, this.#store, scope);
  }

  #worktree(scope: Scope): Workspace {
    const workspace = worktreePath(this.#home, required(scope.session, "session"));
    if (!existsSync(workspace)) throw new Refusal(`The worktree ${workspace} is gone. Drop it.`);
    return this.#workspace({ ...scope, workspace });
  }

  /** With `forUndo`, the shared directories that the changes lie in are copied, so that those can be taken back. */
  async #load(
    scope: Scope,
    subject: Subject,
    forUndo: boolean,
  ): Promise<{ set: ChangeSet; fetches: Fetch[]; worktree?: Workspace }> {
    const workspace = this.#workspace(scope);
    if (subject.worktree) {
      const worktree = this.#worktree(scope);
      return {
        set: await changesToApply(worktree, workspace),
        worktree,
        fetches: await findFetches(worktree, workspace),
      };
    }
    const set = ChangeSet.load(workspace, subject.manifests);
    await classify(set);
    const paths = [...set.histories.keys()];
    const isTouched = (directory: string): boolean => paths.some((path) => isWithin(encodePath(directory), path));
    const touched = sharedIn(scope).flatMap(({ path }) => (forUndo && isTouched(path) ? path : []));
    await this.unshare(scope, touched);
    return { set, fetches: [] };
  }

  /** An undo that has begun goes on to its end, whether or not its caller still listens. */
  #tell(text: string): void {
    try {
      this.#progress(text);
    } catch {}
  }

  #connectBarrier(): void {
    if (!this.#barrier) return;
    this.#barrier.destination = this.#live;
    if (!this.#live) return;
    const { workspace, recorder } = this.#live;
    this.#barrier.answerFirst = (access, paths): number | undefined =>
      answerForShared(workspace, recorder, { access, paths }, this.#unmoved);
    recorder.isBusy = this.#barrier.isBusy;
    this.#store.onPause = this.#barrier.takeWaiting;
  }
}

/** Adds the refs that applying a worktree makes. */
function withFetches(comparison: Comparison, fetches: readonly Fetch[]): Comparison {
  return { ...comparison, fetched: fetches.flatMap(({ refs }) => refs) };
}
