import * as z from "zod";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { runCommand } from "../command.ts";
import { Feedback } from "../feedback.ts";
import { DEFAULT_COMMAND_TIMEOUT_MS, MAX_COMMAND_BYTES, MAX_TIMEOUT_MS, TASK_LIFETIME_MS } from "../limits.ts";
import { lineOf, PROFILES } from "../profiles.ts";
import { startTask } from "../tasks/calls.ts";
import { type Declared, defineTool, SystemText, type Tool } from "./tool.ts";

const ALWAYS = {
  command: SystemText.min(1),
  timeout_ms: z.int().min(1).max(MAX_TIMEOUT_MS).optional().describe(`Default ${DEFAULT_COMMAND_TIMEOUT_MS}`),
};
const background = z.boolean().optional().describe("Keep it running on a terminal, as a task: for servers and REPLs");

export const shell: Tool = defineTool({
  name: "shell",
  description:
    "Run a bash command in the workspace. No stdin or terminal; cd and variables do not carry over; processes left running are stopped. Prefer read, grep and edit for files.",
  capability: "execute",
  parameters: z.strictObject({ ...ALWAYS, profile: z.enum(PROFILES).optional(), background }),
  offered: ({ capabilities, profiles }) =>
    z.strictObject({
      ...ALWAYS,
      ...(profiles.length > 1 && { profile: z.enum(profiles).optional() }),
      ...(capabilities.includes("background") && { background }),
    }),
  declare({ command, timeout_ms, profile, background }): Declared {
    const line = lineOf(command, profile);
    if (Buffer.byteLength(line) > MAX_COMMAND_BYTES) {
      const problem = `command: must be at most ${MAX_COMMAND_BYTES} bytes; put long text in a file with write`;
      throw new Feedback("INVALID_ARGUMENTS", problem);
    }
    const resource = Resource.create({ kind: "command", name: line });
    return {
      resources: background ? [resource, { ...resource, capability: "background" }] : [resource],
      summary: line,
      run: (context): Promise<Result> =>
        context.tasks.around(context, () =>
          background
            ? startTask(line, timeout_ms ?? TASK_LIFETIME_MS, context)
            : runCommand(line, timeout_ms ?? DEFAULT_COMMAND_TIMEOUT_MS, "session", context),
        ),
    };
  },
});
