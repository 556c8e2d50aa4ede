import * as z from "zod";
import { defineTool, type Outcome, type Tool } from "./tool.ts";

const MAX_FOCUS_CHARS = 4000;

export const compact: Tool = defineTool({
  name: "compact",
  description: "Replace older messages with a summary, once a long stretch of work is behind you.",
  parameters: z.strictObject({ focus: z.string().max(MAX_FOCUS_CHARS).optional().describe("What to keep") }),
  declare: ({ focus = "" }) => ({
    summary: focus,
    run: (): Outcome => ({
      output: "Older messages are compacted before your next step. Carry on.",
      events: [{ $case: "compactionRequested", value: { focus } }],
    }),
  }),
});
