// What the local sandbox shows of the machine beside the workspace. It is an allow-list: a path that nothing here
// names does not exist for a command.
import { delimiter, dirname, isAbsolute, join } from "node:path";
import picomatch from "picomatch";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { isWithin, privateDirectories } from "../../../proto/sys/paths.ts";
import { look, resolved } from "../../files/places.ts";
import { homesOf } from "../../files/sensitive.ts";
import { type CatalogPlace, catalogPlaces } from "./catalog-places.ts";
import { pathDependenciesOf } from "./dependencies.ts";
import { crosses, followLinks, type Link } from "./links.ts";
import { isPackage, packageAround, pathsIn } from "./named.ts";
import { Programs } from "./programs.ts";
import { isSandboxOwn, isSystemPath, isTooWide, SYSTEM_PATHS } from "./system.ts";
import type { Toolchain } from "./toolchains.ts";
import { expandPath } from "./variables.ts";

/**
 * The catalog's kinds, and two more. `shared_cache` is XDG_CACHE_HOME, which is the project's cache. `blank` is the
 * read-only, empty directory that stands in for a home.
 */
export type PlaceKind = Exclude<CatalogPlace["kind"], "credentials"> | "shared_cache" | "blank";

export interface Place {
  /** With no link in it. */
  path: string;
  kind: PlaceKind;
  /** A toolchain's name, or else what it is shown for. */
  reason: string;
  variable?: string;
}

/** Whom a sandbox is for. Only the user's own programs run in a `server`'s, so it is shown more of their files. */
export interface Audience {
  kind: "model" | "server";
  /** Command lines that the user wrote. */
  commands: readonly string[];
}

/** A tree that the Run was given. The view stays out of it. */
export interface Given {
  path: string;
  writable: boolean;
}

const EMPTY: readonly PlaceKind[] = ["private", "shared_cache", "blank"];
const LAYERED: readonly PlaceKind[] = ["installs", "packages", "caches", "builds"];
const PYTHONS = [".venv/bin/python", "venv/bin/python"];

export function isLayered({ kind }: Place): boolean {
  return LAYERED.includes(kind);
}

export class View {
  /** Parents first. */
  readonly places: Place[];
  readonly links: Link[];
  /** The user's files of settings, each with its toolchain. They need not exist. */
  readonly settings: Map<string, Toolchain> = new Map();
  /** Credentials that a shown directory may hold. */
  readonly credentials: string[] = [];
  /** The shown directories that are someone's code, and so are searched for sensitive files. */
  readonly searched: string[] = [];
  /** The shown directories that hold programs. Only their own entries are searched. */
  readonly installRoots: string[] = [];
  /** XDG_CACHE_HOME. It is absent where that place cannot be a private one. */
  readonly cacheHome: string | undefined;
  readonly #qiHome: string;
  readonly #scope: Scope;
  readonly #private: string[];
  readonly #homes: string[];
  readonly #held: string[];
  readonly #wanted: Place[] = [];
  readonly #links = new Map<string, Link>();

  constructor(qiHome: string, scope: Scope, audience: Audience, given: readonly Given[]) {
    this.#qiHome = qiHome;
    this.#scope = scope;
    this.#private = privateDirectories(qiHome);
    this.#homes = homesOf(scope.environment).flatMap((home) => [home, resolved(home) ?? home]);
    this.#held = [...this.#homes, ...this.#private, scope.origin];
    const programs = new Programs(this.#homes, this.#held, scope.origin);
    for (const path of SYSTEM_PATHS) this.#addSystem(path);
    for (const home of this.#homes) this.#addHome(home);
    this.#addPath(programs);
    this.#addNamed(audience, programs);
    for (const place of catalogPlaces(scope)) this.#addToolchain(place, programs);
    for (const path of programs.paths) this.installRoots.push(...this.#add(path, "readable", "programs"));
    const [cacheHome] = expandPath("$XDG_CACHE_HOME", { name: "" }, scope);
    if (cacheHome) this.#add(cacheHome, "shared_cache", "the project's cache", { make: true });
    this.places = arrange(this.#wanted, given);
    this.cacheHome = this.places.some(({ kind }) => kind === "shared_cache") ? cacheHome : undefined;
    this.searched.push(...[...programs.scriptDirectories].filter((path) => this.placeOf(path)?.kind === "readable"));
    const isGiven = (path: string): boolean => given.some((tree) => isWithin(tree.path, path));
    this.links = [...this.#links.values()].filter(({ path }) => !this.shows(path) && !isGiven(path));
  }

  /** Whether a command finds the machine's own file at that path. */
  shows(path: string): boolean {
    const place = this.placeOf(path);
    return place !== undefined && !EMPTY.includes(place.kind);
  }

  /** The innermost one that holds a path. */
  placeOf(path: string): Place | undefined {
    return this.places.findLast((place) => isWithin(place.path, path));
  }

  /** Returns the real path, or nothing if the place is left out. */
  #add(spelled: string, kind: PlaceKind, reason: string, more: { variable?: string; make?: boolean } = {}): string[] {
    const { real, links } = followLinks(spelled);
    const stats = look(real);
    const isFile = kind === "readable" || kind === "settings";
    const fits = stats ? stats.isDirectory() || (isFile && stats.isFile()) : more.make;
    const forbidden = isSandboxOwn(real) || this.#private.some((directory) => isWithin(directory, real));
    // An empty directory shows nothing, so it may lie above the workspace or Qi's home.
    const held = EMPTY.includes(kind) ? this.#homes : this.#held;
    if (!fits || forbidden || crosses(links, this.#scope.origin) || isTooWide(real, held)) return [];
    this.#wanted.push({ path: real, kind, reason, variable: more.variable });
    for (const link of links) this.#links.set(link.path, link);
    return [real];
  }

  #addSystem(path: string): void {
    const { real, links } = followLinks(path);
    if (!look(real)) return;
    this.#wanted.push({ path: real, kind: "readable", reason: "the system" });
    for (const link of links) this.#links.set(link.path, link);
  }

  /** A home exists in every sandbox, with nothing in it but what is shown. */
  #addHome(home: string): void {
    const { real, links } = followLinks(home);
    for (const link of links) this.#links.set(link.path, link);
    // The home of a system account may be /, /usr/sbin or /tmp.
    const isOwn = real !== "/" && real !== "/tmp" && !SYSTEM_PATHS.includes(real) && !/\/s?bin$/.test(real);
    if (isOwn && look(real)?.isDirectory()) this.#wanted.push({ path: real, kind: "blank", reason: "your home" });
  }

  #addPath(programs: Programs): void {
    const { environment, origin } = this.#scope;
    for (const directory of (environment.PATH ?? "").split(delimiter).filter(isAbsolute))
      programs.addDirectory(directory);
    this.#addPython(origin, programs);
  }

  /** A project's virtualenv is useless without the Python that it was made from. */
  #addPython(project: string, programs: Programs): void {
    for (const name of PYTHONS) {
      const { real, links } = followLinks(join(project, name));
      if (!/\/bin\/(python|pypy)[\d.]*t?$/.test(real) || isWithin(project, real)) continue;
      programs.addProgram(real);
      for (const link of links) this.#links.set(link.path, link);
    }
  }

  #addNamed({ kind, commands }: Audience, programs: Programs): void {
    const { origin, policy } = this.#scope;
    const show = (path: string, reason: string): void => {
      for (const real of this.#add(path, "readable", reason)) {
        const isOwnCode = kind === "server" && (isPackage(real) || !look(real)?.isDirectory());
        if (!isOwnCode && !isSystemPath(real)) this.searched.push(real);
        this.#addPython(real, programs);
      }
    };
    for (const path of commands.flatMap((line) => pathsIn(line, origin, this.#homes[0] ?? "/"))) {
      const roots = packageAround(path, this.#held);
      const isFile = look(resolved(path) ?? path)?.isFile();
      if (isFile && /\/s?bin$/.test(dirname(path))) programs.addProgram(path);
      else if (isFile && roots.length === 0 && kind === "server") roots.push(dirname(path));
      for (const each of [path, ...roots]) show(each, "named by your command");
    }
    if (kind === "model")
      for (const path of pathDependenciesOf(this.#qiHome, this.#scope)) show(path, "a path dependency");
    const revealed = (policy?.reveal ?? [])
      .filter(isAbsolute)
      .map((pattern) => picomatch.scan(pattern, { unescape: true }));
    for (const { base, isGlob } of revealed) if (!isGlob) this.#add(base, "readable", "revealed");
  }

  #addToolchain({ path, kind, toolchain, variable }: CatalogPlace, programs: Programs): void {
    if (kind === "credentials") {
      this.credentials.push(path);
      return;
    }
    if (kind === "settings") this.settings.set(followLinks(path).real, toolchain);
    const installed = toolchain.programs?.some((name) => programs.names.has(name)) ?? kind === "private";
    const make = kind === "builds" || (installed && ["private", "packages", "caches"].includes(kind));
    const added = this.#add(path, kind, toolchain.name, { variable, make });
    if (kind === "readable")
      this.searched.push(...added.filter((real) => variable === "PYTHONPATH" && !isSystemPath(real)));
  }
}

/** Sorts the places, and leaves out those that another already shows as well or better. */
function arrange(wanted: Place[], given: readonly Given[]): Place[] {
  const rank = (place: Place): number => (isLayered(place) ? 0 : EMPTY.includes(place.kind) ? 1 : 2);
  const sorted = wanted.toSorted((a, b) => a.path.length - b.path.length || rank(a) - rank(b));
  const places: Place[] = [];
  for (const place of sorted) {
    const outer = places.findLast(({ path }) => isWithin(path, place.path));
    const trees = given.filter(({ path }) => isWithin(path, place.path));
    const inTree = trees.some(({ writable }) => writable) || (trees.length > 0 && !isLayered(place));
    const isShown = trees.length > 0 || (outer !== undefined && !EMPTY.includes(outer.kind));
    if (inTree || outer?.path === place.path) continue;
    if (outer && isLayered(outer) && place.kind !== "blank" && place.kind !== "builds") continue;
    // A read-only directory has no room for a new mount point.
    if (isShown && (rank(place) === 2 || !look(place.path))) continue;
    places.push(place);
  }
  return places;
}
