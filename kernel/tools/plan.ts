import * as z from "zod";
import { Refusal } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { type Declared, defineTool, type Tool, type ToolOutcome } from "./tool.ts";

const MAX_PLAN_CHARS = 64_000;

export const plan: Tool = defineTool({
  name: "plan",
  description: "In plan mode: submit the whole plan, in Markdown.",
  capability: "read",
  inOrder: true,
  isUseful: ({ child }) => !child,
  parameters: z.strictObject({ text: z.string().trim().min(1).max(MAX_PLAN_CHARS) }),
  declare: ({ text }): Declared => ({
    summary: text.replace(/^#+\s*/, "").split("\n", 1)[0] ?? "",
    run({ options }): ToolOutcome {
      if (options.mode !== "plan")
        throw new Refusal("Only plan mode takes a plan. To keep track of your work, use todo.");
      return {
        output: "Recorded. The user reviews it when you stop, so end with one sentence and do not repeat it.",
        events: [{ $case: "planRevised", value: { revision: sha256(text), text } }],
      };
    },
  }),
});
