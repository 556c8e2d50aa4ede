// The commands for skills and workflows.

import { skillDraftPrompt } from "../../../client/templates.ts";
import { oneLine } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";

/** With a text, this has the model draft a skill about it. Without one, it lists the skills. */
export async function skillsCommand(client: ClientContext, argument: string): Promise<void> {
  const { setup, ui } = client;
  await client.reload();
  if (argument) return draftSkill(client, argument);
  const options = [
    ...setup.extensions.skills.map(({ name, about }) => ({ label: name, detail: oneLine(about), value: name })),
    { label: client.say("draftSkill"), value: "" },
  ];
  const chosen = await ui.choose({ title: client.sayAsTitle("/skills"), options, searchable: true });
  if (chosen === undefined) return;
  if (chosen) return ui.returnToDraft({ text: `/skill:${chosen} ` });
  const about = await ui.askForText({ title: client.say("skillAbout") });
  if (about) draftSkill(client, about);
}

function draftSkill({ session }: ClientContext, about: string): void {
  session.start({ prompt: skillDraftPrompt(about), values: { drafts: true } }, { text: `/skills ${about}` });
}

export async function workflowCommand(client: ClientContext, argument: string): Promise<void> {
  const { setup, ui } = client;
  const { findWorkflow } = await import("../../../settings/extensions/workflows.ts");
  await client.reload();
  const [, typedName, task] = /^(\S+)\s*(.*)$/s.exec(argument) ?? [];
  const options = setup.extensions.workflows.map(({ name, scope }) => ({ label: name, detail: scope, value: name }));
  const name = typedName ?? (await ui.choose({ title: client.sayAsTitle("/workflow"), options }));
  if (!name) return;
  const workflow = findWorkflow(setup.extensions.workflows, name);
  const prompt = task || (await ui.askForText({ title: client.say("workflowTask", workflow.name) }));
  if (prompt) client.session.start({ prompt, workflow }, { text: `/workflow ${name} ${prompt}` });
}
