// Turns a throwaway view of the workspace into the files for one run of a check.
import { utimesSync } from "node:fs";
import { createGlobTest } from "../../../proto/domain/path-patterns.ts";
import type { CheckRunFiles } from "../../../proto/gen/qi/v1/checks.ts";
import type { Check } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_DIFF_CHARS } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import { pathRulesOf } from "../../files/sensitive.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { FileTree } from "../../files/tree/file-tree.ts";
import { ChangeSet } from "../change-set.ts";
import { buildPatch } from "../report/patch.ts";
import { haveSameContent, isAvailable } from "../store/contents.ts";
import { applySteps } from "../undo/apply.ts";
import type { UndoStep } from "../undo/step.ts";
import type { Workspace } from "../workspace.ts";
import { listUsersPackages } from "./packages.ts";
import { ChangedFiles, type CheckViews, type Replacements } from "./views.ts";

/** Names the baseline, the original run or the proof. */
type EarlierFiles = Exclude<CheckRunFiles, "final">;

export async function snapshotOfRun(workspace: Workspace, check: Check, files: CheckRunFiles): Promise<string> {
  const changed = await ChangedFiles.load(workspace);
  return changed.listing.snapshot(files === "final" ? undefined : changed.viewsFor(check)[files]);
}

/** Returns the view's snapshot. */
export async function prepareView(
  workspace: Workspace,
  check: Check,
  files: EarlierFiles,
  directory: string,
): Promise<string> {
  const changed = await ChangedFiles.load(workspace);
  const views = changed.viewsFor(check);
  const builds: Replacements = files === "original" ? new Map() : await changed.listUsersBuilds(files);
  replaceInView(
    workspace,
    directory,
    new Map([...builds, ...views[files]]),
    views.altered,
    files === "baseline" ? builds : undefined,
  );
  return changed.listing.snapshot(views[files]);
}

/** Puts the packages that the user had installed back into a view. Returns whether that has changed anything. */
export async function restorePackages(workspace: Workspace, directory: string): Promise<boolean> {
  return replaceInView(workspace, directory, await listUsersPackages(workspace), []);
}

/**
 * Returns whether there was anything to replace. The `builds` keep their times, by which a build tool tells whether they
 * are outdated. Python's files do not, for the sake of its cache.
 */
function replaceInView(
  workspace: Workspace,
  directory: string,
  replacements: Replacements,
  altered: CheckViews["altered"],
  builds: Replacements = new Map(),
): boolean {
  const tree = new FileTree(directory);
  const steps = [...replacements].flatMap(([path, entry]) => planStep(workspace, tree, altered, path, entry) ?? []);
  applyToView(
    workspace,
    tree,
    steps.map((step) => ({ ...step, restoresMtime: builds.has(step.path) && !step.path.endsWith(".py") })),
  );
  return steps.length > 0;
}

export function applyToView({ store }: Workspace, tree: FileTree, steps: UndoStep[]): void {
  const { failures, changedMeanwhile } = applySteps({ tree, store }, steps);
  const problems = [...failures, ...changedMeanwhile.map((path) => `${decodePath(path)} could not be put back`)];
  if (problems.length > 0) throw new ToolFailure("NOT_RESTORED", problems.join("\n"));
  for (const step of steps.filter(({ restoresMtime }) => !restoresMtime)) markAsNewer(tree, step);
}

/**
 * A file that is hidden from the Run stays hidden, since the check could print it. A check's own file whose earlier
 * content is gone cannot be put back, and then the run would prove nothing.
 */
function planStep(
  workspace: Workspace,
  tree: FileTree,
  altered: CheckViews["altered"],
  path: string,
  target: Entry | undefined,
): UndoStep | undefined {
  const { store, scope } = workspace;
  const now = tree.entryAt(path);
  const keepsContent = target !== undefined && target.inode === now?.inode && haveSameContent(store, target, now);
  const { withheld, unreadable } = pathRulesOf(scope);
  const real = workspace.realPathOf(path);
  const isHidden = withheld(real) || unreadable(real);
  if (!target || keepsContent || (!isHidden && isAvailable(store, target))) return { path, now, target, keepsContent };
  if (!altered.some((file) => file.path === path)) return undefined;
  if (isHidden && !createGlobTest(scope.checkFiles?.tests ?? [])(decodePath(path)))
    return { path, now, target: undefined };
  throw new ToolFailure("NOT_RESTORED", `Qi cannot put back ${decodePath(path)}.`);
}

/** Python tells an outdated cache by the second in which its source changed, so the file must not share that second. */
function markAsNewer(tree: FileTree, { path, now, target }: UndoStep): void {
  if (!now || kindOf(target) !== "file") return;
  const nextSecond = Math.floor(now.mtime / 1e6) + 1;
  if (nextSecond > Date.now() / 1000) tree.pinFile(path, (pinned) => utimesSync(pinned, nextSecond, nextSecond));
}

/**
 * Diffs the changes to the check's own files, which the original run goes without. Those to existing files come first,
 * for a reviewer to judge.
 */
export async function diffCheckFiles(workspace: Workspace, check: Check): Promise<string> {
  const { altered, original } = (await ChangedFiles.load(workspace)).viewsFor(check);
  const shown = altered.filter(({ path }) => !workspace.isSensitive(path));
  const changes = shown
    .toSorted((a, b) => Number(!a.usersCheck) - Number(!b.usersCheck))
    .map((file) => {
      const { path, current, name } = file;
      const after = kindOf(current) === "file" && current ? { ...current, file: locate(workspace, path) } : current;
      // The original run's package.json or the like is generated and has lost its formatting, so its diff is taken from
      // the user's own version.
      return { path, after, before: /\.(json|toml)$/.test(name) ? file.findUsersOwnParts() : original.get(path) };
    });
  const { diff } = buildPatch(new ChangeSet(workspace, changes), changes);
  return diff.length > MAX_DIFF_CHARS ? `${diff.slice(0, diff.lastIndexOf("\n", MAX_DIFF_CHARS))}\n…\n` : diff;
}

function locate({ tree }: Workspace, path: string): string {
  return tree.locate(path).toString("latin1");
}
