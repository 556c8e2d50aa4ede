// Skills, prompt templates and agents: Markdown, with front matter as people really write it.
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
const FRONT = /^\s*---[ \t]*\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|$)/s;
/** What other agents call Qi's tools. */
const ALIASES: Record<string, string[]> = {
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
  /** What may follow its name. */
  takes: string;
  text: string;
}

interface Page {
  field(key: string): unknown;
  words(key: string): string;
  body: string;
}

/** One that only a person may start has no description, and so is not listed to the model. */
export function readSkill({ path, name }: Resource): Skill & { about: string } {
  const { words } = readPage(path);
  const about = words("description");
  if (!about) throw new Refusal(`${path} has no description in its front matter. Add one that says when to use it.`);
  const description = /^(true|yes)$/i.test(words("disable-model-invocation")) ? "" : about;
  return {
    name: normalizeName(words("name")) || name,
    description,
    about,
    directory: dirname(realpathSync.native(path)),
  };
}

export function readTemplate({ path }: Resource): Template {
  const { words, body } = readPage(path);
  if (!body) throw new Refusal(`${path} has no text. Write the prompt in it.`);
  return {
    description: words("description") || tidy(body.split("\n", 1)[0] ?? ""),
    takes: words("argument-hint"),
    text: body,
  };
}

export function readAgent({ path, name }: Resource): Agent {
  const { words, field, body } = readPage(path);
  const description = words("description");
  if (!description || !body)
    throw new Refusal(`${path} needs a description in its front matter, and a prompt below it.`);
  const given = field("tools");
  // A table turns tools off, and a list names the only ones.
  const table = typeof given === "object" && given && !Array.isArray(given) ? Object.entries(given) : undefined;
  const off = parseToolNames([
    field("disallowedtools"),
    table?.flatMap(([tool, on]) => (/^false$/i.test(String(on)) ? tool : [])),
  ]);
  const on = table || !given || given === "*" ? undefined : parseToolNames(given);
  const names = (on ?? TOOLS).filter((tool) => !off.includes(tool));
  return {
    name: normalizeName(words("name")) || name,
    description,
    prompt: body,
    tools: on || off.length > 0 ? { names } : undefined,
  };
}

export function parseToolNames(given: unknown): string[] {
  const words =
    [given]
      .flat(2)
      .join(" ")
      .toLowerCase()
      .replace(/\([^()]*\)/g, "")
      .match(/[\w-]+/g) ?? [];
  const names = words.flatMap((word) =>
    word.startsWith("mcp__") ? "mcp" : Object.hasOwn(ALIASES, word) ? ALIASES[word] : word,
  );
  return TOOLS.filter((tool) => names.includes(tool));
}

/** Each entry is read alone, and as plain text if it is not YAML, so one loose colon spoils nothing. */
function readPage(path: string): Page {
  if (statSync(path).size > MAX_BYTES)
    throw new Refusal(`${path} is over ${MAX_BYTES} bytes. Move some of it to another file.`);
  const text = readHead(path, MAX_BYTES);
  const [whole = "", front = ""] = FRONT.exec(text) ?? [];
  const entries = front.split(/^(?=[\w-]+[ \t]*:)/m).map((entry) => /^([\w-]+)[ \t]*:(.*)$/s.exec(entry) ?? []);
  const raw = (key: string): string => entries.find(([, name]) => name?.toLowerCase() === key)?.[2] ?? "";
  const field = (key: string): unknown => {
    try {
      return parseYaml(`it: ${raw(key)}`, { schema: "failsafe", logLevel: "error" }).it;
    } catch {
      return raw(key).trim();
    }
  };
  const words = (key: string): string => {
    const value = field(key);
    return tidy(typeof value === "string" ? value : raw(key));
  };
  return { field, words, body: text.slice(whole.length).trim() };
}

function tidy(text: string): string {
  return text.replace(/\s+/g, " ").trim().slice(0, MAX_DESCRIPTION_CHARS).toWellFormed();
}
