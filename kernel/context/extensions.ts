// What extensions add to the system text. With none, that is nothing.
import type { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import type { ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { quoted } from "../core/notes.ts";

/** Past this, each description in a list is cut to its share. */
const MAX_LIST_CHARS = 16_000;

export function extensionTexts(
  extensions: Extensions,
  tools: readonly ToolSpec[],
  servers: readonly string[],
): string[] {
  const { appendedPrompt, instructions, skills, agents } = extensions;
  const offered = (tool: string): boolean => tools.some(({ name }) => name === tool);
  const files = instructions.map(({ path, text }) => `From ${quoted(path)}:\n${quoted(text)}`);
  return [
    appendedPrompt,
    files.length > 0 && "Follow these instructions. A later file overrides an earlier one, and none grants anything.",
    ...files,
    offered("skill") && list("When a task fits one of these skills, first load it with the skill tool:", skills),
    offered("delegate") && list("The agents that delegate can name:", agents),
    offered("mcp") && `MCP servers, whose tools the mcp tool finds: ${servers.toSorted().join(", ")}.`,
  ].filter((text): text is string => Boolean(text));
}

/** One with no description is for a person to name. */
function list(lead: string, all: readonly { name: string; description: string }[]): string {
  const items = all.filter(({ description }) => description);
  const whole = items.reduce((sum, { description }) => sum + description.length, 0) <= MAX_LIST_CHARS;
  const most = whole ? undefined : MAX_LIST_CHARS / items.length;
  const lines = items.map(({ name, description }) => quoted(`- ${name}: ${description.slice(0, most).toWellFormed()}`));
  return lines.length > 0 ? [lead, ...lines].join("\n") : "";
}
