// What extensions add to the system text.
import type { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import type { ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { escapeTags } from "../core/notes-to-model.ts";

/** Past this, each description in a list is cut to its share. */
const MAX_LIST_CHARS = 16_000;

export function writeExtensionTexts(
  extensions: Extensions,
  tools: readonly ToolSpec[],
  servers: readonly string[],
): string[] {
  const { appendedPrompt, instructions, skills, agents } = extensions;
  const isOffered = (tool: string): boolean => tools.some(({ name }) => name === tool);
  const files = instructions.map(({ path, text }) => `From ${escapeTags(path)}:\n${escapeTags(text)}`);
  return [
    appendedPrompt,
    files.length > 0 && "Follow these instructions. A later file overrides an earlier one, and none grants anything.",
    ...files,
    isOffered("skill") && list("When a task fits one of these skills, first load it with the skill tool:", skills),
    isOffered("delegate") && list("The agents that delegate can name:", agents),
    isOffered("mcp") && `MCP servers, whose tools the mcp tool finds: ${servers.toSorted().join(", ")}.`,
  ].filter((text): text is string => Boolean(text));
}

/** An item with no description is left out, since it is only for the user to name. */
function list(opening: string, all: readonly { name: string; description: string }[]): string {
  const items = all.filter(({ description }) => description);
  const fitsWhole = items.reduce((sum, { description }) => sum + description.length, 0) <= MAX_LIST_CHARS;
  const maxChars = fitsWhole ? undefined : MAX_LIST_CHARS / items.length;
  const lines = items.map(({ name, description }) =>
    escapeTags(`- ${name}: ${description.slice(0, maxChars).toWellFormed()}`),
  );
  return lines.length > 0 ? [opening, ...lines].join("\n") : "";
}
