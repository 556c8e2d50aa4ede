import { readFileSync, statSync } from "node:fs";
import { join, normalize, relative } from "node:path";
import * as z from "zod";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_SKILL_TEXT_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { moved } from "../files/places.ts";
import { copySkill, skillFile, skillFiles } from "../files/skills.ts";
import { skillsDirectory } from "../sandbox/instance.ts";
import { knownAs, SKILLS } from "../sandbox/port.ts";
import { type Context, completed, type Declared, defineTool, SystemText, type Tool } from "./tool.ts";
import { write } from "./write.ts";

const MAX_LISTED_FILES = 100;
const MAIN_FILE = /^skill\.md$/i;

export const skill: Tool = defineTool({
  name: "skill",
  description: "Load a skill's instructions, or with path another of its files.",
  capability: "read",
  isUseful: ({ extensions }) => extensions.skills.length > 0,
  parameters: z.strictObject({ name: z.string().toLowerCase(), path: SystemText.optional() }),
  declare({ name, path }, scope): Declared {
    const home = Object.hasOwn(scope.skills, name) && scope.skills[name];
    if (!home) throw new ToolFailure("NOT_FOUND", `There is no skill ${name}. Use one of those that are listed.`);
    const directory = moved(home, scope.origin, scope.workspace);
    const own = path && !MAIN_FILE.test(normalize(path)) ? normalize(path) : "";
    return {
      resources: [Resource.create({ kind: "artifacts", name: "session" })],
      summary: `${name} ${own}`.trim(),
      async run(context): Promise<Result> {
        const files = skillFiles(scope, directory);
        const file = skillFile(scope, directory, own || (files.find((each) => MAIN_FILE.test(each)) ?? "SKILL.md"));
        if (!file || !statSync(file).isFile())
          throw new ToolFailure(
            "NOT_FOUND",
            `The skill has no such file that can be read. It has: ${files.slice(0, MAX_LISTED_FILES).join(", ")}`,
          );
        const others = files.filter((each) => !MAIN_FILE.test(each));
        const place = others.length > 0 && `[Commands find its files in ${expose(name, home, files, context)}]`;
        const list = place && !own && `[Load one with path: ${others.slice(0, MAX_LISTED_FILES).join(", ")}]`;
        const output = [textOf(file), place, list].filter(Boolean).join("\n");
        return completed(output, { pinnedAs: `the skill ${name} ${own}`.trim() });
      },
    };
  },
});

export const draft: Tool = defineTool({
  name: "draft_skill",
  description: "Save a new skill, if the user asks for one. The description says what it does and when to use it.",
  capability: "write",
  isUseful: ({ extensions }) => extensions.drafts,
  parameters: z.strictObject({
    name: z
      .string()
      .max(64)
      .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/, "must be lowercase letters and digits, with single hyphens between"),
    description: z.string().trim().min(1).max(1024),
    body: z
      .string()
      .trim()
      .min(1)
      .max(MAX_SKILL_TEXT_BYTES / 4)
      .regex(/^(?!---)/, "must have no front matter")
      .describe("Markdown"),
  }),
  declare({ name, description, body }, scope, known): Declared {
    const content = `---\nname: ${JSON.stringify(name)}\ndescription: ${JSON.stringify(description)}\n---\n\n${body}\n`;
    return write.declare({ path: `.agents/skills/${name}/SKILL.md`, content }, scope, known);
  },
});

function textOf(file: string): string {
  if (statSync(file).size > MAX_SKILL_TEXT_BYTES)
    return `[It is over ${MAX_SKILL_TEXT_BYTES >> 10} KiB, so use a command on it.]`;
  const bytes = readFileSync(file);
  return bytes.includes(0) ? "[It is not text, so use a command on it.]" : new TextDecoder().decode(bytes).trimEnd();
}

/** Where commands find it. */
function expose(name: string, directory: string, files: string[], { scope, sandbox, home }: Context): string {
  if (isWithin(scope.origin, directory)) return relative(scope.origin, directory);
  const copies = skillsDirectory(home, required(scope.session, "session"));
  copySkill(directory, files, join(copies, name));
  return join(knownAs(sandbox.kind, copies, SKILLS), name);
}
