// git cannot change a file that the sandbox hides or protects, or that lies outside a subdirectory workspace. It does
// not stop at such a file, but leaves a checkout, a merge or a stash half done. So if git came across one, its work
// in that command is taken back. What other programs did stays.

import { relative } from "node:path";
import { listSome } from "../../proto/domain/list-some.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, rethrowIfBug } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { logIfBug } from "../base/bugs.ts";
import { GitTrace } from "../changes/git-trace.ts";
import type { CommandOptions } from "../process/command.ts";
import { isWritableIn, type Layout } from "../sandbox/layout.ts";
import type { ToolContext } from "./tool.ts";

export const HALF_DONE_CODE = "GIT_HALF_DONE";
const MAX_NAMED_PATHS = 3;
/** Matches how git says that it could not change a file of its working tree. */
const GIT_COULD_NOT_WRITE =
  /^(error|warning|fatal): (unable to (unlink|create (file|symlink))|failed to remove|cannot create directory) .*: (Read-only file system|Device or resource busy|Operation not permitted)$/m;
const MAY_BE_HALF_DONE =
  "[sandbox: git could not change some files, so its work may be half done. Look at `git status` and `git stash list`]";

/** Returns the options for `runCommand` with which a shell command's half-done git work is taken back. */
export function guardAgainstHalfDoneGit(context: ToolContext): Pick<CommandOptions, "variables" | "amendResult"> {
  const { scope, sandbox, changes } = context;
  if (!sandbox.writable || sandbox.kind === "host" || scope.unrecorded) return {};
  const trace = changes.isEffectScanned(scope) ? new GitTrace(scope, sandbox) : undefined;
  const amendResult = async (result: Result, layout: Layout): Promise<Result> => {
    const traced = trace?.finish();
    // A command whose outcome is unknown may still be running, so the model only gets a warning.
    const attempts =
      result.outcome === "indeterminate" ? [] : await changes.listGitAttempts(scope, traced).catch(logIfBug);
    const refused = attempts?.filter((path) => !isWritableIn(layout, path)) ?? [];
    if (refused.length > 0) return failAsHalfDone(result, refused, context);
    return GIT_COULD_NOT_WRITE.test(result.output) ? addNote(result, MAY_BE_HALF_DONE) : result;
  };
  return { variables: trace?.variables, amendResult };
}

async function failAsHalfDone(result: Result, refused: readonly string[], context: ToolContext): Promise<Result> {
  const { scope } = context;
  const names = listSome(
    refused.map((path) => relative(scope.origin, path)),
    MAX_NAMED_PATHS,
  );
  const advice = refused.every((path) => isWithin(scope.origin, path))
    ? "If only its times differ, run `git status` and try again. Else leave it out, as with `-- . ':!NAME'`, or ask to run git outside the sandbox"
    : "Keep git to the workspace, as with `git stash push -- .`, or ask the user to start Qi at the repository's top";
  const problem = `git may not change ${names} here, so its work was only half done`;
  const note = `[sandbox: ${problem}. ${await takeBack(context)}]\n[sandbox: ${advice}]`;
  const failure = result.outcome === "cancelled" ? {} : ({ outcome: "failed", code: HALF_DONE_CODE } as const);
  return { ...addNote(result, note), ...failure, blocked: true, touched: [] };
}

/** Returns a sentence that says how that went. */
async function takeBack({ scope, changes, sandboxes }: ToolContext): Promise<string> {
  const look = "Look at `git status` and `git stash list`";
  try {
    const inTheWay = await changes.takeBackGitChanges(scope);
    // A sensitive file that the Run made would otherwise look edited by the user, and be hidden.
    sandboxes.layoutBuilder(scope).masks.commandEnded(Date.now());
    if (inTheWay.length > 0)
      return `Qi could not take that back, because of ${listSome(inTheWay, MAX_NAMED_PATHS)}. ${look}`;
    const rest = changes.isEffectScanned(scope)
      ? "It has also taken back the command's moves, copies and removals of source files. What else the command did stays"
      : "What `git clean`, `git apply` and other programs did stays";
    return `Qi has taken back git's work in this command, any commit included. ${rest}, and may have used half-changed files`;
  } catch (error) {
    rethrowIfBug(error);
    return `Qi could not take that back: ${messageOf(error)}. ${look}`;
  }
}

function addNote(result: Result, note: string): Result {
  return { ...result, output: [result.output, note].filter(Boolean).join("\n") };
}
