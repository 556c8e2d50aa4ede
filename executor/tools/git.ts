import { join, relative, resolve } from "node:path";
import * as z from "zod";
import { listSome } from "../../proto/domain/list-some.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { DEFAULT_COMMAND_TIMEOUT_MS, MAX_SMALL_FILE_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { listChangedSubmodules, NOT_INTO_SUBMODULES } from "../files/git/submodules.ts";
import { listAncestors, rebasePath, tryLstat } from "../files/path-info.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { fileResource, resolveTarget } from "../files/tool-paths.ts";
import { runCommand } from "../process/command.ts";
import { type DeclaredCall, defineTool, NulFreeString, type Tool, type ToolContext } from "./tool.ts";

// A repository's config can make git run arbitrary programs. These settings and flags turn off each known way, and git
// also runs in a read-only sandbox.
const GIT = [
  ...["git", "--no-optional-locks"],
  ...["core.fsmonitor=false", "core.hooksPath=/dev/null", "core.quotePath=false"].flatMap((each) => ["-c", each]),
];
/**
 * This shell code overrides each clean or smudge filter but the user's own, since git has no flag for that. Git LFS
 * gets its usual commands, without the extensions that a repository could add, and all else is emptied. With no
 * protocol allowed, a partial clone cannot fetch what it lacks.
 */
const WITHOUT_FILTERS = `export GIT_ALLOW_PROTOCOL=; set -f; IFS='
'; n=\${GIT_CONFIG_COUNT:-0}
for entry in $(LC_ALL=C git config --show-scope --name-only --get-regexp '^(filter|lfs[.]extension)[.]' 2>/dev/null); do
case $entry in global*|system*) continue;; esac; key=\${entry#*\t}; value=
command -v git-lfs >/dev/null && case $key in filter.lfs.clean) value='git-lfs clean -- %f';; filter.lfs.process) value='git-lfs filter-process';; esac
export "GIT_CONFIG_KEY_$n=$key" "GIT_CONFIG_VALUE_$n=$value" GIT_CONFIG_COUNT=$((n+1)); n=$((n+1))
done`;
const NO_EXTERNAL_PROGRAMS = ["--no-ext-diff", "--no-textconv", "--submodule=short", NOT_INTO_SUBMODULES];
const NAMES_ONLY = ["--name-only", "--no-renames", "--no-relative", "-z", "--format="];
/** The limit on the size of the list of file names, which is the same as for a package.json. */
const MAX_NAME_LIST_BYTES: number = MAX_SMALL_FILE_BYTES;
/** A sentinel that is printed after the list of file names only if git succeeds. */
const SUCCESS_SENTINEL = "whole";
const MAX_NAMED_FILES = 20;
const OPERATIONS = {
  status: ["status", "--short", "--branch", NOT_INTO_SUBMODULES],
  diff: ["diff", ...NO_EXTERNAL_PROGRAMS],
  diff_staged: ["diff", "--staged", ...NO_EXTERNAL_PROGRAMS],
  log: ["log", "--max-count=30", "--no-show-signature", "--date=short", "--format=%h %ad %an%d %s"],
  // `git log` is used because `git show` would also print any blob by its id, including a secret file's.
  show: ["log", "--no-walk", "--patch", "--cc", "--format=medium", "--no-show-signature", ...NO_EXTERNAL_PROGRAMS],
  blame: ["blame", "--no-textconv", "--date=short"],
};

const WORKING_TREE_OPERATIONS = ["status", "diff", "diff_staged"];

export const git: Tool = defineTool({
  name: "git",
  description: "Inspect the git repository, read-only.",
  capability: "read",
  supersededBy: "shell",
  parameters: z.strictObject({
    operation: z.enum(["status", "diff", "diff_staged", "log", "show", "blame"]),
    ref: NulFreeString.refine((ref) => !/^-|:/.test(ref), "must be a commit or a range; give a file as path")
      .optional()
      .describe("A commit or range"),
    path: NulFreeString.optional(),
  }),
  declare({ operation, ref, path = "." }, scope): DeclaredCall {
    const found = resolveTarget(scope, path);
    // `blame` can print a file that no longer exists, so the path is tested by name even if nothing is there.
    const target = {
      ...found,
      sensitive: found.sensitive || (operation === "blame" && pathRulesOf(scope).sensitive(found.real)),
    };
    const revision = ref && operation !== "status" ? [ref] : [];
    const inner = findInnerRepository(scope.workspace, target.real);
    const name = inner ? relative(join(scope.workspace, inner), target.real) || "." : target.shown;
    const pathspec = operation === "blame" ? name : `:(literal)${name}`;
    const enter = `cd ${quote(`./${inner}`)} || exit`;
    const commandLine = (flags: string[], morePathspecs: string[]): string => {
      const words = [...GIT, ...OPERATIONS[operation], ...flags, ...revision, "--", pathspec, ...morePathspecs];
      return `(${enter}; ${WITHOUT_FILTERS}; ${words.map(quote).join(" ")})`;
    };
    return {
      resources: [fileResource(target)],
      summary: [operation, ...revision, ...(target.shown === "." ? [] : [target.shown])].join(" "),
      async run(context): Promise<Result> {
        const inspect = (line: string): Promise<Result> =>
          runCommand(line, DEFAULT_COMMAND_TIMEOUT_MS, "inspection", context);
        const printsPatch = OPERATIONS[operation].includes("--no-ext-diff");
        const hidden = printsPatch ? await listHiddenFiles(commandLine(NAMES_ONLY, []), inner, context) : [];
        // git could not list the files, so no patch is safe to show. The listing runs again, to show git's reason.
        if (!hidden) return inspect(commandLine(NAMES_ONLY, []));
        const exclusions = hidden.map((name) => `:(top,literal,exclude)${name}`);
        const result = await inspect(commandLine([], exclusions));
        const notes = [
          describeNames(
            "left out, as they may hold secrets",
            hidden.map((each) => join(inner, each)),
          ),
          WORKING_TREE_OPERATIONS.includes(operation) && (await describeSubmodules(target.real, context)),
        ];
        return { ...result, output: [result.output, ...notes].filter(Boolean).join("\n") };
      },
    };
  },
});

/** Returns the submodule, or other repository inside the workspace, that has the path. It is empty if there is none. */
function findInnerRepository(workspace: string, path: string): string {
  const inside = [path, ...listAncestors(path)].filter((each) => each !== workspace && isWithin(workspace, each));
  const [innermost] = inside.filter((each) => tryLstat(join(each, ".git"))).sort((a, b) => b.length - a.length);
  return innermost ? relative(workspace, innermost) : "";
}

/** Names the submodules below `directory` whose changes git has not shown. */
async function describeSubmodules(directory: string, { home, scope }: ToolContext): Promise<string> {
  const { origin, workspace } = scope;
  const { withheld, unreadable } = pathRulesOf(scope);
  const changed = await listChangedSubmodules(home, scope, rebasePath(directory, workspace, origin));
  const tops = changed.map((top) => rebasePath(top, origin, workspace));
  const names = tops.filter((top) => !withheld(top) && !unreadable(top)).map((top) => relative(workspace, top));
  return describeNames(
    "these submodules have changes of their own; give each as path, with HEAD or its own commit as ref",
    names,
  );
}

function describeNames(heading: string, names: readonly string[]): string {
  return names.length > 0 ? `[${heading}: ${listSome(names, MAX_NAMED_FILES)}]` : "";
}

/**
 * Lists the files in a patch that are sensitive or denied by the policy. The sandbox hides those files but not their
 * history, so they must be excluded. Returns undefined if git fails.
 */
async function listHiddenFiles(
  line: string,
  inner: string,
  { scope, sandbox, sandboxes, signal }: ToolContext,
): Promise<string[] | undefined> {
  const chunks: Buffer[] = [];
  const onOutput = (chunk: Buffer): void => void chunks.push(chunk);
  // This prints the relative path to the repository's root, the file names and the sentinel, separated by NULs.
  const listing = `git -C ${quote(`./${inner}`)} rev-parse --show-cdup 2>/dev/null && printf '\\0' && ( ${line} 2>/dev/null && printf ${SUCCESS_SENTINEL}) | head -c ${MAX_NAME_LIST_BYTES}`;
  const { how } = await sandboxes.run(scope, sandbox, "inspection", {
    line: listing,
    timeoutMs: DEFAULT_COMMAND_TIMEOUT_MS,
    signal,
    onOutput,
  });
  const listed = Buffer.concat(chunks);
  if (how === "cancelled") throw new ToolFailure("CANCELLED", "[cancelled]", { outcome: "cancelled" });
  if (how !== "exited" || listed.length >= MAX_NAME_LIST_BYTES) {
    throw new ToolFailure("FILE_TOO_LARGE", "The change is too large to show. Give a path, or a shorter range.");
  }
  const [pathToRoot = "", ...names] = listed.toString().split("\0");
  if (names.pop()?.trim() !== SUCCESS_SENTINEL) return undefined;
  const { withheld, unreadable } = pathRulesOf(scope);
  return [...new Set(names.map((name) => name.replace(/^\n/, "")))].filter((name) => {
    const path = rebasePath(resolve(scope.origin, inner, pathToRoot.trim(), name), scope.origin, scope.workspace);
    return name !== "" && (withheld(path) || unreadable(path));
  });
}
