import * as z from "zod";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { ToolFailure } from "../base/results.ts";
import { runCommand } from "../process/command.ts";
import { type Context, type Declared, defineTool, type Tool } from "./tool.ts";

const Offered = z.strictObject({ name: z.string().optional() });

export const verify: Tool = defineTool({
  name: "verify",
  description: "Run the project's check now (the first one, unless named).",
  capability: "verify",
  // Only the runtime has a use for `original`.
  parameters: Offered.extend({ original: z.boolean().optional() }),
  offeredParameters: () => Offered,
  declare({ name, original }, { checks }): Declared {
    const check = name ? checks.find((each) => each.name === name || each.command === name) : checks[0];
    if (!check && checks.length > 0) {
      throw new ToolFailure("NO_SUCH_CHECK", `The checks are: ${checks.map((each) => each.name).join(", ")}.`);
    }
    return {
      resources: [Resource.create({ kind: "check", name: check?.command })],
      summary: check?.command ?? "(no check)",
      async run(context): Promise<Result> {
        if (!check) throw new ToolFailure("NO_SUCH_CHECK", "This project has no check that Qi knows of.");
        if (original)
          return runCommand(check.command, check.timeoutMs, (copy) => restoreOriginals(copy, context), context);
        // Test runners write caches and reports, so without the write grant they get a copy to write in.
        return runCommand(
          check.command,
          check.timeoutMs,
          context.sandbox.writable ? "check" : async (): Promise<void> => {},
          context,
        );
      },
    };
  },
});

function restoreOriginals(copy: string, { scope, changes }: Context): Promise<void> {
  return changes.call(scope, "restoreCheckFiles", [scope, copy]);
}
