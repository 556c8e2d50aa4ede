// Computes a sandbox's layout: what it mounts, hides and makes read-only (see layout.ts). This runs before each
// command, because an editor that saves by rename detaches the mask that was mounted over a file.
//
// A "target" is a path inside the sandbox, and a "source" is the host path that backs it. The workspace's target is
// `scope.origin` and its source is `scope.workspace`; they differ only in a worktree. A repository's `top` is its root,
// and `common` is its main git directory.

import { existsSync, readlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy } from "../../proto/gen/qi/v1/types.ts";
import { isWithin, privateDirectories } from "../../proto/sys/paths.ts";
import { MAX_PROTECTED_PATHS } from "../base/limits.ts";
import { GitReader } from "../files/git/reader.ts";
import {
  findProjectRepository,
  findRepository,
  listGitDirectories,
  listOtherWorktrees,
  locateRepository,
  makeSourceLocator,
  type Repository,
  type SourceLocator,
} from "../files/git/repository.ts";
import { listAncestors, rebasePath, tryLstat, tryRealpath } from "../files/path-info.ts";
import type { Finding } from "../files/protected-paths.ts";
import { type PathRules, pathRulesOf } from "../files/sensitive.ts";
import { listHistory } from "../secrets/history.ts";
import { findProtectedPaths } from "./find-protected.ts";
import { isShownIn, type Layout, type LayoutOptions, type Mount, sortByDepth, treeOf } from "./layout.ts";
import { listHostSockets, type PathMask, PathMasks, stripCredentials } from "./masks.ts";
import { refuseNonUtf8Secrets } from "./non-utf8-paths.ts";
import type { UnmountablePath } from "./unmountable-paths.ts";
import { followLinks, hasLinkIn } from "./view/links.ts";
import { View, type ViewAudience } from "./view/view.ts";

/** Changing one of these would let a command start a process outside the sandbox later. */
const GIT_CONTROL_FILES = ["config", "config.worktree", "hooks", "commondir", "gitdir"];

/** A prefetched layout that is older than this when its command starts is worked out again. */
const MAX_PREFETCH_AGE_MS = 20;

/** Builds the layouts for one segment of a Run. */
export class LayoutBuilder {
  readonly masks: PathMasks;
  readonly #home: string;
  readonly #scope: Scope;
  readonly #policy: Policy;
  readonly #rules: PathRules;
  readonly #audience: ViewAudience;
  #view: View | undefined;
  /**
   * The nested repositories at the first layout. One that a command clones later is not protected, so it can be
   * deleted.
   */
  #innerRepositories: string[] | undefined;
  #deniedInHistory: Promise<string | undefined> | undefined;
  #lastOptions: LayoutOptions | undefined;
  #prefetched: { atMs: number; layout: Promise<Layout | undefined> } | undefined;

  constructor(home: string, scope: Scope, audience: ViewAudience = { kind: "model", commands: scope.userCommands }) {
    this.#home = home;
    this.#scope = scope;
    this.#policy = scope.policy ?? Policy.create();
    this.#rules = pathRulesOf(scope);
    this.#audience = audience;
    this.masks = new PathMasks(home, scope);
  }

  async build(options: LayoutOptions): Promise<Layout> {
    const prefetched = this.#prefetched;
    const isSame = JSON.stringify(this.#lastOptions) === JSON.stringify(options);
    const isUsable = prefetched && isSame && performance.now() - prefetched.atMs < MAX_PREFETCH_AGE_MS;
    this.#prefetched = undefined;
    this.#lastOptions = options;
    const prefetchedLayout = await prefetched?.layout;
    return isUsable && prefetchedLayout ? prefetchedLayout : this.#compute(options);
  }

  /** Starts computing the next layout with the last options. If that fails, `build` retries and reports the error. */
  prefetch(): void {
    const options = this.#lastOptions;
    if (!options) return;
    const earlier = this.#prefetched?.layout ?? Promise.resolve();
    this.#prefetched = {
      atMs: performance.now(),
      layout: earlier.then(() => this.#compute(options)).catch(() => undefined),
    };
  }

  async #compute({ writable, local, history }: LayoutOptions): Promise<Layout> {
    const { origin, workspace } = this.#scope;
    const repository = findProjectRepository(this.#home, this.#scope);
    const sourceOf = makeSourceLocator(this.#scope, repository);
    const outerRepository = repository && !isWithin(origin, repository.common) ? repository : undefined;
    const granted = this.#listGrantedTrees(writable, outerRepository, sourceOf);
    const view = local ? this.#getView(granted) : undefined;
    const sockets = this.#allowedSockets({ trees: granted, view });
    const trees = [...granted, ...sockets];
    const isShown = (path: string): boolean => isShownIn({ trees, view }, path);
    const isWritable = (target: string): boolean => treeOf(trees, target)?.writable ?? false;

    const findings = findProtectedPaths(this.#scope, { outerRepository, view, isShown });
    for (const { kind, path } of findings) {
      if (kind === "undecodable") refuseNonUtf8Secrets(path, this.#rules);
    }
    const targetsOf = (kind: Finding["kind"]): string[] =>
      findings.flatMap((each) => (each.kind === kind ? rebasePath(each.path, workspace, origin) : []));
    this.#innerRepositories ??= targetsOf("repository").filter((top) => top !== origin && isWithin(origin, top));
    const controlFiles = this.#listControlFiles(repository, sourceOf);
    const otherWorktrees = repository ? listOtherWorktrees(repository, origin, sourceOf) : [];
    const unchangeable = [...controlFiles, ...otherWorktrees, ...targetsOf("unwritable")].filter(isWritable);

    const deniedInHistory = repository && !history ? await this.#findDeniedInHistory(repository, sourceOf) : undefined;
    const isAllowedSocket = (path: string): boolean => sockets.some(({ target }) => target === path);
    // These paths cannot be opened at all. A `withheld` file, which the user could reveal, gets a placeholder instead.
    const locked = [
      this.#home,
      ...targetsOf("unreadable"),
      ...(repository && deniedInHistory ? [join(repository.common, "objects")] : []),
      ...listHostSockets(this.#policy, (path) => isShown(path) && !isAllowedSocket(path)),
    ];
    const settings = [...(view?.settings.keys() ?? []), ...controlFiles.filter((path) => basename(path) === "config")];
    const withheldSettings = settings.filter((path) => isShown(path) && !this.#rules.revealed(sourceOf(path)));
    const masks = outermostMasks([
      ...stripCredentials(withheldSettings, sourceOf, origin),
      ...(await this.masks.build(targetsOf("withheld"), locked, sourceOf)),
    ]);

    const { readOnly, unmountable } = this.#protectFromWrites(unchangeable, masks, isWritable, sourceOf);
    const protectedPaths = [...readOnly, ...masks].map(({ target }) => target);
    if (protectedPaths.length > MAX_PROTECTED_PATHS) {
      const values = { most: MAX_PROTECTED_PATHS, count: protectedPaths.length, example: protectedPaths.at(-1) ?? "" };
      throw refusal("tooManyProtectedPaths", values);
    }
    const unmountableTargets = unmountable.map(({ source }) => rebasePath(source, workspace, origin));
    const parents = new Set([...protectedPaths, ...unmountableTargets].flatMap(listAncestors));
    const pins = [...parents]
      .filter((path) => isWritable(path) && !trees.some(({ target }) => target === path))
      .map((target) => ({ target, source: sourceOf(target), writable: true }));
    const stamp = stampIdentities([...protectedPaths, ...trees.map(({ target }) => target)], sourceOf);
    return { view, trees, readOnly, masks, pins, unmountable, deniedInHistory, stamp };
  }

  #listGrantedTrees(isWritable: boolean, outerRepository: Repository | undefined, sourceOf: SourceLocator): Mount[] {
    const mount = (target: string, writable: boolean): Mount => ({ target, source: sourceOf(target), writable });
    return [
      ...this.#policy.mounts.map(({ path }) => mount(path, false)),
      ...(outerRepository ? [mount(outerRepository.top, false), mount(outerRepository.common, isWritable)] : []),
      ...this.#policy.writable.filter((path) => existsSync(path)).map((path) => mount(path, isWritable)),
      mount(this.#scope.origin, isWritable),
    ];
  }

  /**
   * Gives each target a read-only mount. For a symlink, its destination gets the mount. Symlinks and missing paths
   * cannot be mounted over, so they are returned as `unmountable`, to be checked after each command.
   */
  #protectFromWrites(
    targets: readonly string[],
    masks: readonly PathMask[],
    isWritable: (target: string) => boolean,
    sourceOf: SourceLocator,
  ): Pick<Layout, "readOnly" | "unmountable"> {
    const { origin, workspace } = this.#scope;
    const isUnmasked = (target: string): boolean => !masks.some((mask) => isWithin(mask.target, target));
    const readOnly: Mount[] = [];
    const unmountable: UnmountablePath[] = [];
    for (const target of targets.filter(isUnmasked)) {
      const source = sourceOf(target);
      const stats = tryLstat(source);
      const link = stats?.isSymbolicLink() ? readlinkSync(source) : undefined;
      if (!stats || link) unmountable.push({ source, link });
      if (!stats) continue;
      const real = link ? rebasePath(tryRealpath(source) ?? "/", workspace, origin) : target;
      if (isWritable(real) && isUnmasked(real)) {
        readOnly.push({ target: real, source: sourceOf(real), writable: false });
      }
    }
    return { readOnly, unmountable };
  }

  /** Returns the view, which is cached because building it reads every directory on PATH. */
  #getView(trees: readonly Mount[]): View {
    const { origin } = this.#scope;
    const isWritableTree = (target: string): boolean => target === origin || this.#policy.writable.includes(target);
    const given = trees.map(({ target }) => ({ path: target, writable: isWritableTree(target) }));
    this.#view ??= new View(this.#home, this.#scope, this.#audience, given);
    return this.#view;
  }

  /** Mounts each allowed socket at its real path, and also at the configured path if a symlink in that is not shown. */
  #allowedSockets(shown: Pick<Layout, "trees" | "view">): Mount[] {
    return this.#policy.sockets.flatMap((configuredPath) => {
      const { real, links } = followLinks(configuredPath);
      const isPrivateToQi = privateDirectories(this.#home).some((directory) => isWithin(directory, real));
      if (isPrivateToQi || hasLinkIn(links, this.#scope.origin) || !tryLstat(real)?.isSocket()) return [];
      const areLinksShown = links.every(
        (link) => isShownIn(shown, link.path) || shown.view?.links.some(({ path }) => path === link.path),
      );
      return (areLinksShown ? [real] : [real, configuredPath]).map((target) => ({
        target,
        source: real,
        writable: false,
      }));
    });
  }

  /**
   * Returns a file in git's history that the policy denies reading. Masking it is not enough, as `git log -p` shows it.
   */
  #findDeniedInHistory(repository: Repository, sourceOf: SourceLocator): Promise<string | undefined> {
    const find = async (): Promise<string | undefined> => {
      if (this.#policy.denyRead.length === 0) return undefined;
      const real = locateRepository(repository, sourceOf);
      const isDenied = (name: string): boolean => this.#rules.unreadable(sourceOf(join(repository.top, name)));
      const found = await listHistory(new GitReader(this.#home, this.#scope, real), isDenied);
      // If the history could not be listed, it is assumed to contain one. This text stands for its name in a hint.
      return found ? found.at(-1)?.name : "perhaps a file";
    };
    this.#deniedInHistory ??= find();
    return this.#deniedInHistory;
  }

  /** Lists .qi, and the files through which git can be made to start a program. */
  #listControlFiles(repository: Repository | undefined, sourceOf: SourceLocator): string[] {
    const { origin } = this.#scope;
    const inner = (this.#innerRepositories ?? []).flatMap((top) => findRepository(top, sourceOf) ?? []);
    const paths = new Set([join(origin, ".qi")]);
    for (const { top, common } of repository ? [repository, ...inner] : inner) {
      // In a submodule or a linked worktree, .git is a file that points to the real directory.
      if (common !== join(top, ".git")) paths.add(join(top, ".git"));
      for (const source of listGitDirectories(sourceOf(common))) {
        const directory = rebasePath(source, sourceOf(common), common);
        for (const name of GIT_CONTROL_FILES) paths.add(join(directory, name));
      }
    }
    // A .git that Qi does not accept as a repository is still protected, since git itself may accept it.
    const ownEntry = join(origin, ".git");
    if (repository?.top !== origin && tryLstat(sourceOf(ownEntry))) paths.add(ownEntry);
    return [...paths];
  }
}

/** Returns a string of the targets' inodes and creation times, which changes when any of them is replaced. */
function stampIdentities(targets: readonly string[], sourceOf: SourceLocator): string {
  const lines = targets.map((target) => {
    const stats = tryLstat(sourceOf(target));
    return `${target} ${stats?.ino} ${stats?.birthtimeMs}`;
  });
  return lines.join("\n");
}

function outermostMasks(masks: PathMask[]): PathMask[] {
  const all = sortByDepth(masks);
  const directories = all.filter(({ content }) => !content);
  return all.filter((mask) => !directories.some((outer) => outer !== mask && isWithin(outer.target, mask.target)));
}
