// Reads skills, prompt templates and agents. They are Markdown, with front matter that is often not quite YAML.
import { realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Agent, Skill } from "../../../proto/gen/qi/v1/extensions.ts";
import { TOOLS } from "../../../proto/gen/tools.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { parseYaml } from "./formats.ts";
import { readHead } from "./instructions.ts";
import { normalizeName, type Resource } from "./places.ts";

const MAX_BYTES = 256 * 1024;
const MAX_DESCRIPTION_CHARS = 1024;
const FRONT_MATTER = /^\s*---[ \t]*\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|$)/s;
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
  body: string;
}

/**
 * `about` is the description for the user. A skill with `disable-model-invocation` gets an empty `description`, which
 * hides it from the model.
 */
export function readSkill({ path, name }: Resource): Skill & { about: string } {
  const { line } = readMarkdown(path);
  const about = line("description");
  if (!about) throw new Refusal(`${path} has no description in its front matter. Add one that says when to use it.`);
  const description = /^(true|yes)$/i.test(line("disable-model-invocation")) ? "" : about;
  return {
    name: normalizeName(line("name")) || name,
    description,
    about,
    directory: dirname(realpathSync.native(path)),
  };
}

export function readTemplate({ path }: Resource): Template {
  const { line, body } = readMarkdown(path);
  if (!body) throw new Refusal(`${path} has no text. Write the prompt in it.`);
  return {
    description: line("description") || toOneLine(body.split("\n", 1)[0] ?? ""),
    takes: line("argument-hint"),
    text: body,
  };
}

export function readAgent({ path, name }: Resource): Agent {
  const { line, field, body } = readMarkdown(path);
  const description = line("description");
  if (!description || !body)
    throw new Refusal(`${path} needs a description in its front matter, and a prompt below it.`);
  return {
    name: normalizeName(line("name")) || name,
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
  // Other agents restrict a tool in parentheses, as in "Bash(git status)". That part is ignored.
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
function readMarkdown(path: string): MarkdownFile {
  if (statSync(path).size > MAX_BYTES)
    throw new Refusal(`${path} is over ${MAX_BYTES} bytes. Move some of it to another file.`);
  const text = readHead(path, MAX_BYTES);
  const [whole = "", front = ""] = FRONT_MATTER.exec(text) ?? [];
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
  return { field, line, body: text.slice(whole.length).trim() };
}

function toOneLine(text: string): string {
  return text.replace(/\s+/g, " ").trim().slice(0, MAX_DESCRIPTION_CHARS).toWellFormed();
}
