import * as z from "zod";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { readable } from "../files/paths.ts";
import { ripgrep } from "../files/ripgrep.ts";
import { completed, type Declared, defineTool, SystemText, type Tool } from "./tool.ts";

export const find: Tool = defineTool({
  name: "find",
  description: "List files matching a glob, e.g. *.ts (any depth) or src/**/*.test.js. Skips git-ignored files.",
  capability: "read",
  parameters: z.strictObject({ glob: SystemText.min(1), path: SystemText.optional() }),
  declare({ glob, path = "." }, scope): Declared {
    const source = readable(scope, path);
    return {
      resources: [source.resource],
      summary: `${glob} in ${source.shown}`,
      run: async (context): Promise<Result> =>
        completed((await ripgrep(["--files"], source, context, glob)) || "No files match."),
    };
  },
});
