import * as z from "zod";
import { Resource } from "../../proto/gen/qi/v1/types.ts";
import { MAX_CHOICE_CHARS, MAX_CHOICES, MAX_QUESTION_CHARS } from "../limits.ts";
import { defineTool, type Tool } from "./tool.ts";

export const ask: Tool = defineTool({
  name: "ask",
  description: "Ask the user, only for a decision that you cannot make or look up.",
  capability: "read",
  parameters: z.strictObject({
    question: z.string().trim().min(1).max(MAX_QUESTION_CHARS),
    choices: z.array(z.string().trim().min(1).max(MAX_CHOICE_CHARS)).max(MAX_CHOICES).optional(),
  }),
  declare: ({ question, choices = [] }) => ({
    resources: [Resource.create({ kind: "artifacts", name: "session" })],
    summary: question,
    question: { text: question, choices },
  }),
});
