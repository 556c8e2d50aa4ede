// What a sandbox shows, hides and keeps unchanged, whatever its kind. It is worked out before each
// command, because an editor that saves by rename takes the cover off a file.
import { existsSync, readlinkSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import picomatch from "picomatch";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin, privateDirectories } from "../../proto/sys/paths.ts";
import { MAX_PROTECTED_PATHS } from "../base/limits.ts";
import { type Finding, finderOf } from "../files/finder.ts";
import { GitReader } from "../files/git.ts";
import { ancestors, look, moved, resolved } from "../files/places.ts";
import {
  gitDirectories,
  located,
  locator,
  projectRepository,
  type Repository,
  repositoryOf,
  worktreesElsewhere,
} from "../files/repository.ts";
import { type Guard, guardOf } from "../files/sensitive.ts";
import { listHistory } from "../secrets/history.ts";
import { type Cover, Covers, hostSockets, strippedCovers } from "./masks.ts";
import { checkUndecodable } from "./undecodable.ts";
import { crosses, followLinks } from "./view/links.ts";
import { type Audience, View } from "./view/view.ts";
import type { Watched } from "./watch.ts";

/** A target is a path as commands see it, and a source is where the content really is. */
export interface Mount {
  target: string;
  source: string;
  writable: boolean;
  /** The source is a directory of Qi's, with none of the machine's files in it. */
  private?: boolean;
}

export interface LayoutTerms {
  writable: boolean;
  /** The sandbox shows parts of this machine beside the trees, and not an image. */
  local: boolean;
  /** The repository's history stays open even if it holds a file that the policy denies. The caller filters it. */
  history?: boolean;
}

export interface Layout {
  /** Absent for a sandbox that is not the local one. */
  view?: View;
  /** The workspace, and the other trees that the Run was given. */
  trees: Mount[];
  /** Read-only places inside the writable ones. */
  frozen: Mount[];
  covers: Cover[];
  /** Directories that must keep their names, or what they hold would be missed the next time. */
  pins: Mount[];
  /** Sources that no mount can protect, as they are links or absent. They are checked after a command. */
  watched: Watched[];
  /** Changes when a mount or a cover has come off. */
  stamp: string;
  /** If git's history is closed: a file in it that the policy denies. */
  deniedInHistory?: string;
}

export const OPEN: Layout = { trees: [], frozen: [], covers: [], pins: [], watched: [], stamp: "" };

/** Changing one of these would let a command start a process outside the sandbox later. */
const GIT_CONTROLS = ["config", "config.worktree", "hooks", "commondir", "gitdir"];

/** How old a layout may be when its command starts. */
const FORESEEN_MS = 20;

/** The layouts for one stretch of a Run. */
export class LayoutBuilder {
  readonly covers: Covers;
  readonly #home: string;
  readonly #scope: Scope;
  readonly #policy: Policy;
  readonly #guard: Guard;
  readonly #audience: Audience;
  #view: View | undefined;
  /** Those that the user had. One that a command clones is the Run's to delete. */
  #innerRepositories: string[] | undefined;
  #deniedInHistory: Promise<string | undefined> | undefined;
  #last: LayoutTerms | undefined;
  #foreseen: { atMs: number; layout: Promise<Layout | undefined> } | undefined;

  constructor(home: string, scope: Scope, audience: Audience = { kind: "model", commands: scope.userCommands }) {
    this.#home = home;
    this.#scope = scope;
    this.#policy = scope.policy ?? Policy.create();
    this.#guard = guardOf(scope);
    this.#audience = audience;
    this.covers = new Covers(home, scope);
  }

  async layout(terms: LayoutTerms): Promise<Layout> {
    const foreseen = this.#foreseen;
    const isSame = JSON.stringify(this.#last) === JSON.stringify(terms);
    const fits = foreseen && isSame && performance.now() - foreseen.atMs < FORESEEN_MS;
    this.#foreseen = undefined;
    this.#last = terms;
    const early = await foreseen?.layout;
    return (fits && early) || this.#workspaceDiff(terms);
  }

  /** Starts on another layout like the last. One that fails, or has to wait, is worked out again. */
  foresee(): void {
    const terms = this.#last;
    if (!terms) return;
    const earlier = this.#foreseen?.layout ?? Promise.resolve();
    this.#foreseen = {
      atMs: performance.now(),
      layout: earlier.then(() => this.#workspaceDiff(terms)).catch(() => undefined),
    };
  }

  async #workspaceDiff({ writable, local, history }: LayoutTerms): Promise<Layout> {
    const { origin, workspace } = this.#scope;
    const repository = projectRepository(this.#home, this.#scope);
    const at = locator(this.#scope, repository);
    const mount = (target: string, open: boolean): Mount => ({ target, source: at(target), writable: open });
    const outer = repository && !isWithin(origin, repository.common) ? repository : undefined;
    const given = [
      ...this.#policy.mounts.map(({ path }) => mount(path, false)),
      ...(outer ? [mount(outer.top, false), mount(outer.common, writable)] : []),
      ...this.#policy.writable.filter((path) => existsSync(path)).map((path) => mount(path, writable)),
      mount(origin, writable),
    ];
    const view = local ? this.#viewBeside(given) : undefined;
    const sockets = this.#allowedSockets({ trees: given, view });
    const trees = [...given, ...sockets];
    const shown = (path: string): boolean => shows({ trees, view }, path);
    const findings = this.#find(outer, view, shown);
    for (const { kind, path } of findings) if (kind === "undecodable") checkUndecodable(path, this.#guard);
    const named = (kind: Finding["kind"]): string[] =>
      findings.flatMap((each) => (each.kind === kind ? moved(each.path, workspace, origin) : []));
    this.#innerRepositories ??= named("repository").filter((top) => top !== origin && isWithin(origin, top));
    const isWritable = (target: string): boolean => treeOf(trees, target)?.writable ?? false;
    const gitControls = this.#controls(repository, at);
    const elsewhere = repository ? worktreesElsewhere(repository, origin, at) : [];
    const controls = [...gitControls, ...elsewhere, ...named("unwritable")].filter(isWritable);

    const deniedInHistory = repository && !history ? await this.#findDeniedInHistory(repository, at) : undefined;
    const locked = [
      this.#home,
      ...named("unreadable"),
      ...(repository && deniedInHistory ? [join(repository.common, "objects")] : []),
      ...hostSockets(this.#policy, (path) => shown(path) && !sockets.some(({ target }) => target === path)),
    ];
    const settings = [...(view?.settings.keys() ?? []), ...gitControls.filter((path) => basename(path) === "config")];
    const withheldSettings = settings.filter((path) => shown(path) && !this.#guard.revealed(at(path)));
    const covers = outermost([
      ...strippedCovers(withheldSettings, at, origin),
      ...(await this.covers.over(named("withheld"), locked, at)),
    ]);
    const bare = (target: string): boolean => !covers.some((cover) => isWithin(cover.target, target));
    const [frozen, watched]: [Mount[], Watched[]] = [[], []];
    for (const target of controls.filter(bare)) {
      const stats = look(at(target));
      const link = stats?.isSymbolicLink() ? readlinkSync(at(target)) : undefined;
      if (!stats || link) watched.push({ source: at(target), link });
      const real = stats && (link ? moved(resolved(at(target)) ?? "/", workspace, origin) : target);
      if (real && isWritable(real) && bare(real)) frozen.push(mount(real, false));
    }
    const walls = [...frozen, ...covers].map(({ target }) => target);
    if (walls.length > MAX_PROTECTED_PATHS) throw tooMany(walls);
    const parents = [...walls, ...watched.map(({ source }) => moved(source, workspace, origin))].flatMap(ancestors);
    const pins = [...new Set(parents)]
      .filter((path) => isWritable(path) && !trees.some(({ target }) => target === path))
      .map((path) => mount(path, true));
    const stamp = [...walls, ...trees.map(({ target }) => target)].map((target) => {
      const stats = look(at(target));
      return `${target} ${stats?.ino} ${stats?.birthtimeMs}`;
    });
    return { view, trees, frozen, covers, pins, watched, deniedInHistory, stamp: stamp.join("\n") };
  }

  /** The view is worked out once, since it reads every directory on PATH. */
  #viewBeside(trees: readonly Mount[]): View {
    const { origin } = this.#scope;
    const isOpen = (target: string): boolean => target === origin || this.#policy.writable.includes(target);
    const given = trees.map(({ target }) => ({ path: target, writable: isOpen(target) }));
    this.#view ??= new View(this.#home, this.#scope, this.#audience, given);
    return this.#view;
  }

  /** Each appears at its real path, and also as it was spelled if the links on the way are not shown. */
  #allowedSockets(shown: Pick<Layout, "trees" | "view">): Mount[] {
    return this.#policy.sockets.flatMap((spelled) => {
      const { real, links } = followLinks(spelled);
      const isQis = privateDirectories(this.#home).some((directory) => isWithin(directory, real));
      if (isQis || crosses(links, this.#scope.origin) || !look(real)?.isSocket()) return [];
      const isReached = links.every(
        (link) => shows(shown, link.path) || shown.view?.links.some(({ path }) => path === link.path),
      );
      return (isReached ? [real] : [real, spelled]).map((target) => ({ target, source: real, writable: false }));
    });
  }

  /** A cover hides a file and not its past, which any `git log -p` would print. */
  #findDeniedInHistory(repository: Repository, at: (path: string) => string): Promise<string | undefined> {
    const find = async (): Promise<string | undefined> => {
      if (this.#policy.denyRead.length === 0) return undefined;
      const real = located(repository, at);
      const isDenied = (name: string): boolean => this.#guard.unreadable(at(join(repository.top, name)));
      const found = await listHistory(new GitReader(this.#home, this.#scope, real), isDenied);
      return found ? found.at(-1)?.name : "perhaps a file";
    };
    this.#deniedInHistory ??= find();
    return this.#deniedInHistory;
  }

  #find(outer: Repository | undefined, view: View | undefined, shown: (path: string) => boolean): Finding[] {
    const { origin, workspace } = this.#scope;
    const { mounts, writable, denyRead, sensitive, reveal } = this.#policy;
    const guard = this.#guard;
    const finder = finderOf(guard);
    const given = [...mounts.map(({ path }) => path), ...writable, ...(outer ? [outer.top] : [])];
    const roots = [...given, ...(view?.searched ?? [])];
    const bases = [...denyRead, ...sensitive].filter(isAbsolute).map((pattern) => picomatch.scan(pattern).base);
    // What a pattern may match below a directory that is hidden counts only in the places that are shown.
    const shownBelow = (base: string): string[] =>
      shown(base)
        ? [base]
        : (view?.places ?? []).flatMap(({ path }) => (isWithin(base, path) && shown(path) ? path : []));
    const others = [...guard.credentials.filter(shown), ...bases.filter((base) => base !== "/").flatMap(shownBelow)];
    // A place of credentials is hidden whole, unless something in it was granted.
    const opened = (place: string): boolean => [...given, ...reveal, origin].some((path) => isWithin(place, path));
    const examine = (path: string): readonly Finding[] => {
      if (guard.unreadable(path)) return [{ path, kind: "unreadable" }];
      if (guard.withheld(path) && !opened(path)) return [{ path, kind: "withheld" }];
      return finder.search(path, origin).findings;
    };
    const credentials = (view?.credentials ?? []).filter((path) => shown(path) && look(path) && !guard.revealed(path));
    const findings = [
      ...finder.search(workspace).findings,
      ...roots.flatMap((root) =>
        look(root)?.isDirectory() ? finder.search(root, origin).findings : this.#examineFile(root),
      ),
      ...ancestors(origin)
        .filter(shown)
        .flatMap((directory) => finder.within(directory))
        .filter(({ kind, path }) => kind === "withheld" || (kind === "unreadable" && !isWithin(path, origin))),
      // An installer's own files are needed whatever their names, as Go needs its go.env. A hidden one is the user's.
      ...(view?.installRoots ?? [])
        .flatMap((directory) => finder.within(directory))
        .filter(({ kind, path }) => kind === "withheld" && basename(path).startsWith(".")),
      ...others.filter((path) => existsSync(path)).flatMap(examine),
      ...credentials.map((path): Finding => ({ path, kind: "withheld" })),
    ];
    return findings.filter(({ kind, path }) => !(kind === "withheld" && view?.settings.has(path)));
  }

  #examineFile(path: string): Finding[] {
    if (this.#guard.unreadable(path)) return [{ path, kind: "unreadable" }];
    return this.#guard.withheld(path) ? [{ path, kind: "withheld" }] : [];
  }

  #controls(repository: Repository | undefined, at: (path: string) => string): string[] {
    const { origin } = this.#scope;
    const inner = (this.#innerRepositories ?? []).flatMap((top) => repositoryOf(top, at) ?? []);
    const files = [...(repository ? [repository] : []), ...inner].flatMap(({ top, common }) => [
      ...(common === join(top, ".git") ? [] : [join(top, ".git")]),
      ...gitDirectories(at(common)).flatMap((directory) =>
        GIT_CONTROLS.map((name) => join(moved(directory, at(common), common), name)),
      ),
    ]);
    const stray = repository?.top !== origin && look(at(join(origin, ".git"))) ? [join(origin, ".git")] : [];
    return [...new Set([join(origin, ".qi"), ...files, ...stray])];
  }
}

/** Whether a command finds the machine's own file at that path, or at least its cover. */
export function shows({ trees, view }: Pick<Layout, "trees" | "view">, path: string): boolean {
  return trees.some(({ target }) => isWithin(target, path)) || (view?.shows(path) ?? false);
}

/**
 * The same layout over a throwaway view of the workspace, which is writable whatever was granted. Beside it, only
 * `writable` is. A sandbox mounts the view from `files`, and the executor sees it at `reached`.
 */
export function onCopy(
  layout: Layout,
  workspace: string,
  { files, reached }: { files: string; reached: string },
  writable: readonly string[],
): Layout {
  const exists = (source: string): boolean => look(moved(source, files, reached)) !== undefined;
  const shift = (mounts: Mount[]): Mount[] =>
    mounts
      .map((each) =>
        isWithin(workspace, each.source)
          ? { ...each, source: moved(each.source, workspace, files) }
          : { ...each, writable: writable.includes(each.target) && each.writable },
      )
      .filter(({ source }) => exists(source));
  const trees = shift(layout.trees);
  const present = ({ target }: Cover): boolean => {
    const tree = treeOf(trees, target);
    return !tree || exists(moved(target, tree.target, tree.source));
  };
  return {
    ...layout,
    trees,
    frozen: shift(layout.frozen),
    covers: layout.covers.filter(present),
    pins: [],
    watched: [],
  };
}

/** The innermost one that holds a target. */
export function treeOf(trees: readonly Mount[], target: string): Mount | undefined {
  return byDepth(trees).findLast((tree) => isWithin(tree.target, target));
}

/** Parents first, as they have to be mounted. Of two for one target, the later is kept. */
export function byDepth<T extends { target: string }>(mounts: readonly T[]): T[] {
  return [...new Map(mounts.map((each) => [each.target, each])).values()].sort(
    (a, b) => a.target.length - b.target.length,
  );
}

function outermost(covers: Cover[]): Cover[] {
  const all = byDepth(covers);
  const directories = all.filter(({ content }) => !content);
  return all.filter((cover) => !directories.some((outer) => outer !== cover && isWithin(outer.target, cover.target)));
}

function tooMany(walls: readonly string[]): Refusal {
  return new Refusal(
    `A sandbox protects at most ${MAX_PROTECTED_PATHS} paths, and this one would need ${walls.length}, such as ${walls.at(-1)}. ` +
      "In the policy, name directories instead of their files, or grant harmless ones with --reveal.",
  );
}
