// The operations that the executor can call on a Session's worker thread. Recording and undo use blocking I/O, and the
// write barrier suspends a command until the thread responds, so each Session has its own thread.

import { existsSync } from "node:fs";
import { createGlobTest, escapePattern } from "../../proto/domain/path-patterns.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { CheckRunFiles } from "../../proto/gen/qi/v1/checks.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Check, Comparison, SessionRef, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { isWithin, sessionDirectory, worktreePath } from "../../proto/sys/paths.ts";
import { logFailure, logIfBug } from "../base/bugs.ts";
import { MIN_FILES_FOR_PROGRESS } from "../base/limits.ts";
import { resolveTrusted } from "../files/pinned-paths.ts";
import type { FileStates } from "../files/stamp.ts";
import { decodePath, encodePath } from "../files/tree/encoded-paths.ts";
import { changeTokenOf } from "../files/tree/file-tree.ts";
import type { Confinement } from "../sandbox/landlock/confinement.ts";
import { isSupportedArchitecture } from "../sandbox/seccomp/syscalls.ts";
import { listSharedIn } from "../sandbox/shared-dependencies.ts";
import type { FoundText } from "../secrets/tracked-files.ts";
import type { Barrier } from "./barrier/barrier.ts";
import type { HeadPosition } from "./change.ts";
import { ChangeSet } from "./change-set.ts";
import { stampIgnoredFiles } from "./check-files/ignored-files.ts";
import { hasAlteredPackages } from "./check-files/packages.ts";
import { diffCheckFiles, prepareView, restorePackages, snapshotOfRun } from "./check-files/prepare-view.ts";
import { Snapshots } from "./check-files/snapshots.ts";
import { findVariableNearSkip } from "./check-files/test-search.ts";
import { enterSegment } from "./check-files/unaccepted.ts";
import { filterUsersTexts } from "./check-files/users-texts.ts";
import { type BuiltTree, buildTree, findStartingPosition, type TreeRequest } from "./commit/build-tree.ts";
import { hasSameFiles, prepareCommitView, prepareRepositoryView } from "./commit/commit-view.ts";
import type { TracedGit } from "./git-trace.ts";
import { type BackgroundWriters, LiveRecording } from "./record/live-recording.ts";
import { ownerNameOf, parseOwnerName, recordingIdentityOf } from "./recording-identity.ts";
import { classifyPaths } from "./report/classify.ts";
import { listEarlierStates } from "./report/earlier-states.ts";
import { diffWorkspace } from "./report/workspace-diff.ts";
import { forgetSessions, pruneStore, shareRecordings } from "./store/budget.ts";
import { readMarkers, removeMarker } from "./store/live-markers.ts";
import { Standings } from "./store/standings.ts";
import { Store } from "./store/store.ts";
import { applySteps } from "./undo/apply.ts";
import { describeChanges, describePlan } from "./undo/describe.ts";
import { planUndo } from "./undo/plan.ts";
import { ScannedGit } from "./undo/scanned-git.ts";
import { takeBackGitChanges } from "./undo/take-back.ts";
import { Workspace } from "./workspace.ts";
import { changesToApply } from "./worktree/apply.ts";
import { listFiles, readBase, writeBase } from "./worktree/base-listing.ts";
import { type ChildChanges, exportChildChanges } from "./worktree/child-changes.ts";
import { type CommitFetch, fetchCommits, findFetches, listRepositories } from "./worktree/commits.ts";
import { copyInShared, interceptSharedCall } from "./worktree/copy-shared-dependencies.ts";

/** Selects what to undo: some recordings, or the inverse of the worktree's changes (which applies the worktree). */
export interface UndoSubject {
  /** The ids of the recordings, which the protocol calls manifests. */
  manifests: string[];
  worktree?: boolean;
}

/** Without `diff`, a comparison is a dry run of the undo. With `exact` too, its patch is the one that git can apply. */
export interface WantedComparison {
  diff: boolean;
  exact: boolean;
}

/** What a file tool is about to do, by real paths. */
export type FileOperation = { access: "write" | "remove"; path: string } | { access: "move"; path: string; to: string };

export interface RestoreOutcome {
  comparison: Comparison;
  failures: string[];
  /** A conflict stopped the restore before it had done anything. */
  isRefused: boolean;
}

export class Operations {
  readonly #home: string;
  /** Reports a long operation's progress to the caller. It throws if the caller has cancelled. */
  readonly #progress: (text?: string) => void;
  #openedStore: Store | undefined;
  #barrier: Barrier | undefined;
  /** The recording that is open, if any. */
  #live: LiveRecording | undefined;
  /** The shared dependency directories that a command failed to rename, because they are mount points. */
  readonly #refusedMoves = new Set<string>();
  readonly #snapshots = new Snapshots();

  constructor(home: string, progress: (text?: string) => void) {
    this.#home = home;
    this.#progress = progress;
  }

  /** Starts the write barrier on a seccomp listener's descriptor. */
  async listen(listener: number): Promise<void> {
    (await this.#openBarrier()).listen(listener);
  }

  /** Prepares to supervise a Landlock sandbox, and returns the channel for its launcher. */
  async supervise(confinement: Confinement, isRecorded: boolean): Promise<number> {
    return (await this.#openBarrier()).supervise(confinement, isRecorded);
  }

  /**
   * Starts recording for the scope's Run segment. Set `scans` before a command that runs without the write barrier, so
   * that its changes are found by scanning the workspace.
   */
  async begin(scope: Scope, scans: boolean): Promise<void> {
    if (this.#live?.scope.segment !== scope.segment) {
      await enterSegment(this.#workspace(scope));
      new Standings(this.#store).reopen(recordingIdentityOf(scope).id);
    }
    if (!this.#live) {
      this.#live = new LiveRecording(this.#workspace(scope), this.#progress);
    } else if (this.#live.scope.segment !== scope.segment) {
      const next = this.#workspace(scope);
      for (const [path, mounted] of this.#live.workspace.tree.redirects) next.tree.redirects.set(path, mounted);
      this.#live.switchTo(next);
    }
    this.#connectBarrier();
    if (scans) this.#live.beginScan();
  }

  /** Says which paths or globs the effect under way edits by hand. */
  noteEdits(edits: string[]): void {
    this.#live?.noteEdits(edits);
  }

  /** Backs up the files that a file tool is about to change. */
  before(operation: FileOperation): void {
    const { workspace, recorder } = required(this.#live, "the recording");
    const inside = (real: string): string | undefined =>
      isWithin(workspace.scope.workspace, real) ? workspace.pathOf(real) : undefined;
    const path = inside(operation.path);
    const createdPath = operation.access === "move" ? inside(operation.to) : path;
    recorder.expectOwnWrites();
    this.noteEdits([path, createdPath].flatMap((each) => (each ? escapePattern(decodePath(each)) : [])));
    if (createdPath) recorder.beforeDirectoriesOf(createdPath);
    if (operation.access === "move") recorder.beforeMove(path, createdPath);
    else if (path) recorder.before(operation.access, path);
  }

  /**
   * Flushes all changes so far to the recording. Returns notes for the model about syscalls that the barrier failed.
   */
  async settle(background: BackgroundWriters): Promise<string[]> {
    this.#live?.settle(background);
    this.#barrier?.gitAttempts.clear();
    const refusals = this.#barrier?.takeRefusals() ?? [];
    const refusedMoves = [...this.#refusedMoves].map(decodePath);
    this.#refusedMoves.clear();
    if (this.#live && refusedMoves.length > 0) await this.copyInShared(this.#live.scope, refusedMoves);
    return [
      ...refusals.map((why) => `[Qi refused a change, because it could not have undone it: ${why}]`),
      ...refusedMoves.map(
        (path) => `[sandbox: ${path} could not be renamed, and now can. If a move failed, run it again]`,
      ),
    ];
  }

  /** Lists the files of the working tree that git has tried to change during the effect under way. Only a scan needs `traced`. */
  async listGitAttempts(background: BackgroundWriters, traced: TracedGit | undefined): Promise<string[]> {
    if (!traced || !this.#live) return this.#barrier?.gitAttempts.list() ?? [];
    return new ScannedGit(this.#live.workspace, this.#live.readEffect(background).ended).listAttempts(traced);
  }

  takeBackGitChanges(background: BackgroundWriters, isScanned: boolean): Promise<string[]> {
    return takeBackGitChanges(required(this.#live, "the recording"), background, isScanned);
  }

  /** Makes the recorder read each shared dependency directory from the place where its overlay is mounted. */
  setSharedMounts(mounts: [path: string, mounted: string][]): void {
    for (const [path, mounted] of mounts) {
      this.#live?.workspace.tree.redirects.set(encodePath(path), encodePath(resolveTrusted(mounted)));
    }
  }

  /** Replaces those of the worktree's shared dependency directories with private copies. */
  async copyInShared(scope: Scope, paths: readonly string[]): Promise<void> {
    for (const shared of listSharedIn(scope).filter(({ path }) => paths.includes(path))) {
      await copyInShared(this.#workspace(scope), shared);
      this.#live?.workspace.tree.redirects.delete(encodePath(shared.path));
    }
  }

  /** Closes the recording, and resets the thread so that another Session can use it. */
  end(): void {
    const live = this.#live;
    this.#live = undefined;
    this.#connectBarrier();
    this.#barrier?.takeRefusals();
    this.#barrier?.gitAttempts.clear();
    this.#barrier?.stopSupervising();
    this.#snapshots.forget();
    live?.close();
  }

  /**
   * With `mayGrow`, a background task may still add to the recording. `background` is undefined while an effect is in
   * progress, as for `compare`.
   */
  async workspaceDiff(scope: Scope, mayGrow: boolean, background?: BackgroundWriters): Promise<WorkspaceDiff> {
    if (background) this.#live?.settle(background);
    const workspace = this.#workspace(scope);
    const describeForChecks = (own: ChangeSet): Promise<Partial<WorkspaceDiff>> =>
      this.#snapshots.describe(workspace, own, mayGrow);
    return diffWorkspace(workspace, { mayGrow, describeForChecks });
  }

  /**
   * Returns the subject's diff, or else a dry run of undoing it. `background` is undefined while an effect is in
   * progress, and its changes are then included as far as they have got.
   */
  async compare(
    scope: Scope,
    subject: UndoSubject,
    { diff, exact }: WantedComparison,
    background?: BackgroundWriters,
  ): Promise<Comparison> {
    if (background) this.#live?.settle(background);
    const { set, fetches } = await this.#load(scope, subject, !diff);
    const comparison = diff ? describeChanges(set, exact) : describePlan(set, await planUndo(set, false));
    return withFetches(comparison, fetches);
  }

  /** Undoes the subject. With `whole`, it is all or nothing: a conflict in any source file aborts it. */
  async restore(
    scope: Scope,
    subject: UndoSubject,
    { force, whole }: { force: boolean; whole: boolean },
  ): Promise<RestoreOutcome> {
    const { recorder } = required(this.#live, "the recording");
    const { set, fetches, worktree } = await this.#load(scope, subject, true);
    const { workspace } = set;
    const plan = await planUndo(set, force);
    if (whole && [...plan.conflicts, ...plan.refused].some((path) => set.isSource(path))) {
      return { comparison: describePlan(set, plan), failures: [], isRefused: true };
    }
    const standings = new Standings(this.#store);
    const { id } = recordingIdentityOf(scope);
    standings.noteRedo(subject.manifests, id);
    recorder.expectOwnWrites();
    for (const fetch of fetches) await fetchCommits(required(worktree, "the worktree"), workspace, fetch, recorder);
    const progress = (done: number, all: number): void => {
      if (all >= MIN_FILES_FOR_PROGRESS) this.#reportProgress(`${done} of ${all} files and directories`);
    };
    const applied = applySteps({ tree: workspace.tree, store: workspace.store, recorder, progress }, plan.steps);
    if (worktree) standings.move(worktree.scope.workspace, scope.workspace);
    const left = [plan.conflicts, plan.refused, applied.failures, applied.changedMeanwhile].flat();
    if (left.length === 0) standings.noteUndo(subject.manifests, id);
    const comparison = withFetches(describePlan(set, plan, { ...applied, force }), fetches);
    return { comparison, failures: applied.failures, isRefused: false };
  }

  /** Returns the snapshot of the files that such a run of the check would have now. */
  snapshotOfRun(scope: Scope, check: Check, files: CheckRunFiles): Promise<string> {
    return snapshotOfRun(this.#workspace(scope), check, files);
  }

  /** Turns a throwaway view of the workspace, at `directory`, into the files for one run of the check. */
  prepareView(scope: Scope, check: Check, files: Exclude<CheckRunFiles, "final">, directory: string): Promise<string> {
    return prepareView(this.#workspace(scope), check, files, directory);
  }

  stampIgnoredFiles(scope: Scope, files: CheckRunFiles): Promise<string | undefined> {
    return stampIgnoredFiles(this.#workspace(scope), files);
  }

  hasAlteredPackages(scope: Scope): Promise<boolean> {
    return hasAlteredPackages(this.#workspace(scope));
  }

  restorePackages(scope: Scope, directory: string): Promise<boolean> {
    return restorePackages(this.#workspace(scope), directory);
  }

  listEarlierStates(scope: Scope): FileStates {
    return listEarlierStates(this.#workspace(scope));
  }

  findStartingPosition(scope: Scope, recordings: string[]): HeadPosition | undefined {
    return findStartingPosition(this.#workspace(scope), recordings);
  }

  buildTree(scope: Scope, request: TreeRequest): Promise<BuiltTree> {
    return buildTree(this.#workspace(scope), request);
  }

  hasSameFiles(scope: Scope, commit: string, snapshot: string, isEarlier: boolean): Promise<boolean> {
    return hasSameFiles(this.#workspace(scope), commit, snapshot, isEarlier);
  }

  /** Turns a throwaway view of the workspace, at `directory`, into a commit's files. */
  prepareCommitView(scope: Scope, commit: string, directory: string): Promise<void> {
    return prepareCommitView(this.#workspace(scope), commit, directory);
  }

  /** Does the same for the rest of the repository, in a throwaway view of all of it. */
  prepareRepositoryView(scope: Scope, commit: string, directory: string): Promise<void> {
    return prepareRepositoryView(this.#workspace(scope), commit, directory);
  }

  diffCheckFiles(scope: Scope, check: Check): Promise<string> {
    return diffCheckFiles(this.#workspace(scope), check);
  }

  filterUsersTexts(scope: Scope, found: FoundText[]): Promise<FoundText[]> {
    return filterUsersTexts(this.#workspace(scope), found);
  }

  findVariableNearSkip(scope: Scope, variables: string[]): Promise<string | undefined> {
    return findVariableNearSkip(this.#workspace(scope), variables, createGlobTest(scope.checkFiles?.tests ?? []));
  }

  /** Lists the files of a worktree that has just been made, for later comparison. That is its "base listing". */
  async writeBaseListing(scope: Scope): Promise<void> {
    const worktree = this.#workspace(scope);
    const files = listFiles(worktree);
    writeBase(worktree, [...files, ...(await listRepositories(worktree, files))]);
  }

  /** Adds a file to the base listing after it was copied, with its mtime, from the user's directory to the worktree. */
  addToBaseListing(scope: Scope, real: string): void {
    const worktree = this.#workspace(scope);
    const path = worktree.pathOf(real);
    if (!readBase(worktree)) return;
    const { tree } = worktree;
    writeBase(worktree, [{ path, entry: tree.entryAt(path), token: changeTokenOf(tree.stat(path)) }]);
  }

  exportChildChanges(scope: Scope, parent: SessionRef): Promise<ChildChanges> {
    const source = this.#workspace({ ...scope, workspace: scope.parentWorktree || scope.origin });
    return exportChildChanges(this.#worktree(scope), source, parent);
  }

  /** Finalises the recordings that a crashed executor left open. */
  recover(): void {
    for (const marker of readMarkers(this.#store.directory)) {
      try {
        // A missing workspace, as on an unmounted disk, must not be recorded as a deletion of all its files.
        if (existsSync(marker.scope.workspace)) LiveRecording.recover(this.#workspace(marker.scope));
      } catch (error) {
        logFailure("A recording could not be ended", error);
      }
      removeMarker(this.#store.directory, marker.recording);
    }
  }

  /** Makes a forked Session a co-owner of its parent's recordings. */
  share(from: SessionRef, to: SessionRef): void {
    shareRecordings(this.#store, ownerNameOf(from), ownerNameOf(to));
  }

  /** Deletes the recordings that only this Session owns. */
  forget(session: SessionRef): void {
    forgetSessions(this.#store, [ownerNameOf(session)]);
  }

  /** Drops the caches, and the recordings of Sessions that no longer exist. */
  prune(): void {
    pruneStore(this.#store, (owner) => {
      const session = parseOwnerName(owner);
      return ["sessions", "archives"].some((folder) => existsSync(sessionDirectory(this.#home, session, folder)));
    });
  }

  get #store(): Store {
    this.#openedStore ??= new Store(this.#home);
    return this.#openedStore;
  }

  #workspace(scope: Scope): Workspace {
    return new Workspace(this.#home, this.#store, scope);
  }

  #worktree(scope: Scope): Workspace {
    const session = required(scope.session, "session");
    const workspace = worktreePath(this.#home, session);
    if (!existsSync(workspace)) throw refusal("worktreeGone", { path: workspace, session: session.id });
    return this.#workspace({ ...scope, workspace });
  }

  /**
   * Loads the subject's changes. With `forUndo`, it also copies into the worktree each shared dependency directory that
   * they touch, because an undo can only write to a private copy.
   */
  async #load(
    scope: Scope,
    subject: UndoSubject,
    forUndo: boolean,
  ): Promise<{ set: ChangeSet; fetches: CommitFetch[]; worktree?: Workspace }> {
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
    await classifyPaths(set);
    const paths = [...set.histories.keys()];
    const isTouched = (directory: string): boolean => paths.some((path) => isWithin(encodePath(directory), path));
    const touched = listSharedIn(scope).flatMap(({ path }) => (forUndo && isTouched(path) ? path : []));
    await this.copyInShared(scope, touched);
    return { set, fetches: [] };
  }

  /** Ignores cancellation, because an undo that has started must run to completion. */
  #reportProgress(text: string): void {
    try {
      this.#progress(text);
    } catch (error) {
      logIfBug(error);
    }
  }

  async #openBarrier(): Promise<Barrier> {
    const { arch } = process;
    if (!isSupportedArchitecture(arch)) throw refusal("noSandboxForPlatform", { platform: arch });
    const { Barrier } = await import("./barrier/barrier.ts");
    this.#barrier ??= new Barrier(arch);
    this.#connectBarrier();
    return this.#barrier;
  }

  #connectBarrier(): void {
    if (!this.#barrier) return;
    this.#barrier.liveRecording = this.#live;
    if (!this.#live) return;
    const { workspace, recorder } = this.#live;
    this.#barrier.intercept = (access, paths): number | undefined =>
      interceptSharedCall(workspace, recorder, { access, paths }, this.#refusedMoves);
    recorder.mayStillBeWriting = this.#barrier.mayStillBeWriting;
    this.#store.onYield = this.#barrier.receiveWaitingCalls;
  }
}

/** Adds the refs that applying a worktree would create. */
function withFetches(comparison: Comparison, fetches: readonly CommitFetch[]): Comparison {
  return { ...comparison, fetched: fetches.flatMap(({ refs }) => refs) };
}
