// Expands a prompt that starts with /name. The result is only ever text for the model.

import type { FoundExtensions } from "../settings/extensions/found.ts";
import type { Connection } from "./client.ts";
import { createMcpClient } from "./mcp.ts";
import type { SessionSetup } from "./session-setup.ts";

export const SLASH_COMMAND = /^\/([\p{L}\p{N}][\p{L}\p{N}_.:-]*)(?:\s+(.*))?$/su;

/** Returns undefined unless the text names a template, a skill or an MCP server's prompt. */
export async function expandPrompt(qi: Connection, setup: SessionSetup, text: string): Promise<string | undefined> {
  const [, typed, given = ""] = SLASH_COMMAND.exec(text.trim()) ?? [];
  const name = typed?.toLowerCase();
  if (!name) return undefined;
  const { extensions } = setup;
  const expanded = expandTemplateOrSkill(extensions, name, given);
  return expanded ?? createMcpClient(qi, setup).prompt(extensions.servers, name, splitWords(given));
}

function expandTemplateOrSkill({ prompts, skills }: FoundExtensions, name: string, given: string): string | undefined {
  const template = prompts.find((each) => each.name === name);
  if (!template) {
    const skill = skills.find((each) => [each.name, `skill:${each.name}`].includes(name));
    return skill && `Load the skill ${skill.name} with the skill tool, and follow it.\n\n${given}`.trim();
  }
  const words = splitWords(given);
  let hasPlaceholder = false;
  // The placeholders are $ARGUMENTS, $@ and $1 to $9. An amount such as $10 or $1.50 is left as it is.
  const text = template.text.replace(/\$(ARGUMENTS\b|@|[1-9](?![\d.,]?\d))/g, (_, placeholder: string) => {
    hasPlaceholder = true;
    return /\d/.test(placeholder) ? (words[Number(placeholder) - 1] ?? "") : given;
  });
  return hasPlaceholder ? text : `${text}\n\n${given}`.trim();
}

export function skillDraftPrompt(about: string): string {
  return `Write a skill, and save it with draft_skill. Look at the workspace first, so that its steps are true here. The skill: ${about}`;
}

/** Quotes keep words together. */
function splitWords(given: string): string[] {
  const words = given.match(/(?:[^\s"']+=)?(?:"[^"]*"|'[^']*')(?=\s|$)|\S+/g) ?? [];
  return words.map((word) => word.replace(/^([^\s"']+=)?(["'])(.*)\2$/s, "$1$3"));
}
