// What the user and the repository have added: listing it, drafting a skill and running a workflow.

import { messageOf } from "../../../proto/sys/errors.ts";
import { skillDraftPrompt } from "../../client/templates.ts";
import { listUntrustedFiles } from "../../settings/extensions/found.ts";
import type { Resource } from "../../settings/extensions/places.ts";
import { json, oneLine, table } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, warn } from "./invocation.ts";
import { readHeadlessSetup } from "./local-settings.ts";
import { addNewRunFlags, type RunCommandFlags, readPrompt, startRun } from "./run.ts";
import { addSettingFlags, settingOption } from "./setting-flags.ts";

export function declareExtensionCommands(qi: CommandGroup): void {
  addSettingFlags(
    qi.add("extensions", "list the instructions, skills, hooks and more that apply here", extensionsCommand),
    "config",
  );

  const skills = qi.addGroup("skills", "list skills, or have the model draft one");
  addSettingFlags(
    skills.add("list", "list the skills that apply here", listSkillsCommand, { isDefault: true }),
    "config",
  );
  addNewRunFlags(
    skills.add("draft <text>", "have the model write one in .agents/skills; grants write", draftSkillCommand),
  );

  const workflow = qi.addGroup("workflow", "list and run workflows");
  addSettingFlags(
    workflow.add("list", "list the workflows that apply here", listWorkflowsCommand, { isDefault: true }),
    "config",
  );
  const run = workflow.add("run <name> <prompt>", "do a task by one, headless", runWorkflowCommand);
  addNewRunFlags(run).addOption(settingOption("detach"));
}

async function extensionsCommand(invocation: Invocation): Promise<undefined> {
  const setup = await readHeadlessSetup(invocation);
  const { extensions: found } = setup;
  const { skills, prompts, agents, workflows, themes, servers, problems } = found;
  const resources = [...skills, ...prompts, ...agents, ...workflows, ...themes, ...servers].map(placeOf);
  const instructions = found.instructions.map(({ path, text }) => ({ path, bytes: Buffer.byteLength(text) }));
  const { hooks = [] } = setup.resolve().extensions ?? {};
  if (invocation.flags.json)
    return print(
      json({ instructions, resources, hooks, problems, untrusted: listUntrustedFiles(found).map(({ name }) => name) }),
    );
  return print(
    table([
      ["KIND", "NAME", "FROM", "WHAT"],
      ...instructions.map(({ path, bytes }) => ["instructions", path, "", `${bytes} bytes`]),
      ...resources.map(({ kind, name, scope, path, package: from }) => [
        kind,
        name,
        scope,
        from ? `the package ${from}` : path,
      ]),
      ...hooks.map(({ when, tools, command }) => ["hooks", [when, ...tools].join(" "), "", command]),
    ]),
  );
}

async function listSkillsCommand(invocation: Invocation): Promise<undefined> {
  const { skills } = (await readHeadlessSetup(invocation)).extensions;
  if (invocation.flags.json)
    return print(
      json(skills.map((each) => ({ ...placeOf(each), description: each.about, listed: each.description !== "" }))),
    );
  if (skills.length === 0)
    return print(
      'No skills. Put one in .agents/skills/NAME/SKILL.md, or have one written: qi skills draft "WHAT IT DOES"',
    );
  return print(
    table([
      ["SKILL", "FROM", "DESCRIPTION"],
      ...skills.map((each) => [each.name, each.package ?? each.scope, oneLine(each.about, 100)]),
    ]),
  );
}

async function draftSkillCommand(invocation: Invocation<RunCommandFlags>, text: string): Promise<number> {
  const flags = { ...invocation.flags, allow: [...(invocation.flags.allow ?? []), "write"] };
  return startRun({ ...invocation, flags }, skillDraftPrompt(await readPrompt(invocation, text)), {
    values: { drafts: true },
  });
}

async function listWorkflowsCommand(invocation: Invocation): Promise<undefined> {
  const { extensions: found } = await readHeadlessSetup(invocation);
  const { readWorkflow } = await import("../../settings/extensions/workflows.ts");
  const all = found.workflows.flatMap((each) => {
    try {
      return { ...placeOf(each), ...readWorkflow(each) };
    } catch (error) {
      warn(messageOf(error));
      return [];
    }
  });
  if (invocation.flags.json) return print(json(all));
  const rows = all.map((each) => [
    each.name,
    each.package ?? each.scope,
    each.nodes.map(({ id }) => id).join(", "),
    each.description,
  ]);
  return print(table([["WORKFLOW", "FROM", "NODES", "DESCRIPTION"], ...rows]));
}

function runWorkflowCommand(invocation: Invocation<RunCommandFlags>, name: string, text: string): Promise<number> {
  return startRun(invocation, text, { workflow: name });
}

function placeOf({
  kind,
  name,
  scope,
  path,
  package: from,
}: Resource): Omit<Resource, "package"> & { package: string | null } {
  return { kind, name, scope, path, package: from ?? null };
}
