import { join } from "node:path";
import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { MAX_DIFF_CHARS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { findDelivery } from "../changes/worktree/collect.ts";
import { unprotected } from "../files/paths.ts";
import { naming } from "./restore.ts";
import { completed, type Declared, defineTool, type Tool } from "./tool.ts";

export const apply: Tool = defineTool({
  name: "apply",
  description: "Apply a child's diff to the workspace, whole or not at all.",
  capability: "write",
  isUseful: ({ capabilities }) => capabilities.includes("delegate"),
  incremental: true,
  parameters: z.strictObject({ id: z.string().regex(/^[0-9a-f]{12}$/, "must be a child's id") }),
  declare({ id }, scope, { artifacts }): Declared {
    const delivery = findDelivery(artifacts, id);
    if (!delivery?.manifest) throw new ToolFailure("NOT_FOUND", `No child ${id} has delivered a diff to this Session.`);
    const named = delivery.changes.map(({ path }) => path);
    const targets = [...new Set([...named, ...delivery.paths])].map((path) =>
      unprotected(scope, `./${path}`, { real: join(scope.workspace, path, "."), shown: path }),
    );
    return {
      resources: targets.map(({ real }) => Resource.create({ kind: "file", name: real })),
      summary: naming(id, named).join(),
      interrupted: failureResult(
        "failed",
        "INTERRUPTED",
        "Qi was interrupted, and only a part may be in place. Apply it again.",
      ),
      async run({ changes }): Promise<Result> {
        const subject = { manifests: [delivery.manifest] };
        const { comparison, failures, isRefused } = await changes.call(scope, "restore", [
          scope,
          subject,
          { force: false, whole: true },
        ]);
        const { conflicts, summary } = comparison;
        if (isRefused)
          throw new ToolFailure(
            "CONFLICT",
            naming(`Nothing was applied. ${id} conflicts with what has changed since it began, in`, conflicts).join(),
          );
        if (failures.length > 0)
          throw new ToolFailure("NOT_APPLIED", `The rest was applied, but these failed:\n${failures.join("\n")}`);
        const applied = [...comparison.changes, ...(summary?.ignored ?? [])].flatMap(({ path }) =>
          conflicts.includes(path) ? [] : path,
        );
        const told = [...naming("Applied", applied), ...naming("Left as they are here", conflicts)];
        const diff = delivery.diffChars <= MAX_DIFF_CHARS ? delivery.diff : "";
        return completed(told.join("\n") || "The workspace already has these changes.", { diff });
      },
    };
  },
});
