import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { MAX_LISTED_CHANGES } from "../base/limits.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import { recordingIdentityOf } from "../changes/recording-identity.ts";
import { describePaths } from "./path-list.ts";
import { type DeclaredCall, defineTool, type Tool } from "./tool.ts";

/** Reverts recorded changes. This internal tool implements undo, redo, rewind and applying a worktree. */
export const restore: Tool = defineTool({
  name: "restore",
  description: "",
  capability: "write",
  internal: true,
  parameters: z.strictObject({
    // This completes the sentence "The user …" in the result.
    what: z.string(),
    // These are the names of the recordings to revert.
    manifests: z.array(z.hash("sha256")),
    force: z.boolean(),
    worktree: z.boolean().optional(),
  }),
  declare: ({ what, force, ...subject }, { workspace }): DeclaredCall => ({
    resources: [Resource.create({ kind: "file", name: workspace })],
    summary: what,
    stopsTasks: (started): boolean =>
      Boolean(subject.worktree) || subject.manifests.includes(recordingIdentityOf(started).id),
    interrupted: failureResult(
      "failed",
      "INTERRUPTED",
      "Qi was interrupted, and only some files may have been restored.",
    ),
    async run({ changes, scope, onOutput }): Promise<Result> {
      const observer = { onProgress: (text: string): void => onOutput(Buffer.from(`${text}\n`)) };
      const options = { force, whole: false };
      const { comparison, failures } = await changes.call(scope, "restore", [scope, subject, options], observer);
      const { conflicts, obstacles, summary } = comparison;
      const kept = new Set(conflicts);
      const changed = [...comparison.changes.filter(({ path }) => !kept.has(path)), ...(summary?.ignored ?? [])];
      const changedPaths = changed.map(({ path }) => path);
      const lines = [
        `The user ${what}.`,
        describePaths("Changed by that", changedPaths),
        describePaths("Moved by that", summary?.refs.map(({ name }) => name) ?? []),
        describePaths("Kept, as they may hold work that is not the Run's", conflicts),
      ];
      const report = lines.filter(Boolean).join("\n");
      if (failures.length > 0) {
        throw new ToolFailure("NOT_RESTORED", `${report}\nBut these failed:\n${failures.join("\n")}`);
      }
      return completedResult(report, {
        conflicts: conflicts.slice(0, MAX_LISTED_CHANGES),
        obstacles: obstacles.slice(0, MAX_LISTED_CHANGES),
      });
    },
  }),
});
