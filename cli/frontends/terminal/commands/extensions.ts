import { skillDraftPrompt } from "../../../client/templates.ts";
import { oneLine } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";

/** With a text, has the model draft one. */
export async function skillsCommand(client: ClientContext, given: string): Promise<void> {
  const { setup, ui } = client;
  await client.reload();
  const options = setup.extensions.skills.map(({ name, about }) => ({
    label: name,
    detail: oneLine(about),
    value: name,
  }));
  const draft = { label: client.say("draftSkill"), value: "" };
  const chosen = given
    ? ""
    : await ui.choose({ title: client.heading("/skills"), options: [...options, draft], searchable: true });
  if (chosen) return ui.returnToDraft({ text: `/skill:${chosen} ` });
  const about = chosen === "" && (given || (await ui.enter({ title: client.say("skillAbout") })));
  if (about)
    client.session.start({ prompt: skillDraftPrompt(about), values: { drafts: true } }, { text: `/skills ${about}` });
}

export async function workflowCommand(client: ClientContext, given: string): Promise<void> {
  const { setup, ui } = client;
  const { findWorkflow: workflowNamed } = await import("../../../settings/extensions/workflows.ts");
  await client.reload();
  const [, typed, task] = /^(\S+)\s*(.*)$/s.exec(given) ?? [];
  const options = setup.extensions.workflows.map(({ name, scope }) => ({ label: name, detail: scope, value: name }));
  const name = typed ?? (await ui.choose({ title: client.heading("/workflow"), options }));
  if (!name) return;
  const chosen = workflowNamed(setup.extensions.workflows, name);
  const prompt = task || (await ui.enter({ title: client.say("workflowTask", chosen.name) }));
  if (prompt) client.session.start({ prompt, workflow: chosen }, { text: `/workflow ${name} ${prompt}` });
}
