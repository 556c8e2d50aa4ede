// Finds what a Guard protects in a tree. It runs before and after every command, so it keeps what it found below
// each directory, and goes down again only where something may have changed.
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_SEARCHED_DIRECTORIES } from "../base/limits.ts";
import { type Directory, type Listing, pathIn } from "./directory.ts";
import { type DirectoryCache, directoryCache } from "./directory-cache.ts";
import { resolved } from "./places.ts";
import { type Guard, isSensitiveName } from "./sensitive.ts";

export interface Finding {
  path: string;
  /** `undecodable` is for a directory that has a name in it which is not UTF-8. No search goes below that name. */
  kind: "withheld" | "unreadable" | "unwritable" | "repository" | "revealed" | "settings" | "generated" | "undecodable";
}

/** What a guard makes of one directory's own entries. It is the same object until the directory is read again. */
export interface Contents {
  path: string;
  listing: Listing;
  /** All but the files of settings, which are many. `settingsIn` gives those. */
  findings: readonly Finding[];
  /** The names of the directories that a search enters. */
  searched: readonly string[];
  isGenerated: boolean;
}

/** A directory and all below it. It is the same object until one of them is read again. */
export interface Subtree {
  contents: Contents;
  children: readonly Subtree[];
  /** Those of all its directories, again without the files of settings. */
  findings: readonly Finding[];
  directoryCount: number;
}

/** What a Finder remembers of a directory. */
interface Memo {
  contents: Contents;
  subtree?: Subtree;
  /** The directory's revision for which the subtree holds. Absent if some directory in it has no watch. */
  revision?: number;
}

interface Search {
  root: string;
  except: string;
  directoryCount: number;
  /** How many of those have no watch. */
  unwatchedCount: number;
}

/** Other people's code. Its keys are test fixtures, and hiding its certificates would break it. */
const DEPENDENCIES = ["node_modules", "site-packages", "__pycache__"];

/** Files that may hold a secret although their names are not sensitive ones: all that are not plainly code or media. */
const SETTINGS =
  /^\.|^[^.]+$|\.(json[c5]?|ya?ml|toml|ini|cfg|conf|config|properties|xml|txt|tfvars|vars|local|bak)$|secret|token|cred|auth|pass|key|local|config|settings|private|env/i;
/** With one of these in it, a directory is a tool's output, and holds nobody's settings. */
const GENERATED = ["CACHEDIR.TAG", "pyvenv.cfg"];

const NONE: readonly never[] = [];

const finders = new WeakMap<Guard, Finder>();

/** All that work under one guard share what has been found. All guards share what has been read. */
export function finderOf(guard: Guard): Finder {
  const finder = finders.get(guard) ?? new Finder(guard, directoryCache);
  finders.set(guard, finder);
  return finder;
}

export function mayHoldSettings(name: string): boolean {
  return SETTINGS.test(name);
}

/** The directories of dependencies in a subtree, which no search enters. */
export function dependenciesIn({ contents, children }: Subtree): string[] {
  const own = contents.listing.directories.filter((name) => DEPENDENCIES.includes(name));
  return [...own.map((name) => pathIn(contents.path, name)), ...children.flatMap(dependenciesIn)];
}

/** The paths of a directory's files that may hold settings, and that are not hidden or revealed. */
export function settingsIn({ path, listing, findings }: Contents): string[] {
  const paths = listing.files
    .filter((name) => name !== ".git" && mayHoldSettings(name))
    .map((name) => pathIn(path, name));
  if (findings.length === 0) return paths;
  const taken = new Set(findings.flatMap((finding) => (finding.kind === "unwritable" ? [] : finding.path)));
  return paths.filter((each) => !taken.has(each));
}

export class Finder {
  readonly #guard: Guard;
  readonly #cache: DirectoryCache;
  readonly #memos = new WeakMap<Directory, Memo>();

  constructor(guard: Guard, cache: DirectoryCache) {
    this.#guard = guard;
    this.#cache = cache;
  }

  /** Its cost grows with what has changed, and not with the tree. Does not go into `except`. */
  search(root: string, except = ""): Subtree {
    const search = { root, except, directoryCount: 0, unwatchedCount: 0 };
    if (root !== except) return this.#searchBelow(this.#cache.open(root, "tree"), search);
    const listing = { shut: false, directories: [], files: [], others: [] };
    return joinSubtree(judgeListing(this.#guard, root, listing), NONE);
  }

  /** All that `search` finds and the files of settings too, as one list with those nearest the top first. */
  below(root: string, except = ""): Finding[] {
    const subtrees = [this.search(root, except)];
    for (const { children } of subtrees) for (const child of children) subtrees.push(child);
    return subtrees.flatMap(({ contents }) => allFindingsIn(contents));
  }

  /** Among a directory's own entries. */
  within(directory: string): Finding[] {
    return allFindingsIn(this.#recall(this.#cache.open(directory, "entries")).contents);
  }

  #searchBelow(directory: Directory, search: Search): Subtree {
    const isWhole = search.except === "" || !isWithin(directory.path, search.except);
    const known = this.#memos.get(directory);
    if (isWhole && known?.subtree && known.revision === directory.revision) {
      countDirectories(search, known.subtree.directoryCount);
      return known.subtree;
    }
    countDirectories(search, 1);
    const memo = this.#recall(directory, known);
    const { unwatchedCount } = search;
    if (!directory.isCurrent) search.unwatchedCount += 1;
    const children: Subtree[] = [];
    for (const name of memo.contents.searched) {
      const child = directory.child(name);
      if (child.path !== search.except) children.push(this.#searchBelow(child, search));
    }
    if (!isWhole) return joinSubtree(memo.contents, children);
    if (!memo.subtree || !consistsOf(memo.subtree, memo.contents, children))
      memo.subtree = joinSubtree(memo.contents, children);
    memo.revision = search.unwatchedCount === unwatchedCount ? directory.revision : undefined;
    return memo.subtree;
  }

  /** Returns the directory's memo, with its contents brought up to date. */
  #recall(directory: Directory, known: Memo | undefined = this.#memos.get(directory)): Memo {
    const listing = directory.list();
    if (known?.contents.listing === listing) return known;
    const contents = judgeListing(this.#guard, directory.path, listing);
    const memo = { contents, subtree: undefined, revision: undefined };
    this.#memos.set(directory, memo);
    return memo;
  }
}

function countDirectories(search: Search, count: number): void {
  search.directoryCount += count;
  if (search.directoryCount <= MAX_SEARCHED_DIRECTORIES) return;
  throw new Refusal(
    `${search.root} has over ${MAX_SEARCHED_DIRECTORIES} directories, too many to search for secrets. Work in a smaller one.`,
  );
}

function consistsOf(subtree: Subtree, contents: Contents, children: readonly Subtree[]): boolean {
  return subtree.contents === contents && subtree.children.every((child, index) => child === children[index]);
}

function joinSubtree(contents: Contents, children: readonly Subtree[]): Subtree {
  if (children.length === 0) return { contents, children: NONE, findings: contents.findings, directoryCount: 1 };
  const findings = [...contents.findings];
  let directoryCount = 1;
  for (const child of children) {
    directoryCount += child.directoryCount;
    for (const finding of child.findings) findings.push(finding);
  }
  return { contents, children, findings, directoryCount };
}

function allFindingsIn(contents: Contents): Finding[] {
  return [...contents.findings, ...settingsIn(contents).map((path): Finding => ({ path, kind: "settings" }))];
}

function judgeListing(guard: Guard, directory: string, listing: Listing): Contents {
  const { withheld, revealed, unreadable, unwritable } = guard;
  const findings: Finding[] = [];
  const searched: string[] = [];
  // A command could lock a directory now, and unlock it once its secrets have gone unnoticed.
  if (listing.shut) findings.push({ path: directory, kind: "unreadable" });
  const covered = unwritable(directory);
  const goesByName = guard.goesByNameIn(directory);
  let isGenerated = false;
  let isUndecodable = false;
  for (const type of ["directories", "files", "others"] as const) {
    for (const name of listing[type]) {
      isGenerated ||= GENERATED.includes(name);
      isUndecodable ||= name.includes("\ufffd");
      const isSearched = type === "directories" && name !== ".git" && !DEPENDENCIES.includes(name);
      if (goesByName && isSearched) searched.push(name);
      if (goesByName && (isSearched || (name !== ".git" && !isSensitiveName(name)))) continue;
      const path = pathIn(directory, name);
      if (unreadable(path)) {
        findings.push({ path, kind: "unreadable" });
        continue;
      }
      if (!covered && unwritable(path)) findings.push({ path, kind: "unwritable" });
      if (name === ".git") findings.push({ path: directory, kind: "repository" });
      else if (isSearched) searched.push(name);
      else if (type !== "directories" && withheld(path) && !revealed(resolved(path) ?? path))
        findings.push({ path, kind: "withheld" });
      else if (type === "files" && revealed(path)) findings.push({ path, kind: "revealed" });
    }
  }
  if (isUndecodable) findings.push({ path: directory, kind: "undecodable" });
  if (isGenerated) findings.push({ path: directory, kind: "generated" });
  return { path: directory, listing, findings, searched, isGenerated };
}
