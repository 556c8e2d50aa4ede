import * as z from "zod";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { quote } from "../../proto/runtime/shell.ts";
import { runCommand } from "../command.ts";
import { DEFAULT_COMMAND_TIMEOUT_MS } from "../limits.ts";
import { fileResource, locate } from "../workspace/paths.ts";
import { type Declared, defineTool, SystemText, type Tool } from "./tool.ts";

// A repository's configuration can name programs. These flags turn off those that can be turned
// off, and the rest, such as filters, are why git runs in a read-only sandbox.
const GIT = [
  "git",
  "--no-optional-locks",
  "--literal-pathspecs",
  "-c",
  "core.fsmonitor=false",
  "-c",
  "core.quotePath=false",
];
const PLAIN = ["--no-ext-diff", "--no-textconv"];
const OPERATIONS = {
  status: ["status", "--short", "--branch"],
  diff: ["diff", ...PLAIN],
  diff_staged: ["diff", "--staged", ...PLAIN],
  log: ["log", "--max-count=30", "--no-show-signature", "--date=short", "--format=%h %ad %an%d %s"],
  show: ["show", "--no-show-signature", ...PLAIN],
  blame: ["blame", "--no-textconv", "--date=short"],
};

export const git: Tool = defineTool({
  name: "git",
  description: "Inspect the git repository, read-only.",
  capability: "read",
  supersededBy: "shell",
  parameters: z.strictObject({
    operation: z.enum(["status", "diff", "diff_staged", "log", "show", "blame"]),
    ref: SystemText.refine((ref) => !/^-|:/.test(ref), "must be a commit or a range; give a file as path")
      .optional()
      .describe("A commit or range"),
    path: SystemText.optional(),
  }),
  declare({ operation, ref, path = "." }, scope): Declared {
    const target = locate(scope, path);
    const revision = ref && operation !== "status" ? [ref] : [];
    const command = [...GIT, ...OPERATIONS[operation], ...revision, "--", target.shown].map(quote).join(" ");
    return {
      resources: [fileResource(target)],
      summary: [operation, ...revision, ...(target.shown === "." ? [] : [target.shown])].join(" "),
      run: (context): Promise<Result> => runCommand(command, DEFAULT_COMMAND_TIMEOUT_MS, "fresh", context),
    };
  },
});
