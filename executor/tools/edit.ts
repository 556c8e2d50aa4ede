import * as z from "zod";
import { runJob } from "../base/jobs/run.ts";
import { APPLY_EDIT } from "../files/edit/apply-edit.ts";
import { readVersion } from "../files/edit/rewrite.ts";
import { fileResource, notFound, resolveWritable } from "../files/tool-paths.ts";
import { isNotebook } from "../media/documents.ts";
import { syntaxNote } from "../syntax/index.ts";
import { planRewrite } from "./file-plans.ts";
import { checkUnchangedSinceSeen } from "./stale-reads.ts";
import { type DeclaredCall, defineTool, type FilePlan, NulFreeString, type Tool } from "./tool.ts";

export const edit: Tool = defineTool({
  name: "edit",
  description:
    "Replace old_text with new_text in a file. old_text must match exactly, indentation included, and only once unless replace_all. Edits in one reply apply in order.",
  capability: "write",
  incremental: true,
  parameters: z.strictObject({
    path: NulFreeString.min(1),
    old_text: z.string().min(1, "must not be empty; to create a file, use write"),
    new_text: z.string(),
    replace_all: z.boolean().optional(),
  }),
  declare({ path, old_text, new_text, replace_all = false }, scope): DeclaredCall {
    const target = resolveWritable(scope, path);
    return {
      resources: [fileResource(target)],
      summary: target.shown,
      async plan(context): Promise<FilePlan> {
        const current = await readVersion(target);
        if (!current) throw notFound(target);
        await checkUnchangedSinceSeen(target, current, context);
        const request = {
          before: current.bytes,
          isNotebook: isNotebook(target.real),
          oldText: old_text,
          newText: new_text,
          replacesAll: replace_all,
        };
        const { where, isInCells, ...rewrite } = await runJob(APPLY_EDIT, request, current.bytes.length);
        const note = isInCells ? "" : await syntaxNote(target.real, rewrite.before, rewrite.after);
        return planRewrite(target, rewrite, `Edited ${target.shown} at ${where}.${note}`, context);
      },
    };
  },
});
