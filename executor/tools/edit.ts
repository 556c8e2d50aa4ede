import * as z from "zod";
import { planRewrite, readCurrent } from "../files/files.ts";
import { checkFresh } from "../files/freshness.ts";
import { replaceInCells } from "../files/notebooks.ts";
import { fileResource, notFound, writable } from "../files/paths.ts";
import { replaceText } from "../files/replace.ts";
import { isNotebook } from "../media/documents.ts";
import { syntaxNote } from "../syntax/index.ts";
import { type Declared, defineTool, type FilePlan, SystemText, type Tool } from "./tool.ts";

export const edit: Tool = defineTool({
  name: "edit",
  description:
    "Replace old_text with new_text in a file. old_text must match exactly, indentation included, and only once unless replace_all. Edits in one reply apply in order.",
  capability: "write",
  incremental: true,
  parameters: z.strictObject({
    path: SystemText.min(1),
    old_text: z.string().min(1, "must not be empty; to create a file, use write"),
    new_text: z.string(),
    replace_all: z.boolean().optional(),
  }),
  declare({ path, old_text, new_text, replace_all = false }, scope): Declared {
    const target = writable(scope, path);
    return {
      resources: [fileResource(target)],
      summary: target.shown,
      plan(context): FilePlan {
        const before = readCurrent(target);
        if (!before) throw notFound(target.shown);
        checkFresh(target, before, context);
        const inCells = isNotebook(target.real) && replaceInCells(before, old_text, new_text, replace_all);
        const { bytes, where } = inCells || replaceText(before, old_text, new_text, replace_all);
        const note = inCells ? "" : syntaxNote(target.real, before, bytes);
        return planRewrite(target, before, bytes, `Edited ${target.shown} at ${where}.${note}`, context);
      },
    };
  },
});
