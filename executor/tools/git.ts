import { resolve } from "node:path";
import * as z from "zod";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { quote } from "../../proto/sys/shell.ts";
import { DEFAULT_COMMAND_TIMEOUT_MS, MAX_MANIFEST_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { fileResource, locate } from "../files/paths.ts";
import { moved } from "../files/places.ts";
import { guardOf } from "../files/sensitive.ts";
import { runCommand } from "../process/command.ts";
import { type Context, type Declared, defineTool, SystemText, type Tool } from "./tool.ts";

// A repository's configuration can name programs. These flags turn off those that can be turned
// off, and the rest, such as filters, are why git runs in a read-only sandbox.
const GIT = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false"];
const PLAIN = ["--no-ext-diff", "--no-textconv"];
const NAMES_ONLY = ["--name-only", "--no-renames", "--no-relative", "-z", "--format="];
/** Follows a list of names if git did not fail. */
const WHOLE = "whole";
const MAX_NAMED_FILES = 20;
const OPERATIONS = {
  status: ["status", "--short", "--branch"],
  diff: ["diff", ...PLAIN],
  diff_staged: ["diff", "--staged", ...PLAIN],
  log: ["log", "--max-count=30", "--no-show-signature", "--date=short", "--format=%h %ad %an%d %s"],
  // `git show` would also print a blob, given its id.
  show: ["log", "--no-walk", "--patch", "--cc", "--no-show-signature", ...PLAIN],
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
    const found = locate(scope, path);
    // History has files that the workspace no longer does.
    const target = {
      ...found,
      sensitive: found.sensitive || (operation === "blame" && guardOf(scope).sensitive(found.real)),
    };
    const revision = ref && operation !== "status" ? [ref] : [];
    const line = (flags: string[], paths: string[]): string =>
      [
        ...GIT,
        ...OPERATIONS[operation],
        ...flags,
        ...revision,
        "--",
        operation === "blame" ? target.shown : `:(literal)${target.shown}`,
        ...paths,
      ]
        .map(quote)
        .join(" ");
    return {
      resources: [fileResource(target)],
      summary: [operation, ...revision, ...(target.shown === "." ? [] : [target.shown])].join(" "),
      async run(context): Promise<Result> {
        const patches = OPERATIONS[operation].includes("--no-ext-diff");
        const shut = patches ? await shutFiles(line(NAMES_ONLY, []), context) : [];
        // With no list of what to leave out, no patch is shown, only git's reason.
        if (!shut) return runCommand(line(NAMES_ONLY, []), DEFAULT_COMMAND_TIMEOUT_MS, "inspection", context);
        const without = shut.map((name) => `:(top,literal,exclude)${name}`);
        const result = await runCommand(line([], without), DEFAULT_COMMAND_TIMEOUT_MS, "inspection", context);
        const note =
          shut.length > 0 && `[left out, as they may hold secrets: ${shut.slice(0, MAX_NAMED_FILES).join(", ")}]`;
        return { ...result, output: [result.output, note].filter(Boolean).join("\n") };
      },
    };
  },
});

/** Of the files in a patch, those that may not be shown. The sandbox hides a file, and not its history. */
async function shutFiles(line: string, { scope, sandbox, sandboxes, signal }: Context): Promise<string[] | undefined> {
  const chunks: Buffer[] = [];
  const onOutput = (chunk: Buffer): void => void chunks.push(chunk);
  const listing = `git rev-parse --show-cdup 2>/dev/null && printf '\\0' && (${line} 2>/dev/null && printf ${WHOLE}) | head -c ${MAX_MANIFEST_BYTES}`;
  const { how } = await sandboxes.run(scope, sandbox, "inspection", {
    line: listing,
    timeoutMs: DEFAULT_COMMAND_TIMEOUT_MS,
    signal,
    onOutput,
  });
  const listed = Buffer.concat(chunks);
  if (how !== "exited" || listed.length >= MAX_MANIFEST_BYTES)
    throw new ToolFailure("FILE_TOO_LARGE", "The change is too large to show. Give a path, or a shorter range.");
  const [up = "", ...names] = listed.toString().split("\0");
  if (names.pop()?.trim() !== WHOLE) return undefined;
  const { withheld, unreadable } = guardOf(scope);
  return [...new Set(names.map((name) => name.replace(/^\n/, "")))].filter((name) => {
    const path = moved(resolve(scope.origin, up.trim(), name), scope.origin, scope.workspace);
    return name !== "" && (withheld(path) || unreadable(path));
  });
}
