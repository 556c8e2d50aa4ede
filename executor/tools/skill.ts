import { statSync } from "node:fs";
import { join, normalize, relative } from "node:path";
import * as z from "zod";
import { listSome } from "../../proto/domain/list-some.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_SKILL_TEXT_BYTES } from "../base/limits.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import { rebasePath } from "../files/path-info.ts";
import { readRealFile } from "../files/pinned-paths.ts";
import { copySkill, listSkillFiles, resolveSkillFile } from "../files/skills.ts";
import { isValidText, toUtf8 } from "../files/utf16.ts";
import { pathInSandbox, SANDBOX_SKILLS } from "../sandbox/backends/backend.ts";
import { skillsDirectory } from "../sandbox/running-sandbox.ts";
import { type DeclaredCall, defineTool, NulFreeString, type Tool, type ToolContext } from "./tool.ts";
import { write } from "./write.ts";

const MAX_LISTED_FILES = 100;
const MAIN_FILE = /^skill\.md$/i;

export const skill: Tool = defineTool({
  name: "skill",
  description: "Load a skill's instructions, or with path another of its files.",
  capability: "read",
  isUseful: ({ extensions }) => extensions.skills.length > 0,
  parameters: z.strictObject({ name: z.string().toLowerCase(), path: NulFreeString.optional() }),
  declare({ name, path }, scope): DeclaredCall {
    const installedAt = Object.hasOwn(scope.skills, name) && scope.skills[name];
    if (!installedAt) {
      throw new ToolFailure("NOT_FOUND", `There is no skill ${name}. Use one of those that are listed.`);
    }
    const directory = rebasePath(installedAt, scope.origin, scope.workspace);
    const otherFile = path && !MAIN_FILE.test(normalize(path)) ? normalize(path) : "";
    return {
      resources: [Resource.create({ kind: "artifacts", name: "session" })],
      summary: `${name} ${otherFile}`.trim(),
      async run(context): Promise<Result> {
        const { files, leftOut } = listSkillFiles(scope, directory);
        const mainFile = files.find((each) => MAIN_FILE.test(each)) ?? "SKILL.md";
        const file = resolveSkillFile(scope, directory, otherFile || mainFile);
        if (!file || !statSync(file).isFile()) {
          throw new ToolFailure(
            "NOT_FOUND",
            `The skill has no such file that can be read. It has: ${listSome(files, MAX_LISTED_FILES)}`,
          );
        }
        const others = files.filter((each) => !MAIN_FILE.test(each));
        const lines = [readSkillText(file)];
        if (others.length > 0) {
          lines.push(`[Commands find its files in ${exposeToCommands(name, installedAt, files, context)}]`);
          if (!otherFile) lines.push(`[Load one with path: ${listSome(others, MAX_LISTED_FILES)}]`);
        }
        if (leftOut.length > 0 && !otherFile) {
          const causes = "may hold secrets, are links to a folder or out of the skill, or lie too deep";
          lines.push(`[Left out, since they ${causes}: ${listSome(leftOut, MAX_LISTED_FILES)}]`);
        }
        // A pinned result stays in the model's context when other results are pruned.
        const pinnedAs = `the skill ${name} ${otherFile}`.trim();
        return completedResult(lines.filter(Boolean).join("\n"), { pinnedAs });
      },
    };
  },
});

export const draftSkill: Tool = defineTool({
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
      .refine((body) => !body.startsWith("---"), "must have no front matter")
      .describe("Markdown"),
  }),
  declare({ name, description, body }, scope, known): DeclaredCall {
    const content = `---\nname: ${JSON.stringify(name)}\ndescription: ${JSON.stringify(description)}\n---\n\n${body}\n`;
    return write.declare({ path: `.agents/skills/${name}/SKILL.md`, content }, scope, known);
  },
});

function readSkillText(file: string): string {
  if (statSync(file).size > MAX_SKILL_TEXT_BYTES) {
    return `[It is over ${MAX_SKILL_TEXT_BYTES >> 10} KiB, so use a command on it.]`;
  }
  const bytes = readRealFile(file);
  if (!isValidText(bytes) || toUtf8(bytes).includes(0))
    return "[It is not UTF-8 or UTF-16 text, so use a command on it.]";
  return new TextDecoder().decode(toUtf8(bytes)).trimEnd();
}

/** Copies a skill from outside the workspace to where commands can read it, and returns its path as they see it. */
function exposeToCommands(
  name: string,
  directory: string,
  files: string[],
  { scope, sandbox, home }: ToolContext,
): string {
  if (isWithin(scope.origin, directory)) return relative(scope.origin, directory);
  const copies = skillsDirectory(home, required(scope.session, "session"));
  copySkill(directory, files, join(copies, name));
  return join(pathInSandbox(sandbox.kind, copies, SANDBOX_SKILLS), name);
}
