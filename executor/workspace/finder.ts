// Finds what a Guard protects in a tree. It runs before every command, so a directory is read again
// only when it has changed.
import { lstatSync, readdirSync } from "node:fs";
import { codeOf, Refusal } from "../../proto/runtime/errors.ts";
import { MAX_SEARCHED_DIRECTORIES } from "../limits.ts";
import { isShut, resolved } from "./places.ts";
import type { Guard } from "./sensitive.ts";

export interface Finding {
  path: string;
  kind: "withheld" | "unreadable" | "unwritable" | "repository" | "revealed" | "settings" | "generated";
}

interface Listing {
  stamp: string;
  directories: string[];
  findings: Finding[];
}

/** Other people's code. Its keys are test fixtures, and hiding its certificates would break it. */
const DEPENDENCIES = ["node_modules", "site-packages", "__pycache__"];
/** A directory that changed this recently may change again without its time moving. */
const SETTLE_MS = 50;

/** Files that may hold a secret although their names are not sensitive ones: all that are not plainly code or media. */
const SETTINGS =
  /^\.|^[^.]+$|\.(json[c5]?|ya?ml|toml|ini|cfg|conf|config|properties|xml|txt|tfvars|vars|local|bak)$|secret|token|cred|auth|pass|key|local|config|settings|private|env/i;
/** With one of these in it, a directory is a tool's output, and holds nobody's settings. */
const GENERATED = ["CACHEDIR.TAG", "pyvenv.cfg"];

const finders = new WeakMap<Guard, Finder>();

/** All that work under one guard share what has been read. */
export function finderOf(guard: Guard): Finder {
  const finder = finders.get(guard) ?? new Finder(guard);
  finders.set(guard, finder);
  return finder;
}

export function mayHoldSettings(name: string): boolean {
  return SETTINGS.test(name);
}

class Finder {
  readonly #guard: Guard;
  readonly #listings = new Map<string, Listing>();

  constructor(guard: Guard) {
    this.#guard = guard;
  }

  /** Does not go into `except`. */
  below(root: string, except = ""): Finding[] {
    const findings: Finding[] = [];
    const directories = [root];
    for (const directory of directories) {
      if (directory === except) continue;
      const listing = this.#list(directory);
      for (const finding of listing.findings) findings.push(finding);
      for (const inner of listing.directories) directories.push(inner);
      if (directories.length > MAX_SEARCHED_DIRECTORIES) {
        throw new Refusal(
          `${root} has over ${MAX_SEARCHED_DIRECTORIES} directories, too many to search for secrets. Work in a smaller one.`,
        );
      }
    }
    return findings;
  }

  /** Among a directory's own entries. */
  within(directory: string): Finding[] {
    return this.#list(directory).findings;
  }

  #list(directory: string): Listing {
    try {
      const { ino, ctimeMs } = lstatSync(directory);
      const stamp = `${ino} ${ctimeMs}`;
      const known = this.#listings.get(directory);
      if (known?.stamp === stamp) return known;
      const listing = { ...this.#read(directory), stamp: Date.now() - ctimeMs > SETTLE_MS ? stamp : "" };
      this.#listings.set(directory, listing);
      return listing;
    } catch (error) {
      if (!["ENOENT", "ENOTDIR", "EACCES", "ENAMETOOLONG"].includes(codeOf(error) ?? "")) throw error;
      return { stamp: "", directories: [], findings: [] };
    }
  }

  #read(directory: string): Omit<Listing, "stamp"> {
    const { withheld, revealed, unreadable, unwritable } = this.#guard;
    const [directories, findings]: [string[], Finding[]] = [[], []];
    // A command could lock a directory now, and unlock it once its secrets have gone unnoticed.
    if (isShut(directory)) return { directories, findings: [{ path: directory, kind: "unreadable" }] };
    const covered = unwritable(directory);
    const entries = readdirSync(directory, { withFileTypes: true });
    const generated = entries.some(({ name }) => GENERATED.includes(name));
    if (generated) findings.push({ path: directory, kind: "generated" });
    for (const entry of entries) {
      const path = `${directory === "/" ? "" : directory}/${entry.name}`;
      if (unreadable(path)) findings.push({ path, kind: "unreadable" });
      else {
        if (!covered && unwritable(path)) findings.push({ path, kind: "unwritable" });
        if (entry.name === ".git") findings.push({ path: directory, kind: "repository" });
        else if (!entry.isDirectory() && withheld(path) && !revealed(resolved(path) ?? path))
          findings.push({ path, kind: "withheld" });
        else if (entry.isDirectory() && !DEPENDENCIES.includes(entry.name)) directories.push(path);
        else if (entry.isFile() && revealed(path)) findings.push({ path, kind: "revealed" });
        else if (entry.isFile() && mayHoldSettings(entry.name)) findings.push({ path, kind: "settings" });
      }
    }
    return { directories, findings };
  }
}
