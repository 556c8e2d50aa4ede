import * as z from "zod";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { runCommand } from "../command.ts";
import { DEFAULT_COMMAND_TIMEOUT_MS, MAX_COMMAND_BYTES, MAX_TIMEOUT_MS } from "../limits.ts";
import { defineTool, SystemText, type Tool } from "./tool.ts";

export const shell: Tool = defineTool({
  name: "shell",
  description:
    "Run a bash command in the workspace. No stdin or terminal; cd and variables do not carry over; processes left running are stopped. Prefer read, grep and edit for files.",
  capability: "execute",
  parameters: z.strictObject({
    command: SystemText.min(1).refine(
      (command) => Buffer.byteLength(command) <= MAX_COMMAND_BYTES,
      `must be at most ${MAX_COMMAND_BYTES} bytes; put long text in a file with write`,
    ),
    timeout_ms: z.int().min(1).max(MAX_TIMEOUT_MS).optional().describe(`Default ${DEFAULT_COMMAND_TIMEOUT_MS}`),
  }),
  declare: ({ command, timeout_ms = DEFAULT_COMMAND_TIMEOUT_MS }) => ({
    resources: [Resource.create({ kind: "command", name: command })],
    summary: command,
    run: (context): Promise<Result> => runCommand(command, timeout_ms, "session", context),
  }),
});
