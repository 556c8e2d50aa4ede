// Describes what an undo, redo, rewind or worktree apply would do, apart from its list of files.
import type { Comparison, FileChange, Obstacle, RefChange } from "../../proto/gen/qi/v1/types.ts";
import { quote } from "../../proto/sys/shell.ts";
import { abbreviate, describePlanned, isCommitId, joinNames, prefixWithRepository } from "./changes.ts";
import { type Line, oneLine } from "./text.ts";
import type { Translate } from "./words/index.ts";

const MAX_LISTED_FILES = 100;
const MAX_COMMAND_CHARS = 1000;

/** `name` is what this front end calls the force option, such as `--force`. `isOn` says whether the user chose it. */
export interface Force {
  name: string;
  isOn: boolean;
}

/** Picks the files to list, in their order. If there are too many, conflicts are the last to be cut. */
export function pickListed({ changes, conflicts }: Pick<Comparison, "changes" | "conflicts">): FileChange[] {
  const conflicting = new Set(conflicts);
  const ranked = changes.toSorted((a, b) => Number(conflicting.has(b.path)) - Number(conflicting.has(a.path)));
  const listed = new Set(ranked.slice(0, MAX_LISTED_FILES));
  return changes.filter((change) => listed.has(change));
}

/** Describes what an undo reverses other than source files: ignored files, refs and other git state. */
export function describeNonSourceChanges(
  say: Translate,
  { summary, repositoryFiles }: Pick<Comparison, "summary" | "repositoryFiles">,
): Line[] {
  const lines = describePlanned(say, summary, "undo");
  if (repositoryFiles === 0 || summary?.refs.length) return lines;
  return [...lines, { tone: "normal", text: say("refs", say("repositoryState")) }];
}

/**
 * Warns of files that changed while a command ran, where Qi cannot tell who changed them. `command` is the one that
 * reverses this operation.
 */
export function describeUncertain(say: Translate, paths: readonly string[], command: string): Line[] {
  if (paths.length === 0) return [];
  const names = paths.map((path) => oneLine(path));
  return [{ tone: "caution", text: say("uncertain", joinNames(say, names, MAX_LISTED_FILES), command) }];
}

/** An obstacle is git state, such as a switched HEAD or a moved branch, that keeps something from being undone. */
export function explainObstacles(say: Translate, obstacles: readonly Obstacle[], force: Force): string[] {
  const sentences = obstacles.map((each) =>
    prefixWithRepository(say, each.repository, explainObstacle(say, each, force)),
  );
  return [...new Set(sentences)];
}

/** Lists the refs under which applying a worktree stores its commits, and says how to view them. */
export function describeFetched(say: Translate, refs: readonly RefChange[]): Line[] {
  const [first] = refs;
  if (!first) return [];
  const names = refs.map(({ repository, name, after }) =>
    prefixWithRepository(say, repository, `${oneLine(name)} (${abbreviate(after)})`),
  );
  const git = first.repository ? `git --git-dir ${quote(first.repository)}` : "git";
  const command = oneLine(`${git} log ${quote(first.name)}`, MAX_COMMAND_CHARS);
  return [
    { tone: "normal", text: say("fetched", joinNames(say, names)) },
    { tone: "normal", text: say("fetchedHint", command) },
  ];
}

/** `original` is the ref's value before the Run, `earlier` its value after the Run, and `now` its current value. */
function explainObstacle(say: Translate, { kind, name, original, earlier, now }: Obstacle, force: Force): string {
  const ref = name === "refs/stash" ? say("stash") : abbreviate(name);
  switch (kind) {
    case "switched":
      return force.isOn
        ? say("obstacle.switchedForced", abbreviate(now), abbreviate(earlier))
        : say("obstacle.switched", abbreviate(now), abbreviate(earlier), commandToSwitch(earlier), force.name);
    case "committed":
      return say(force.isOn ? "obstacle.committedForced" : "obstacle.committed", ref, abbreviate(now), force.name);
    case "moved": {
      const explanation = say(now ? "obstacle.moved" : "obstacle.deleted", ref, force.name);
      return isCommitId(original) ? `${explanation} ${say("obstacle.original", original)}` : explanation;
    }
    case "pruned":
      return say("obstacle.pruned", ref, oneLine(original));
    case "changed":
    case "no_kind":
      return say("obstacle.changed", oneLine(name));
  }
}

function commandToSwitch(head: string): string {
  const target = isCommitId(head) ? `--detach ${head}` : quote(head.replace(/^refs\/heads\//, ""));
  return oneLine(`git switch ${target}`, MAX_COMMAND_CHARS);
}
