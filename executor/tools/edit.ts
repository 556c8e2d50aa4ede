import * as z from "zod";
import { replaceInCells } from "../files/edit/replace-in-notebook.ts";
import { replaceText } from "../files/edit/replace-text.ts";
import { readCurrent } from "../files/edit/rewrite.ts";
import { fileResource, notFound, resolveWritable } from "../files/tool-paths.ts";
import { isNotebook } from "../media/documents.ts";
import { syntaxNote } from "../syntax/index.ts";
import { checkUnchangedSinceSeen, planRewrite } from "./file-plans.ts";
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
      plan(context): FilePlan {
        const before = readCurrent(target);
        if (!before) throw notFound(target.shown);
        checkUnchangedSinceSeen(target, before, context);
        const inCells = isNotebook(target.real) && replaceInCells(before, old_text, new_text, replace_all);
        const { bytes, where } = inCells || replaceText(before, old_text, new_text, replace_all);
        const note = inCells ? "" : syntaxNote(target.real, before, bytes);
        return planRewrite(target, before, bytes, `Edited ${target.shown} at ${where}.${note}`, context);
      },
    };
  },
});
