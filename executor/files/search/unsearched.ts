// Tells the model where a search that found nothing did not look, and how to look there. No note depends on whether a
// file's content would have matched.

import { join, resolve } from "node:path";
import { listSome } from "../../../proto/domain/list-some.ts";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { listAncestors, tryLstat, tryReaddir, tryRealpath } from "../path-info.ts";
import { createProtectedPathFinder, type Finding } from "../protected-paths.ts";
import { pathRulesOf } from "../sensitive.ts";
import type { RipgrepOutput, Skip } from "./ripgrep.ts";
import type { Selection } from "./selection.ts";

export interface EmptySearch extends Pick<RipgrepOutput, "skips" | "hasMoreSkips"> {
  scope: Scope;
  /** The real path that was searched. */
  place: string;
  selection: Selection;
  searchesContent: boolean;
  /** Turns a real path into the one that the model sees. */
  show(path: string): string;
}

type Reason = Skip["reason"] | "withheld";

const AS_PATH = ". To search one, give it as path";
const NOTES: Record<Reason, (names: string) => string> = {
  ignored: (names) => `ignored by git, so not searched: ${names}${AS_PATH}`,
  git: (names) => `git's own, so not searched: ${names}${AS_PATH}`,
  binary: (names) => `binary, so not searched: ${names}${AS_PATH}`,
  link: (names) => `links, so not followed: ${names}${AS_PATH}`,
  unreadable: (names) => `could not be read: ${names}`,
  withheld: (names) => `may hold secrets, so not searched: ${names}. Reading one needs the user's permission`,
};
const MAX_NAMES = 5;

/** Returns one line for each reason. It names only what the search's glob could have matched. */
export function describeUnsearched(search: EmptySearch): string[] {
  const { scope, selection, searchesContent, show } = search;
  const findings = listFindings(search);
  const skipped = new Map<string, Reason>();
  for (const { path, reason } of search.skips) skipped.set(resolve(scope.workspace, path), reason);
  for (const path of listLinks(search)) skipped.set(path, skipped.get(path) ?? "link");
  for (const { path } of searchesContent ? findings : []) {
    const isInSkipped = listAncestors(path).some((directory) => skipped.has(directory));
    if (!isInSkipped && selection.isWithheld(show(path))) skipped.set(path, "withheld");
  }
  const notes = Object.entries(NOTES).flatMap(([reason, describe]) => {
    const names = [...skipped].flatMap(([path, each]) => (each === reason ? nameIfRelevant(path, each, search) : []));
    return names.length > 0 ? describe(listFirstNames(names)) : [];
  });
  if (search.hasMoreSkips) notes.push(`too many ignored or binary files to name were not searched${AS_PATH}`);
  // These get no names and no test against the glob, which would reveal the names one guess at a time.
  if (findings.some(({ path }) => pathRulesOf(scope).unreadable(path))) {
    notes.push("the policy keeps some files here from being searched");
  }
  return notes.map((note) => `[${note}]`);
}

/** Returns a list of one name, with a slash after a directory's, or an empty list. */
function nameIfRelevant(path: string, reason: Reason, { scope, selection, show }: EmptySearch): string[] {
  const { matchesGlob, globBases, isForbidden } = selection;
  const name = show(path);
  if (isForbidden(name)) return [];
  const shownPath = resolve(scope.workspace, name);
  const holdsBase = globBases.some((base) => isWithin(shownPath, base));
  // Nearly every search skips .git, and nearly none is meant for it.
  if (reason === "git" && !holdsBase) return [];
  if (!isDirectory(path)) return matchesGlob(name) ? [name] : [];
  const mayHoldMatch = globBases.length === 0 || holdsBase || globBases.some((base) => isWithin(base, shownPath));
  return mayHoldMatch ? [`${name}/`] : [];
}

/** Directories and shallow paths come first, since they are the likeliest to matter. */
function listFirstNames(names: readonly string[]): string {
  const depthOf = (name: string): number => name.replace(/\/$/, "").split("/").length;
  const sorted = names.toSorted(
    (a, b) => Number(b.endsWith("/")) - Number(a.endsWith("/")) || depthOf(a) - depthOf(b) || a.localeCompare(b, "en"),
  );
  return listSome(sorted, MAX_NAMES);
}

/** ripgrep does not log links to directories. This finds those at the top of the search and on its glob's way. */
function listLinks({ place, selection }: EmptySearch): string[] {
  const atTop = tryReaddir(place).flatMap((entry) => (entry.isSymbolicLink() ? join(place, entry.name) : []));
  const onTheWay = selection.globBases.flatMap(
    (base) =>
      [...listAncestors(base), base].find((path) => isWithin(place, path) && tryLstat(path)?.isSymbolicLink()) ?? [],
  );
  return [...atTop, ...onTheWay];
}

/** The finder has these in its cache, since it has looked for secrets to mask. It refuses a tree that is too large. */
function listFindings({ scope, place }: EmptySearch): readonly Finding[] {
  if (!isDirectory(place)) return [];
  try {
    return createProtectedPathFinder(pathRulesOf(scope)).search(place).findings;
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}

function isDirectory(path: string): boolean {
  return tryLstat(tryRealpath(path) ?? path)?.isDirectory() ?? false;
}
