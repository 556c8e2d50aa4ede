import { lstatSync, rmdirSync, unlinkSync } from "node:fs";
import * as z from "zod";
import { planDeparture, readCurrent } from "../files/files.ts";
import { checkFresh } from "../files/freshness.ts";
import { fileResource, writableEntry } from "../files/paths.ts";
import { completed, type Declared, defineTool, type FilePlan, SystemText, type Tool } from "./tool.ts";

export const remove: Tool = defineTool({
  name: "remove",
  description: "Delete one file, link or empty directory.",
  capability: "write",
  supersededBy: "shell",
  parameters: z.strictObject({ path: SystemText.min(1) }),
  declare({ path }, scope): Declared {
    const target = writableEntry(scope, path);
    return {
      resources: [fileResource(target)],
      summary: target.shown,
      plan(context): FilePlan {
        const stats = lstatSync(target.real, { throwIfNoEntry: false });
        const before = stats?.isFile() && context.seen.get(target.real) ? readCurrent(target) : undefined;
        if (before) checkFresh(target, before, context);
        const erase = stats?.isDirectory() ? rmdirSync : unlinkSync;
        return planDeparture(target, undefined, completed(`Removed ${target.shown}.`), context, () =>
          erase(target.real),
        );
      },
    };
  },
});
