import * as z from "zod";
import { Refusal } from "../../proto/sys/errors.ts";
import { listMemoriesForModel } from "../context/prompt.ts";
import { CHARS_PER_TOKEN } from "../core/tokens.ts";
import { findMatchingMemories } from "../recall/memory.ts";
import { headingOf, passageOf, quotePassages, search } from "../recall/search.ts";
import { type Declared, defineTool, type Tool, type ToolContext, type ToolOutcome } from "./tool.ts";

const MAX_QUERY_CHARS = 2000;
const MATCHES = 6;
/**
 * This matches an event's id, perhaps with an offset into its text, as in e12+500. The schema that the model is shown
 * leaves the pattern out, since every request would pay for it.
 */
const ID = /^([eE]?[0-9]{1,12}([+][0-9]{1,9})?)?$/;
/** A page is also kept to a fifth of the window. */
const PAGE_CHARS = 24_000;

export const recall: Tool = defineTool({
  name: "recall",
  description: "Search everything said and seen in this Session, compacted parts too; or get one match whole, by id.",
  capability: "read",
  parameters: z
    .strictObject({
      query: z.string().trim().max(MAX_QUERY_CHARS).optional(),
      id: z.string().trim().regex(ID, "must be an id such as e12").optional(),
    })
    .refine(({ query, id }) => query || id, "Give a query, or an id."),
  declare: ({ query = "", id }): Declared => ({
    summary: id || query,
    async run({ session, options: { memory } }): Promise<ToolOutcome> {
      if (id) return { output: readPage(session, id) };
      const found = quotePassages(session, await search(session, query), query, MATCHES);
      const memories = memory
        ? listMemoriesForModel(await findMatchingMemories(session.memoryOwner, query, MATCHES))
        : "";
      return { output: [...found, memories].filter(Boolean).join("\n\n") || "Nothing matches. Try other words." };
    },
  }),
});

function readPage(session: ToolContext["session"], id: string): string {
  const [seq = 0, start = 0] = (id.match(/\d+/g) ?? []).map(Number);
  const event = session.log.at(seq);
  const passage = event && passageOf(event);
  if (!passage || start >= passage.text.length) throw new Refusal(`There is nothing at ${id}. Search with a query.`);
  const end = start + Math.floor(Math.min(PAGE_CHARS, (session.gauge.window * CHARS_PER_TOKEN) / 5));
  const text = passage.text.slice(start, end).toWellFormed();
  return `${headingOf(session, passage, text)}\n${text}${end < passage.text.length ? `\n[continue with id e${seq}+${end}]` : ""}`;
}
