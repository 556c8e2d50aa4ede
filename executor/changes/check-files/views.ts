// Sorts the unaccepted changes into product code and a check's own files, and from that derives the files for the
// check's baseline, its original run and its proof.
import { posix } from "node:path";
import { createGlobTest, createPathTest, type PathTest } from "../../../proto/domain/path-patterns.ts";
import type { CheckRunFiles } from "../../../proto/gen/qi/v1/checks.ts";
import type { Check } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_MIXED_FILE_BYTES } from "../../base/limits.ts";
import { isCode } from "../../files/code.ts";
import { dependencyDirectoryOf, isGenerated, packagesDirectoryOf } from "../../files/generated-directories.ts";
import { decodePath, encodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import type { ChangeSet } from "../change-set.ts";
import { readAll } from "../store/contents.ts";
import { entryWithText } from "../undo/refs.ts";
import type { Workspace } from "../workspace.ts";
import { CheckCommand } from "./command.ts";
import { isLeftByTests, isReport, Listing } from "./listing.ts";
import { MAKEFILES, onlyAddsSources } from "./makefile.ts";
import { hasSameOwnParts, withOwnParts, withoutNewSuppressions } from "./mixed-files.ts";
import { findTestSupport } from "./test-search.ts";
import { loadIgnoredSpans, loadUnaccepted } from "./unaccepted.ts";
import { FileVersions } from "./versions.ts";

/** The files that differ from the workspace's, by encoded path. An undefined entry stands for no file. */
export type Replacements = Map<string, Entry | undefined>;

export interface CheckViews extends Record<Exclude<CheckRunFiles, "final">, Replacements> {
  /** The changed files that are the check's own, in whole or in part. */
  altered: FileVersions[];
}

export class ChangedFiles {
  readonly listing: Listing;
  /** A change to a check's own files may be among those that have left the store. */
  readonly isUncertain: boolean;
  readonly #workspace: Workspace;
  readonly #files: Map<string, FileVersions>;
  readonly #rules: Rules;

  /** `own` is the live segment's recording, if the caller has loaded it and noted which paths git ignores. */
  static async load(workspace: Workspace, own?: ChangeSet): Promise<ChangedFiles> {
    const { spans, lostPaths } = await loadUnaccepted(workspace, own);
    const rules = rulesOf(workspace);
    workspace.tree.refresh();
    const all = [...spans].map(([path, each]) => new FileVersions(workspace, path, each));
    const listing = await Listing.take(
      workspace,
      all.flatMap((file) => (isOutput(file, rules) ? [] : file.path)),
    );
    // A tracked file is never mere output, whatever its name.
    const files = all.filter(({ path }) => listing.files.has(path)).concat(all.filter((file) => !file.current));
    const modified = files.filter(({ usersCheck, current }) => usersCheck && usersCheck !== current);
    const names = modified.map(({ name }) => name);
    const support = await findTestSupport(workspace, names, rules.isTest);
    const isTest = (name: string): boolean => rules.isTest(name) || support.has(name);
    const mayBeOwn = (name: string): boolean => name === "" || isTest(name) || rules.isConfig(name);
    const isUncertain = lostPaths.map(decodePath).some(mayBeOwn);
    const kept = files.filter((file) => file.current || !isOutput(file, rules));
    return new ChangedFiles(workspace, listing, kept, { ...rules, isTest }, isUncertain);
  }

  private constructor(
    workspace: Workspace,
    listing: Listing,
    files: FileVersions[],
    rules: Rules,
    isUncertain: boolean,
  ) {
    this.#workspace = workspace;
    this.listing = listing;
    this.#files = new Map(files.map((file) => [file.name, file]));
    this.#rules = rules;
    this.isUncertain = isUncertain;
  }

  viewsFor({ command: line }: Check): CheckViews {
    const command = new CheckCommand(line, this.#workspace.scope.origin, (name) => this.#readUsersText(name));
    const views: CheckViews = { original: new Map(), baseline: new Map(), proof: new Map(), altered: [] };
    let hasNamedNewTest = false;
    for (const file of this.#files.values()) {
      if (this.#isOwn(file, command)) this.#addOwnFile(views, file);
      else this.#addProductFile(views, file);
      if (
        file.usersCheck ||
        !command.names(file.name) ||
        !this.#rules.isTest(file.name) ||
        this.#rules.isExempt(file.name)
      )
        continue;
      // Without it the check would fail for want of the file, which proves nothing.
      views.proof.delete(file.path);
      hasNamedNewTest = true;
    }
    // If the tests are as an earlier Run left them, the baseline already shows what fails without the change.
    if (!hasNamedNewTest && !views.altered.some(({ isRecent }) => isRecent)) views.proof = views.baseline;
    return views;
  }

  /**
   * Returns the user's versions of the ignored files that Runs have built anew. A check that builds nothing would otherwise
   * find the Run's product there. No snapshot has these, since they follow from the sources. A proof gets only the
   * product's code back, since other output may come from the Run's tests.
   */
  async listUsersBuilds(files: "baseline" | "proof"): Promise<Replacements> {
    const rebuilt = await loadIgnoredSpans(this.#workspace, isBuilt);
    const all = [...rebuilt].map(([path, spans]) => new FileVersions(this.#workspace, path, spans));
    const isWanted = ({ name, current }: FileVersions): boolean => {
      if (files === "proof") return isCode(name) && !this.#rules.isTest(name);
      // A build directory that the Run has emptied may have been huge.
      return isCode(name) || current !== undefined;
    };
    const changed = all
      .filter(isWanted)
      .filter(({ usersProduct, current }) => usersProduct && usersProduct !== current);
    return new Map(changed.map(({ path, usersProduct }) => [path, usersProduct]));
  }

  /** Whether the whole file is one of the check's own. `usersCheck` is its version in the check as the user had that. */
  #isOwn(file: FileVersions, command: CheckCommand): boolean {
    const { name, usersCheck, current } = file;
    const { isTest, isConfig, isExempt } = this.#rules;
    if (isExempt(name)) return false;
    // An ignored file that the model edited by hand would not reach anyone else, so the check has to pass without it.
    if (isConfig(name) || (file.isIgnored && file.isByHand && (usersCheck || !command.names(name)))) return true;
    // Several linters skip the files that git ignores.
    if (posix.basename(name) === ".gitignore") return command.usesLinter;
    const isMakefile = MAKEFILES.includes(posix.basename(name));
    if (!command.names(name)) return isTest(name) && !(command.isOnlyLinters && current);
    // The check needs a file that it names, so a new one counts as product code and is not taken away.
    if (!usersCheck) return isMakefile && MAKEFILES.some((each) => this.#readUsersText(posix.join(name, "..", each)));
    return !isMakefile || !onlyAddsSources(file.textOf(usersCheck) ?? "", file.textOf(current) ?? "", isTest);
  }

  #addOwnFile(views: CheckViews, file: FileVersions): void {
    if (file.usersCheck === file.current || this.#rules.mayChange(file.name)) return;
    views.altered.push(file);
    views.original.set(file.path, file.usersCheck);
    views.baseline.set(file.path, file.usersCheck);
  }

  /** Product code may hold parts of the check, such as inline tests. Each view then gets its own mix of the two. */
  #addProductFile(views: CheckViews, file: FileVersions): void {
    const { path, name, current, usersProduct } = file;
    if (usersProduct !== current) for (const view of [views.baseline, views.proof]) view.set(path, usersProduct);
    if (!file.mayBeMixed || this.#rules.isExempt(name)) return;
    const now = file.textOf(current) ?? "";
    const own = file.textOf(file.findUsersOwnParts());
    if (own === undefined || hasSameOwnParts(name, own, now)) return;
    const entryOf = (text: string): Entry => entryWithText(Buffer.from(text).toString("latin1"), current);
    const withUsersParts = (text: string): Entry =>
      entryOf(withoutNewSuppressions(name, withOwnParts(name, text, own), own));
    const product = usersProduct && file.textOf(usersProduct);
    if (product !== undefined) views.proof.set(path, entryOf(withOwnParts(name, product, now)));
    if (this.#rules.mayChange(name)) {
      if (views.proof.has(path)) views.baseline.set(path, views.proof.get(path));
      return;
    }
    views.altered.push(file);
    views.original.set(path, withUsersParts(now));
    if (product !== undefined) views.baseline.set(path, withUsersParts(product));
  }

  /** A check's command is followed through the user's own scripts, and not through what a Run has made of them. */
  #readUsersText(name: string): string {
    const file = this.#files.get(name);
    const text = file ? file.textOf(file.findUsersOwnParts()) : readWorkspaceText(this.#workspace, name);
    return text?.replace(/^\ufeff/, "") ?? "";
  }
}

interface Rules {
  isTest: PathTest;
  /** Matches the settings of runners and linters. */
  isConfig: PathTest;
  /** Matches the files that never count as a check's own, even if its command names them. */
  isExempt: PathTest;
  /** Matches those of a check's own files that the user lets the model change with no review. */
  mayChange: PathTest;
}

function rulesOf({ scope }: Workspace): Rules {
  const { checkFiles, mayChange, origin } = scope;
  const isAllowed = createPathTest(mayChange, origin, "allow");
  return {
    isTest: createGlobTest(checkFiles?.tests ?? []),
    isConfig: createGlobTest(checkFiles?.config ?? []),
    isExempt: createGlobTest(checkFiles?.exempt ?? []),
    mayChange: (name): boolean => isAllowed(posix.join(origin, name)),
  };
}

function isBuilt(path: string): boolean {
  const isOutputOfBuild = !isLeftByTests(path) || path.endsWith(".tsbuildinfo");
  return isOutputOfBuild && !dependencyDirectoryOf(path) && !packagesDirectoryOf(path);
}

/** Whether a file is, by its name and history, what a build or a test run leaves behind. */
function isOutput({ name, isIgnored, isByHand, usersCheck }: FileVersions, { isConfig }: Rules): boolean {
  if (isByHand) return isReport(name) && !usersCheck;
  return isGenerated(name) || isReport(name) || (isIgnored && !isConfig(name));
}

/** Returns an empty text for anything but a small regular file inside the workspace. */
export function readWorkspaceText({ tree }: Pick<Workspace, "tree">, name: string): string {
  const path = encodePath(name);
  const entry = /^(\/|~|\.\.)/.test(name) ? undefined : tree.entryAt(path);
  const isReadable = entry && kindOf(entry) === "file" && entry.size <= MAX_MIXED_FILE_BYTES;
  return isReadable ? new TextDecoder().decode(readAll(tree.open(path))) : "";
}
