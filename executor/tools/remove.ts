import { lstatSync } from "node:fs";
import * as z from "zod";
import { completedResult } from "../base/results.ts";
import { readVersion, removeEmptyDirectory, removeFile } from "../files/edit/rewrite.ts";
import { fileResource, resolveWritableEntry } from "../files/tool-paths.ts";
import { planMoveOrRemoval } from "./file-plans.ts";
import { checkUnchangedSinceSeen } from "./stale-reads.ts";
import { type DeclaredCall, defineTool, type FilePlan, NulFreeString, type Tool } from "./tool.ts";

export const remove: Tool = defineTool({
  name: "remove",
  description: "Delete one file, link or empty directory.",
  capability: "write",
  supersededBy: "shell",
  parameters: z.strictObject({ path: NulFreeString.min(1) }),
  declare({ path }, scope): DeclaredCall {
    const target = resolveWritableEntry(scope, path);
    return {
      resources: [fileResource(target)],
      summary: target.shown,
      async plan(context): Promise<FilePlan> {
        const stats = lstatSync(target.real, { throwIfNoEntry: false });
        const before = stats?.isFile() && context.seen.get(target.real) ? await readVersion(target) : undefined;
        if (before) await checkUnchangedSinceSeen(target, before, context);
        const erase = stats?.isDirectory() ? removeEmptyDirectory : removeFile;
        const result = completedResult(`Removed ${target.shown}.`);
        return planMoveOrRemoval(target, undefined, result, context, () => erase(target.real));
      },
    };
  },
});
