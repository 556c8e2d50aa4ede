// git cannot change a file that the sandbox hides or protects, or that lies outside a subdirectory workspace. It does
// not stop at such a file, but leaves a checkout, a merge or a stash half done. So a command in which git came across
// one is taken back as a whole.
import { relative } from "node:path";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, rethrowIfBug } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { isWritableIn, type Layout } from "../sandbox/layout.ts";
import type { ToolContext } from "./tool.ts";

export const TAKEN_BACK_CODE = "GIT_HALF_DONE";
const MAX_NAMED_PATHS = 3;
/** Matches how git says that it could not change a file of its working tree. */
const GIT_COULD_NOT_WRITE =
  /^(error|warning|fatal): (unable to (unlink|create (file|symlink))|failed to remove|cannot create directory) .*: (Read-only file system|Device or resource busy|Operation not permitted)$/m;
const MAY_BE_HALF_DONE =
  "[sandbox: git could not change some files, so its work may be half done. Look at `git status` and `git stash list`]";

/** Call this before a command. It sets what background tasks have done so far apart from what the command does. */
export async function markCommandStart({ scope, changes }: ToolContext): Promise<void> {
  if (!changes.hasBackgroundWriter(scope)) return;
  await changes.call(scope, "markEffectStart", [changes.findBackgroundWriters(scope)]);
}

export async function takeBackHalfDoneGit(result: Result, layout: Layout, context: ToolContext): Promise<Result> {
  const { scope, sandbox, changes } = context;
  if (!sandbox.writable || sandbox.kind === "host" || scope.unrecorded) return result;
  const attempts = await changes.call(scope, "listGitAttempts", []);
  const refused = attempts.filter((path) => !isWritableIn(layout, path));
  // Without the write barrier no attempt is seen, and the user's changes cannot be told from the command's. A command
  // whose outcome is unknown may still be running. In both cases the model only gets a warning.
  if (refused.length === 0 || result.outcome === "indeterminate") {
    return GIT_COULD_NOT_WRITE.test(result.output) ? addNote(result, MAY_BE_HALF_DONE) : result;
  }

  const names = listSome(refused.map((path) => relative(scope.origin, path)));
  const advice = refused.every((path) => isWithin(scope.origin, path))
    ? "Leave that out, as with `-- . ':!NAME'`, or ask to run git outside the sandbox"
    : "Keep git to the workspace, as with `git stash push -- .`, or ask the user to start Qi at the repository's top";
  const problem = `git may not change ${names} here, so its work was only half done`;
  const note = `[sandbox: ${problem}. ${await takeBack(context)}. ${advice}]`;
  const failure = result.outcome === "cancelled" ? {} : ({ outcome: "failed", code: TAKEN_BACK_CODE } as const);
  return { ...addNote(result, note), ...failure, blocked: true, touched: [] };
}

/** Returns a sentence that says how that went. */
async function takeBack({ scope, changes }: ToolContext): Promise<string> {
  try {
    const left = await changes.call(scope, "takeBack", [changes.findBackgroundWriters(scope)]);
    const exceptions = left.length > 0 ? `, except for ${listSome(left)}` : "";
    return `Qi put the files and the repository back as they were before this whole command${exceptions}`;
  } catch (error) {
    rethrowIfBug(error);
    return `Qi could not take this command back: ${messageOf(error)}. Look at \`git status\``;
  }
}

function addNote(result: Result, note: string): Result {
  return { ...result, output: [result.output, note].filter(Boolean).join("\n") };
}

function listSome(names: readonly string[]): string {
  const rest = names.length - MAX_NAMED_PATHS;
  return names.slice(0, MAX_NAMED_PATHS).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
