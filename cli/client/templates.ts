// Expands a prompt that starts with /name. The result is only text for the model, and nothing in it is executed.

import type { FoundExtensions } from "../settings/extensions/found.ts";
import type { Connection } from "./client.ts";
import { createMcpClient } from "./mcp.ts";
import type { SessionSetup } from "./session-setup.ts";

export const SLASH_COMMAND = /^\/([\p{L}\p{N}][\p{L}\p{N}_.:-]*)(?:\s+(.*))?$/su;

/** Returns undefined unless the text names a template, a skill or an MCP server's prompt. */
export async function expandPrompt(qi: Connection, setup: SessionSetup, text: string): Promise<string | undefined> {
  const [, typedName, argumentText = ""] = SLASH_COMMAND.exec(text.trim()) ?? [];
  const name = typedName?.toLowerCase();
  if (!name) return undefined;
  const { extensions } = setup;
  const expanded = expandTemplateOrSkill(extensions, name, argumentText);
  return expanded ?? createMcpClient(qi, setup).prompt(extensions.servers, name, splitWords(argumentText));
}

function expandTemplateOrSkill(
  { prompts, skills }: FoundExtensions,
  name: string,
  argumentText: string,
): string | undefined {
  const template = prompts.find((each) => each.name === name);
  if (!template) {
    const skill = skills.find((each) => [each.name, `skill:${each.name}`].includes(name));
    return skill && `Load the skill ${skill.name} with the skill tool, and follow it.\n\n${argumentText}`.trim();
  }
  const words = splitWords(argumentText);
  let hasPlaceholder = false;
  // The placeholders are $ARGUMENTS, $@ and $1 to $9. An amount such as $10 or $1.50 is left as it is.
  const text = template.text.replace(/\$(ARGUMENTS\b|@|[1-9](?![\d.,]?\d))/g, (_, placeholder: string) => {
    hasPlaceholder = true;
    return /\d/.test(placeholder) ? (words[Number(placeholder) - 1] ?? "") : argumentText;
  });
  return hasPlaceholder ? text : `${text}\n\n${argumentText}`.trim();
}

export function skillDraftPrompt(about: string): string {
  return `Write a skill, and save it with draft_skill. Look at the workspace first, so that its steps are true here. The skill: ${about}`;
}

/** Splits on whitespace, except inside quotes, which are removed. `name="a b"` is one word. */
function splitWords(argumentText: string): string[] {
  const words = argumentText.match(/(?:[^\s"']+=)?(?:"[^"]*"|'[^']*')(?=\s|$)|\S+/g) ?? [];
  return words.map((word) => word.replace(/^([^\s"']+=)?(["'])(.*)\2$/s, "$1$3"));
}
