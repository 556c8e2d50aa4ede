import { posix } from "node:path";
import picomatch from "picomatch";
import * as z from "zod";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { readable } from "../workspace/paths.ts";
import { ripgrep } from "../workspace/ripgrep.ts";
import { completed, type Declared, defineTool, SystemText, type Tool } from "./tool.ts";

export const find: Tool = defineTool({
  name: "find",
  description: "List files matching a glob, e.g. *.ts (any depth) or src/**/*.test.js. Skips git-ignored files.",
  capability: "read",
  parameters: z.strictObject({ glob: SystemText.min(1), path: SystemText.optional() }),
  declare({ glob, path = "." }, scope): Declared {
    const source = readable(scope, path);
    // Matched here, because a glob given to ripgrep overrides the ignore files.
    const matches = picomatch(glob, { dot: true, basename: !glob.includes("/") });
    const wanted = (file: string): boolean =>
      matches(file) || (source.shown !== "." && matches(posix.relative(source.shown, file)));
    return {
      resources: [source.resource],
      summary: `${glob} in ${source.shown}`,
      run: async (context): Promise<Result> =>
        completed((await ripgrep(["--files"], source, context, wanted)) || "No files match."),
    };
  },
});
