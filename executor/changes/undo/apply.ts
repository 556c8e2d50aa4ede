// Carries out an undo's steps. Each file is replaced whole, by a rename, so a crash leaves it in one state or the
// other, and running the undo again finishes it. The recorder is told of every step, which is what a redo reverses.

import { execFileSync } from "node:child_process";
import {
  chmodSync,
  closeSync,
  constants,
  copyFileSync,
  fsyncSync,
  lchownSync,
  linkSync,
  mkdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  utimesSync,
} from "node:fs";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { failpoint } from "../../../proto/sys/failpoints.ts";
import { ancestorsOf, childOf, decodePath, type Entry, kindOf, parentOf, permissionsOf } from "../entry.ts";
import type { WriteRecorder } from "../record/writes.ts";
import { wholeFileOf, writeContent } from "../store/contents.ts";
import { isMoved } from "../store/recording.ts";
import type { Store } from "../store/store.ts";
import type { Tree } from "../tree.ts";
import { GitLocks } from "./locks.ts";
import type { Step } from "./step.ts";

export interface Applied {
  /** Paths that changed after the undo was planned, and so were left alone. */
  overtaken: string[];
  /** Each has the path and the reason. */
  failures: string[];
}

export interface Destination {
  tree: Tree;
  store: Store;
  /** Absent for a throwaway copy. */
  recorder?: Pick<WriteRecorder, "before">;
  progress?(done: number, all: number): void;
}

const TEMPORARY = ".qi-restoring";

/** It goes on past a step that fails. Throws, with nothing done, if git is at work in a repository. */
export function applySteps(destination: Destination, steps: readonly Step[]): Applied {
  const locks = new GitLocks(destination.tree, steps);
  try {
    return new Applier(destination, locks).apply(steps);
  } finally {
    locks.releaseAll();
  }
}

class Applier {
  readonly #destination: Destination;
  readonly #tree: Tree;
  readonly #locks: GitLocks;
  readonly #result: Applied = { overtaken: [], failures: [] };
  readonly #abandoned = new Set<Step>();
  /** By inode, what files with several names have been given in place. */
  readonly #shared = new Map<number, Entry>();

  constructor(destination: Destination, locks: GitLocks) {
    this.#destination = destination;
    this.#tree = destination.tree;
    this.#locks = locks;
  }

  apply(steps: readonly Step[]): Applied {
    const parentsFirst = steps.toSorted((a, b) => (a.path < b.path ? -1 : 1));
    const removals = parentsFirst.filter(makesWay).reverse();
    const additions = parentsFirst.filter(({ target }) => target);
    let done = 0;
    const advance = (): void => {
      done += 1;
      this.#destination.progress?.(done, removals.length + additions.length);
    };
    for (const step of removals) this.#attempt(step, () => this.#remove(step), advance);
    for (const step of additions) this.#attempt(step, () => this.#put(step), advance);
    // A directory's mode may keep its owner out, so it is set last.
    for (const step of additions.filter(({ target }) => kindOf(target) === "directory").reverse())
      this.#attempt(step, () => this.#setMetadata(this.#tree.locate(step.path), step));
    if (this.#destination.recorder) this.#sync(additions.filter(({ keepsTime }) => !keepsTime));
    return this.#result;
  }

  #attempt(step: Step, act: () => void, then?: () => void): void {
    try {
      if (!this.#abandoned.has(step)) this.#tree.withAccess(parentOf(step.path), act);
    } catch (error) {
      this.#abandoned.add(step);
      this.#result.failures.push(`${decodePath(step.path)}: ${messageOf(error)}`);
    }
    then?.();
  }

  /** Says whether the path still has what the plan saw. If not, the step is given up. */
  #finds(step: Step, expected: Entry | undefined): boolean {
    this.#tree.refresh();
    const found = this.#tree.look(step.path);
    const isTwin = !found && !expected && this.#tree.isDirectory(parentOf(step.path)) && this.#tree.lstat(step.path);
    const isSame =
      kindOf(found) === kindOf(expected) && !isTwin && (kindOf(found) !== "file" || this.#isSameFile(found, expected));
    if (isSame) return true;
    this.#abandoned.add(step);
    this.#result.overtaken.push(step.path);
    return false;
  }

  #isSameFile(found: Entry | undefined, expected: Entry | undefined): boolean {
    if (!found || found.inode !== expected?.inode) return false;
    return this.#shared.has(found.inode) || (found.size === expected.size && found.mtime === expected.mtime);
  }

  #remove(step: Step): void {
    const { path, now, target } = step;
    if (this.#locks.hasRemoved(path) || !this.#finds(step, now)) return;
    this.#destination.recorder?.before("remove", path);
    try {
      (kindOf(now) === "directory" ? rmdirSync : unlinkSync)(this.#tree.locate(path));
    } catch (error) {
      // Something has just been put into the directory.
      if (target || codeOf(error) !== "ENOTEMPTY") throw error;
    }
    if (!target) this.#locks.release(path);
  }

  #put(step: Step): void {
    const { path, now, keepsContent } = step;
    const target = step.target as Entry;
    const { recorder } = this.#destination;
    const place = this.#tree.locate(path);
    if (!this.#finds(step, makesWay(step) ? undefined : now)) return;
    this.#makeParents(path);
    const isShared = kindOf(now) === "file" && this.#tree.lstat(path)?.nlink !== 1n;
    if (kindOf(target) === "directory") {
      recorder?.before(kindOf(now) === "directory" ? "metadata" : "create", path);
      if (kindOf(now) !== "directory") this.#makeDirectory(place, target);
    } else if (keepsContent) {
      recorder?.before("metadata", path);
      this.#setMetadata(place, step);
      if (now && isShared) this.#shared.set(now.inode, target);
    } else if (isShared && recorder && this.#mayRewrite(now, target)) this.#rewrite(step, target);
    else this.#replace(step, target);
    this.#locks.release(path);
  }

  /** It gets its mode at once, since an undo that finds it there after a crash takes the mode for the user's. */
  #makeDirectory(place: Buffer, target: Entry): void {
    const mode = permissionsOf(target) | 0o700;
    mkdirSync(place, mode);
    chmodSync(place, mode);
  }

  #makeParents(path: string): void {
    for (const directory of this.#tree.isDirectory(parentOf(path)) ? [] : ancestorsOf(path)) {
      this.#tree.refresh();
      if (this.#tree.isDirectory(directory)) continue;
      this.#destination.recorder?.before("create", directory);
      mkdirSync(this.#tree.locate(directory));
    }
  }

  #replace(step: Step, target: Entry): void {
    const { recorder } = this.#destination;
    this.#withDraft(step, target, (draft) => {
      this.#setMetadata(draft, step);
      recorder?.before(step.now && !makesWay(step) ? "remove" : "create", step.path);
      failpoint("before undo renames a file", step.path);
      renameSync(draft, this.#tree.locate(step.path));
    });
  }

  /** It must still be the original's inode, and none of its other names may have been given other content. */
  #mayRewrite(now: Entry | undefined, target: Entry): boolean {
    const given = this.#shared.get(target.inode) ?? target;
    return kindOf(target) === "file" && target.inode === now?.inode && given.hash === target.hash;
  }

  /** A file that was written in place is restored in place, since its other names may lie outside the workspace. */
  #rewrite(step: Step, target: Entry): void {
    const place = this.#tree.locate(step.path);
    this.#destination.recorder?.before("write", step.path);
    this.#withDraft(step, target, (draft) => {
      this.#tree.withAccess(step.path, () => copyFileSync(draft, place));
    });
    this.#setMetadata(place, step);
    this.#shared.set(target.inode, target);
  }

  /** Makes the target beside its place, under a name that the next undo reuses if this one is cut short. */
  #withDraft({ path }: Step, target: Entry, use: (draft: Buffer) => void): void {
    const { store } = this.#destination;
    const draft = this.#tree.locate(childOf(parentOf(path), TEMPORARY));
    rmSync(draft, { force: true });
    try {
      if (target.target !== undefined) symlinkSync(Buffer.from(target.target, "latin1"), draft);
      else if (target.file && isMoved(target.file) && this.#destination.recorder)
        linkSync(wholeFileOf(store, target.file), draft);
      else if (kindOf(target) === "file") writeContent(store, target, draft);
      else if ((target.mode & constants.S_IFMT) === constants.S_IFIFO) makePipe(draft);
      // A socket or a device means nothing without what made it.
      else return;
      use(draft);
    } catch (error) {
      rmSync(draft, { force: true });
      throw error;
    }
    rmSync(draft, { force: true });
  }

  #setMetadata(place: Buffer, { target, keepsTime }: Step): void {
    if (!target) return;
    try {
      if (target.uid !== process.getuid?.() || target.gid !== process.getgid?.())
        lchownSync(place, target.uid, target.gid);
    } catch {
      // Only root may give a file away.
    }
    if (kindOf(target) === "link") return;
    chmodSync(place, permissionsOf(target));
    // Half a microsecond more keeps the time from being rounded down.
    if (keepsTime && kindOf(target) === "file" && target.mtime)
      utimesSync(place, new Date(), (target.mtime + 0.5) / 1e6);
  }

  #sync(steps: readonly Step[]): void {
    const files = steps.filter((step) => kindOf(step.target) === "file" && !this.#abandoned.has(step));
    for (const path of new Set([...files.map((step) => step.path), ...files.map((step) => parentOf(step.path))])) {
      const descriptor = this.#tree.open(path);
      fsyncSync(descriptor);
      closeSync(descriptor);
    }
  }
}

/** The path goes as input, since an argument would have to be UTF-8. */
function makePipe(place: Buffer): void {
  execFileSync("xargs", ["-0", "mkfifo"], { input: place });
}

/** Whether what is there must go first. One file replaces another by a rename. */
function makesWay({ now, target }: Step): boolean {
  return now !== undefined && (!target || (kindOf(now) === "directory") !== (kindOf(target) === "directory"));
}
