import * as z from "zod";
import { defineTool, type Tool } from "./tool.ts";

const MAX_QUESTION_CHARS = 4000;
const MAX_CHOICES = 12;
const MAX_CHOICE_CHARS = 400;

export const ask: Tool = defineTool({
  name: "ask",
  description: "Ask the user, only for a decision that you cannot make or look up.",
  capability: "read",
  isUseful: ({ child }) => !child,
  parameters: z.strictObject({
    question: z.string().trim().min(1).max(MAX_QUESTION_CHARS),
    choices: z.array(z.string().trim().min(1).max(MAX_CHOICE_CHARS)).max(MAX_CHOICES).optional(),
  }),
  declare: ({ question, choices = [] }) => ({ summary: question, question: { text: question, choices } }),
});
