import * as z from "zod";
import { defineTool, type Tool, type ToolOutcome } from "./tool.ts";

const MAX_FOCUS_CHARS = 4000;

export const compact: Tool = defineTool({
  name: "compact",
  description: "Replace older messages with a summary, once a long stretch of work is behind you.",
  capability: "read",
  parameters: z.strictObject({ focus: z.string().max(MAX_FOCUS_CHARS).optional().describe("What to keep") }),
  declare: ({ focus = "" }) => ({
    summary: focus,
    run: (): ToolOutcome => ({
      output: "Older messages are compacted before your next step.",
      events: [{ $case: "compactionRequested", value: { focus } }],
    }),
  }),
});
