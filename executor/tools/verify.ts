import * as z from "zod";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { ToolFailure } from "../base/results.ts";
import { runCommand } from "../process/command.ts";
import type { Placement } from "../sandbox/sandboxes.ts";
import { type DeclaredCall, defineTool, type Tool, type ToolContext } from "./tool.ts";

const OfferedParameters = z.strictObject({ name: z.string().optional() });

export const verify: Tool = defineTool({
  name: "verify",
  description: "Run the project's check now (the first one, unless named).",
  capability: "verify",
  // `original` runs the check with its own files, such as the tests, restored. It is not offered to the model.
  parameters: OfferedParameters.extend({ original: z.boolean().optional() }),
  offeredParameters: () => OfferedParameters,
  declare({ name, original }, { checks }): DeclaredCall {
    const check = name ? checks.find((each) => each.name === name || each.command === name) : checks[0];
    if (!check && checks.length > 0) {
      throw new ToolFailure("NO_SUCH_CHECK", `The checks are: ${checks.map((each) => each.name).join(", ")}.`);
    }
    return {
      resources: [Resource.create({ kind: "check", name: check?.command })],
      summary: check?.command ?? "(no check)",
      async run(context): Promise<Result> {
        if (!check) throw new ToolFailure("NO_SUCH_CHECK", "This project has no check that Qi knows of.");
        return runCommand(check.command, check.timeoutMs, choosePlacement(original, context), context);
      },
    };
  },
});

function choosePlacement(original: boolean | undefined, { scope, sandbox, changes }: ToolContext): Placement {
  if (original) return (copy): Promise<void> => changes.call(scope, "restoreCheckFiles", [scope, copy]);
  // Test runners write caches and reports, so without the write grant they run on a throwaway copy of the workspace.
  // Passing a function requests that copy, and this one leaves it unmodified.
  return sandbox.writable ? "check" : async (): Promise<void> => {};
}
