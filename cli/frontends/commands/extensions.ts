// What the user and the repository have added: listing it, drafting a skill and running a workflow.

import { messageOf } from "../../../proto/sys/errors.ts";
import { discover, extended, type Found, untrustedOf, warningsOf } from "../../settings/extensions/discover.ts";
import type { Resource } from "../../settings/extensions/places.ts";
import { draftPrompt } from "../../settings/extensions/templates.ts";
import { flagLayer, pathsOf, workspaceOf } from "../../settings/flags.ts";
import { fileLayers, resolveSettings, type Settings } from "../../settings/settings.ts";
import { json, oneLine, table } from "../../view/text.ts";
import { type Invocation, print, warn, warnOfUntrusted } from "./invocation.ts";
import { readPrompt, startRun } from "./run.ts";

/** For a command that starts no Run. */
export async function surroundings(
  invocation: Invocation,
): Promise<{ workspace: string; settings: Settings; found: Found }> {
  const [workspace, { environment }] = [workspaceOf(invocation), invocation];
  const paths = pathsOf(invocation, workspace);
  const layers = [flagLayer(invocation), ...(await fileLayers(paths))];
  const found = await discover(paths, layers, environment);
  warnOfUntrusted(layers);
  for (const warning of warningsOf(found)) warn(warning);
  return { workspace, found, settings: extended(resolveSettings(layers, workspace, environment), found) };
}

export async function extensionsCommand(invocation: Invocation): Promise<undefined> {
  const { found, settings } = await surroundings(invocation);
  const { skills, prompts, agents, workflows, themes, servers, problems } = found;
  const resources = [...skills, ...prompts, ...agents, ...workflows, ...themes, ...servers].map(placeOf);
  const instructions = found.instructions.map(({ path, text }) => ({ path, bytes: Buffer.byteLength(text) }));
  const { hooks = [] } = settings.extensions ?? {};
  if (invocation.flags.json)
    return print(
      json({ instructions, resources, hooks, problems, untrusted: untrustedOf(found).map(({ name }) => name) }),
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

export async function listSkillsCommand(invocation: Invocation): Promise<undefined> {
  const { skills } = (await surroundings(invocation)).found;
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

export async function draftSkillCommand(invocation: Invocation, text: string): Promise<number> {
  const flags = { ...invocation.flags, drafts: true, allow: [...(invocation.flags.allow ?? []), "write"] };
  return startRun({ ...invocation, flags }, draftPrompt(await readPrompt(invocation, text)), {});
}

export async function listWorkflowsCommand(invocation: Invocation): Promise<undefined> {
  const [{ found }, { readWorkflow }] = [
    await surroundings(invocation),
    await import("../../settings/extensions/workflows.ts"),
  ];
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

export function runWorkflowCommand(invocation: Invocation, name: string, text: string): Promise<number> {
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
