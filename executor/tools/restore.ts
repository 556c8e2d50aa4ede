import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { MAX_LISTED_CHANGES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { labelOf } from "../changes/label.ts";
import { completed, type Declared, defineTool, type Tool } from "./tool.ts";

const MAX_NAMED_FILES = 50;

/** `qi undo`, `qi redo`, `qi rewind` and `qi worktree`. */
export const restore: Tool = defineTool({
  name: "restore",
  description: "",
  capability: "write",
  internal: true,
  parameters: z.strictObject({
    what: z.string(),
    manifests: z.array(z.hash("sha256")),
    force: z.boolean(),
    worktree: z.boolean().optional(),
  }),
  declare: ({ what, force, ...subject }, { workspace }): Declared => ({
    resources: [Resource.create({ kind: "file", name: workspace })],
    summary: what,
    stopsTasks: (started): boolean => Boolean(subject.worktree) || subject.manifests.includes(labelOf(started).id),
    interrupted: failureResult(
      "failed",
      "INTERRUPTED",
      "Qi was interrupted, and only some files may have been restored.",
    ),
    async run({ changes, scope, onOutput }): Promise<Result> {
      const observer = { onProgress: (text: string): void => onOutput(Buffer.from(`${text}\n`)) };
      const { comparison, failures } = await changes.call(
        scope,
        "restore",
        [scope, subject, { force, whole: false }],
        observer,
      );
      const { conflicts, obstacles, summary } = comparison;
      const kept = new Set(conflicts);
      const changed = [...comparison.changes.filter(({ path }) => !kept.has(path)), ...(summary?.ignored ?? [])];
      const told = [
        `The user ${what}.`,
        ...naming(
          "Changed by that",
          changed.map(({ path }) => path),
        ),
        ...naming("Moved by that", summary?.refs.map(({ name }) => name) ?? []),
        ...naming("Kept, as they may hold work that is not the Run's", conflicts),
      ].join("\n");
      if (failures.length > 0)
        throw new ToolFailure("NOT_RESTORED", `${told}\nBut these failed:\n${failures.join("\n")}`);
      return completed(told, {
        conflicts: conflicts.slice(0, MAX_LISTED_CHANGES),
        obstacles: obstacles.slice(0, MAX_LISTED_CHANGES),
      });
    },
  }),
});

/** A line that names some files, if there are any. */
export function naming(title: string, paths: readonly string[]): string[] {
  const names = paths.slice(0, MAX_NAMED_FILES);
  const more = paths.length > names.length ? `, and ${paths.length - names.length} more` : "";
  return names.length > 0 ? [`${title}: ${names.join(", ")}${more}`] : [];
}
