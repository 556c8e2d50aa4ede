import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { ToolFailure } from "../base/results.ts";
import { RunRequest, runCheck, tryCheck } from "../checks/run.ts";
import { type DeclaredCall, defineTool, type Tool } from "./tool.ts";

const OfferedParameters = z.strictObject({ name: z.string().optional() });
const INTERRUPTED: Result = failureResult(
  "cancelled",
  "INTERRUPTED",
  "Qi was interrupted, and the check's view is gone.",
);

export const verify: Tool = defineTool({
  name: "verify",
  description: "Run the project's check now (the first one, unless named).",
  capability: "verify",
  // Only the kernel's own calls have `run`, which says what the check runs on.
  parameters: OfferedParameters.extend({ run: RunRequest.optional() }),
  offeredParameters: () => OfferedParameters,
  declare({ name, run: request }, { checks, allowsInternalTools }): DeclaredCall {
    if (request && !allowsInternalTools) throw new ToolFailure("INVALID_ARGUMENTS", "verify takes only a name.");
    const check = name ? checks.find((each) => each.name === name || each.command === name) : checks[0];
    if (!check && checks.length > 0) {
      throw new ToolFailure("NO_SUCH_CHECK", `The checks are: ${checks.map((each) => each.name).join(", ")}.`);
    }
    return {
      resources: [Resource.create({ kind: "check", name: check?.command })],
      summary: check?.command ?? "(no check)",
      interrupted: request?.isContained ? INTERRUPTED : undefined,
      async run(context): Promise<Result> {
        if (!check) throw new ToolFailure("NO_SUCH_CHECK", "This project has no check that Qi knows of.");
        return request ? runCheck(check, request, context) : tryCheck(check, context);
      },
    };
  },
});
