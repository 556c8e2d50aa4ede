// If the workspace is a subdirectory, git cannot change the rest of the repository. It does not stop at that, but leaves
// a checkout, a merge or a stash half done. So a command in which git tried is taken back as a whole.
import { relative } from "node:path";
import { failureResult } from "../../proto/domain/results.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, rethrowIfBug } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { findProjectRepository } from "../files/git/repository.ts";
import type { ToolContext } from "./tool.ts";

const MAX_NAMED_PATHS = 3;
/** Matches how git says that it could not change a file of its working tree. */
const GIT_COULD_NOT_WRITE =
  /^(error|warning|fatal): (unable to (unlink|create (file|symlink))|failed to remove|cannot create directory) .*: (Read-only file system|Operation not permitted)$/m;

export async function takeBackIfGitStopsHalfway(context: ToolContext, run: () => Promise<Result>): Promise<Result> {
  const { scope, sandbox, changes } = context;
  const isConfinedWriter = sandbox.writable && sandbox.kind !== "host" && !scope.unrecorded;
  const top = isConfinedWriter ? findProjectRepository(scope.home, scope)?.top : undefined;
  if (top === undefined || top === scope.origin) return run();

  const start = await changes.call(scope, "markStart", [changes.findBackgroundWriters(scope)]);
  const result = await run();
  const tried = await changes.call(scope, "takeOutsideWrites", []);
  const refused = tried.filter((path) => !scope.policy?.writable.some((directory) => isWithin(directory, path)));
  const advice = `Keep git to the workspace, as with \`git stash push -- .\`, or ask the user to start Qi in ${top}`;
  // A scan sees no attempt, and cannot tell the command's changes from the user's, so it takes nothing back by itself.
  // A command whose outcome is unknown may still be running.
  if (refused.length === 0 || result.outcome === "indeterminate") {
    if (!GIT_COULD_NOT_WRITE.test(result.output)) return result;
    const warning = "git could not change some files, so its work may be half done. Look at `git status`";
    return { ...result, output: `${result.output}\n[sandbox: ${warning}. ${advice}]` };
  }

  const names = listSome(refused.map((path) => relative(scope.origin, path)));
  const problem = `git could not change ${names} outside the workspace, so its work was only half done`;
  const remark = `[sandbox: ${problem}. ${await takeBack(start, context)}. ${advice}]`;
  const output = [result.output, remark].filter(Boolean).join("\n");
  const failure = failureResult("failed", "GIT_OUTSIDE_WORKSPACE", output);
  const { outcome, code } = result.outcome === "cancelled" ? result : failure;
  return { ...result, outcome, code, output, blocked: true, touched: [], tests: undefined };
}

/** Returns a sentence that says how that went. */
async function takeBack(start: number, { scope, changes }: ToolContext): Promise<string> {
  try {
    const left = await changes.call(scope, "takeBack", [start, changes.findBackgroundWriters(scope)]);
    const exceptions = left.length > 0 ? `, except for ${listSome(left)}` : "";
    return `Qi put the files and the repository back as they were before this whole command${exceptions}`;
  } catch (error) {
    rethrowIfBug(error);
    return `Qi could not take this command back: ${messageOf(error)}. Look at \`git status\``;
  }
}

function listSome(names: readonly string[]): string {
  const rest = names.length - MAX_NAMED_PATHS;
  return names.slice(0, MAX_NAMED_PATHS).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
