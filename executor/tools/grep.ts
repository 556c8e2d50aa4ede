import * as z from "zod";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { MAX_MATCH_COLUMNS, MAX_MATCHES } from "../base/limits.ts";
import { completedResult } from "../base/results.ts";
import { runRipgrep } from "../files/ripgrep.ts";
import { resolveReadable } from "../files/tool-paths.ts";
import { type DeclaredCall, defineTool, NulFreeString, type Tool } from "./tool.ts";

export const grep: Tool = defineTool({
  name: "grep",
  description:
    "Search file contents with a ripgrep regex; (?i) ignores case. Skips git-ignored and secret files. Gives path:line:text.",
  capability: "read",
  parameters: z.strictObject({
    pattern: NulFreeString.min(1),
    path: NulFreeString.optional(),
    glob: NulFreeString.optional().describe("Only these files, e.g. *.ts"),
  }),
  declare({ pattern, path = ".", glob }, scope): DeclaredCall {
    const source = resolveReadable(scope, path);
    const flags = [
      "--line-number",
      "--crlf",
      source.resource.kind === "file" ? "--with-filename" : "--no-filename",
      `--max-columns=${MAX_MATCH_COLUMNS}`,
      "--max-columns-preview",
      // ripgrep holds all of a file's matches in memory before it prints the first.
      `--max-count=${MAX_MATCHES + 1}`,
      "--null",
      `--regexp=${pattern}`,
    ];
    return {
      resources: [source.resource],
      summary: `${pattern} in ${source.shown}`,
      run: async (context): Promise<Result> =>
        completedResult((await runRipgrep(flags, source, context, glob)) || "No matches."),
    };
  },
});
