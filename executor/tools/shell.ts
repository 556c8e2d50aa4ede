import { mkdirSync } from "node:fs";
import * as z from "zod";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { DEFAULT_COMMAND_TIMEOUT_MS, MAX_COMMAND_BYTES, MAX_TIMEOUT_MS, TASK_LIFETIME_MS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { ShellTestReader } from "../checks/shell-tests.ts";
import { resolveTarget } from "../files/tool-paths.ts";
import { runCommand } from "../process/command.ts";
import { startTask } from "../process/tasks/calls.ts";
import type { CheckPlacement } from "../sandbox/sandboxes.ts";
import { listEditedPaths } from "../syntax/edited-paths.ts";
import { guardAgainstHalfDoneGit, HALF_DONE_CODE } from "./half-done-git.ts";
import { startInDirectory } from "./shell-directory.ts";
import { inferNeeds, Needs, resourcesFor } from "./shell-needs.ts";
import { PROFILES, toCommandLine } from "./shell-profiles.ts";
import { type DeclaredCall, defineTool, NulFreeString, type Tool, type ToolContext } from "./tool.ts";

const BASE_PARAMETERS = {
  command: NulFreeString.min(1),
  directory: NulFreeString.optional().describe("Where it starts"),
  timeout_ms: z.int().min(1).max(MAX_TIMEOUT_MS).optional().describe(`Default ${DEFAULT_COMMAND_TIMEOUT_MS}`),
};
const background = z.boolean().optional().describe("Keep it running on a terminal, as a task: for servers and REPLs");
const needs = Needs.optional().describe(
  "Ask the user for what the sandbox lacks, for this command. read takes paths, write directories",
);

const THROWAWAY_VIEW: CheckPlacement = { prepareView: async () => {}, begin: () => "", end: async () => {} };

export const shell: Tool = defineTool({
  name: "shell",
  description:
    "Run a bash command in the workspace. No stdin or terminal; cd and variables do not carry over; processes left running are stopped. Prefer the file tools for files.",
  capability: "execute",
  parameters: z.strictObject({ ...BASE_PARAMETERS, profile: z.enum(PROFILES).optional(), background, needs }),
  offeredParameters: ({ capabilities, profiles, sandboxed }) =>
    z.strictObject({
      ...BASE_PARAMETERS,
      ...(profiles.length > 1 && { profile: z.enum(profiles).optional() }),
      ...(capabilities.includes("background") && { background }),
      ...(sandboxed && { needs }),
    }),
  declare({ command, directory, timeout_ms, profile, background, needs: given }, scope): DeclaredCall {
    const line = startInDirectory(toCommandLine(command, profile), directory, scope);
    if (Buffer.byteLength(line) > MAX_COMMAND_BYTES) {
      const problem = `command: must be at most ${MAX_COMMAND_BYTES} bytes; put long text in a file with write`;
      throw new ToolFailure("INVALID_ARGUMENTS", problem);
    }
    const resource = Resource.create({ kind: "command", name: line });
    const wanted = given?.unsandboxed ? given : (inferNeeds(line, scope) ?? given);
    const requested = wanted ? resourcesFor(wanted, scope) : [];
    const resources = [resource];
    if (background) resources.push({ ...resource, capability: "background" });
    return {
      resources: [...resources, ...requested],
      summary: line,
      directory: directory && resolveTarget(scope, directory).real,
      reason: requested.length > 0 ? wanted?.reason : "",
      async run(baseContext): Promise<Result> {
        const context = wanted?.unsandboxed ? withDesktopVariables(baseContext) : baseContext;
        // A requested directory is created here, since it must exist to be mounted and its parent is read-only inside.
        for (const { kind, name } of requested) {
          if (kind === "directory") mkdirSync(name, { recursive: true });
        }
        await context.changes.noteEdits(context.scope, listEditedPaths(line));
        return context.tasks.superviseCall(context, () =>
          background
            ? startTask(line, timeout_ms ?? TASK_LIFETIME_MS, context)
            : runInForeground(line, timeout_ms ?? DEFAULT_COMMAND_TIMEOUT_MS, context),
        );
      },
    };
  },
});

async function runInForeground(line: string, timeoutMs: number, context: ToolContext): Promise<Result> {
  const testReader = new ShellTestReader(line);
  const onOutput = (chunk: Buffer): void => {
    testReader.addOutput(chunk);
    context.onOutput(chunk);
  };
  const options = { advises: !context.scope.byUser, ...guardAgainstHalfDoneGit(context) };
  // A watcher's condition is often a test run, which fails if it cannot write its caches.
  const where = context.scope.unrecorded && !context.sandbox.writable ? THROWAWAY_VIEW : "session";
  const result = await runCommand(line, timeoutMs, where, { ...context, onOutput }, options);
  // A command that was stopped may have had more tests to run. After half-done git work, they ran on the wrong files.
  const hasNoTestResults = result.exitCode === undefined || result.code === HALF_DONE_CODE;
  return hasNoTestResults ? result : { ...result, tests: await testReader.finish(context) };
}

/** Restores the variables for the user's SSH agent and keyring, which an unsandboxed `git push`, for example, needs. */
function withDesktopVariables(context: ToolContext): ToolContext {
  const { scope, sandbox } = context;
  if (sandbox.kind !== "host") return context;
  return { ...context, scope: { ...scope, environment: { ...scope.environment, ...scope.withheld?.desktop } } };
}
