// Reads skills, prompt templates and definitions of child agents. They are Markdown, with front matter that is often
// not quite YAML.
import { realpathSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { Agent, Skill } from "../../../proto/gen/qi/v1/extensions.ts";
import { TOOLS } from "../../../proto/gen/tools.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { parseYaml } from "./formats.ts";
import type { Warn } from "./mistakes.ts";
import { nameResource, normalizeName, type Resource, SKILL_FILE } from "./places.ts";
import { readTextFile } from "./text-file.ts";

const MAX_BYTES = 256 * 1024;
const MAX_DESCRIPTION_CHARS = 1024;
const FRONT_MATTER = /^\s*---[ \t]*\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|$)/s;
const FRONT_MATTER_START = /^\s*---[ \t]*\n\s*[\w-]+[ \t]*:/;
/** YAML would read the rest of such a line as a comment, or its first word as a tag or an anchor. */
const MISREAD_PROSE = /^\s*([!&]|[^\s"'|>#].*\s#)/s;
/** Maps other coding agents' tool names to Qi's. */
const TOOL_ALIASES: Record<string, string[]> = {
  bash: ["shell", "task"],
  glob: ["find"],
  ls: ["read"],
  list: ["read"],
  multiedit: ["edit"],
  webfetch: ["fetch"],
  todowrite: ["todo"],
};

export interface Template {
  description: string;
  /** A hint at the arguments that may follow the template's name. */
  takes: string;
  text: string;
}

interface MarkdownFile {
  /** Returns an entry of the front matter, parsed as YAML. */
  field(key: string): unknown;
  /** Returns an entry of the front matter as one line of text. */
  line(key: string): string;
  /** The front matter's name, or else the one that the file's path gives. */
  name(): string;
  description: string;
  body: string;
  encoding: string;
}

/**
 * `about` is the description for the user. A skill with `disable-model-invocation` gets an empty `description`, which
 * hides it from the model.
 */
export function readSkill(resource: Resource, warn: Warn): Skill & { about: string } {
  const { path } = resource;
  const { line, name, description: about, encoding } = readMarkdown(resource, warn);
  // The executor loads the skill's text later, as UTF-8, from the SKILL.md in the skill's real folder.
  const real = realpathSync.native(path);
  if (encoding !== "utf-8") throw new Refusal(`${path} is UTF-16. Save it as UTF-8.`);
  if (!SKILL_FILE.test(basename(real))) throw new Refusal(`${path} is ${real}, which is not named SKILL.md.`);
  if (!about) throw new Refusal(`${path} has no description in its front matter. Add one that says when to use it.`);
  const description = /^(true|yes)$/i.test(line("disable-model-invocation")) ? "" : about;
  return { name: name(), description, about, directory: dirname(real) };
}

export function readTemplate(resource: Resource, warn: Warn): Template {
  const { line, description, body } = readMarkdown(resource, warn);
  if (!body) throw new Refusal(`${resource.path} has no text. Write the prompt in it.`);
  return {
    description: description || shorten(toOneLine(body.split("\n", 1)[0] ?? "")),
    takes: shorten(line("argument-hint")),
    text: body,
  };
}

export function readAgent(resource: Resource, warn: Warn): Agent {
  const { name, description, field, body } = readMarkdown(resource, warn);
  if (!description || !body)
    throw new Refusal(`${resource.path} needs a description in its front matter, and a prompt below it.`);
  return {
    name: name(),
    description,
    prompt: body,
    tools: readAgentTools(field("tools"), field("disallowedtools")),
  };
}

/**
 * `tools` is either a map that turns tools off, or an allow-list. Returns undefined if the agent may use every tool.
 */
function readAgentTools(tools: unknown, disallowed: unknown): Agent["tools"] {
  const table = typeof tools === "object" && tools && !Array.isArray(tools) ? Object.entries(tools) : undefined;
  const turnedOff = table?.filter(([, isOn]) => /^false$/i.test(String(isOn))).map(([tool]) => tool);
  const excluded = parseToolNames([disallowed, turnedOff]);
  const listed = table || !tools || tools === "*" ? undefined : parseToolNames(tools);
  if (!listed && excluded.length === 0) return undefined;
  return { names: (listed ?? TOOLS).filter((tool) => !excluded.includes(tool)) };
}

export function parseToolNames(given: unknown): string[] {
  const text = [given].flat(2).join(" ").toLowerCase();
  // Other coding agents restrict a tool in parentheses, as in "Bash(git status)". That part is ignored.
  const words = text.replace(/\([^()]*\)/g, "").match(/[\w-]+/g) ?? [];
  const names = words.flatMap((word) => {
    if (word.startsWith("mcp__")) return "mcp";
    return Object.hasOwn(TOOL_ALIASES, word) ? TOOL_ALIASES[word] : word;
  });
  return TOOLS.filter((tool) => names.includes(tool));
}

/**
 * Parses each front matter entry separately, and falls back to plain text, so that an unquoted colon in one value does
 * not break the file.
 */
function readMarkdown({ path, name: nameByPath }: Resource, warn: Warn): MarkdownFile {
  const { text, encoding, isTruncated } = readTextFile(path, MAX_BYTES, warn);
  if (isTruncated) throw new Refusal(`${path} is over ${MAX_BYTES} bytes. Move some of it to another file.`);
  const [whole = "", front = ""] = FRONT_MATTER.exec(text) ?? [];
  if (!whole && FRONT_MATTER_START.test(text)) {
    throw new Refusal(`${path} has front matter that never ends. Put a line of --- after it.`);
  }
  const entries = front.split(/^(?=[\w-]+[ \t]*:)/m).map((entry) => /^([\w-]+)[ \t]*:(.*)$/s.exec(entry) ?? []);
  const raw = (key: string): string => entries.find(([, name]) => name?.toLowerCase() === key)?.[2] ?? "";
  const field = (key: string): unknown => {
    try {
      // The value is parsed under a placeholder key, `it`.
      return parseYaml(`it: ${raw(key)}`, { schema: "failsafe", logLevel: "error" }).it;
    } catch {
      return raw(key).trim();
    }
  };
  const line = (key: string): string => {
    const value = field(key);
    return toOneLine(typeof value === "string" ? value : raw(key));
  };
  const name = (): string => (normalizeName(line("name")) ? nameResource(line("name"), path, warn) : nameByPath);
  const description = MISREAD_PROSE.test(raw("description")) ? toOneLine(raw("description")) : line("description");
  if (description.length > MAX_DESCRIPTION_CHARS) {
    warn(`Only the first ${MAX_DESCRIPTION_CHARS} characters of the description in ${path} are used. Shorten it.`);
  }
  return { field, line, name, description: shorten(description), body: text.slice(whole.length).trim(), encoding };
}

function toOneLine(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

function shorten(text: string): string {
  return text.slice(0, MAX_DESCRIPTION_CHARS).toWellFormed();
}
