// The `apply` tool. A child is a delegated agent that worked in its own worktree, and `work` is the answer and the
// changes that it handed back. `work.manifest` names the recording of those changes.
import { join } from "node:path";
import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import type { ChildWork } from "../../proto/gen/qi/v1/executor.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { MAX_DIFF_CHARS } from "../base/limits.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import { findChildWork } from "../changes/worktree/collect.ts";
import { checkUnprotected } from "../files/tool-paths.ts";
import { describePaths } from "./path-list.ts";
import { type DeclaredCall, defineTool, type Tool, type ToolContext } from "./tool.ts";

export const apply: Tool = defineTool({
  name: "apply",
  description: "Apply a child's diff to the workspace, whole or not at all.",
  capability: "write",
  isUseful: ({ capabilities }) => capabilities.includes("delegate"),
  incremental: true,
  parameters: z.strictObject({ id: z.string().regex(/^[0-9a-f]{12}$/, "must be a child's id") }),
  declare({ id }, scope, { artifacts }): DeclaredCall {
    const work = findChildWork(artifacts, id);
    if (!work?.manifest) throw new ToolFailure("NOT_FOUND", `No child ${id} has delivered a diff to this Session.`);
    const changedPaths = work.changes.map(({ path }) => path);
    const paths = new Set([...changedPaths, ...work.paths]);
    const targets = [...paths].map((path) =>
      checkUnprotected(scope, `./${path}`, { real: join(scope.workspace, path, "."), shown: path }),
    );
    return {
      resources: targets.map(({ real }) => Resource.create({ kind: "file", name: real })),
      summary: describePaths(id, changedPaths),
      interrupted: failureResult(
        "failed",
        "INTERRUPTED",
        "Qi was interrupted, and only a part may be in place. Apply it again.",
      ),
      run: (context): Promise<Result> => applyChildWork(id, work, context),
    };
  },
});

async function applyChildWork(child: string, work: ChildWork, { changes, scope }: ToolContext): Promise<Result> {
  // The work's recording holds the inverse of the child's changes, so undoing it applies them.
  const subject = { manifests: [work.manifest] };
  const options = { force: false, whole: true };
  const { comparison, failures, isRefused } = await changes.call(scope, "restore", [scope, subject, options]);
  const { conflicts, summary } = comparison;
  if (isRefused) {
    const title = `Nothing was applied. ${child} conflicts with what has changed since it began, in`;
    throw new ToolFailure("CONFLICT", describePaths(title, conflicts));
  }
  if (failures.length > 0) {
    throw new ToolFailure("NOT_APPLIED", `The rest was applied, but these failed:\n${failures.join("\n")}`);
  }
  const paths = [...comparison.changes, ...(summary?.ignored ?? [])].map(({ path }) => path);
  const applied = paths.filter((path) => !conflicts.includes(path));
  const lines = [describePaths("Applied", applied), describePaths("Left as they are here", conflicts)];
  const diff = work.diffChars <= MAX_DIFF_CHARS ? work.diff : "";
  return completedResult(lines.filter(Boolean).join("\n") || "The workspace already has these changes.", { diff });
}
