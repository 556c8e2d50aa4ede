import { draftPrompt } from "../../../settings/extensions/templates.ts";
import { oneLine } from "../../../view/text.ts";
import type { Client } from "../client.ts";

/** With a text, has the model draft one. */
export async function skills(client: Client, given: string): Promise<void> {
  const { setup, surface } = client;
  await client.reload();
  const options = setup.found.skills.map(({ name, about }) => ({ label: name, detail: oneLine(about), value: name }));
  const draft = { label: client.say("draftSkill"), value: "" };
  const chosen = given
    ? ""
    : await surface.choose({ title: client.heading("/skills"), options: [...options, draft], searchable: true });
  if (chosen) return surface.offer({ text: `/skill:${chosen} ` });
  const about = chosen === "" && (given || (await surface.enter({ title: client.say("skillAbout") })));
  if (about)
    client.thread.start({ prompt: draftPrompt(about), values: { drafts: true } }, { text: `/skills ${about}` });
}

export async function workflow(client: Client, given: string): Promise<void> {
  const [{ setup, surface }, { workflowNamed }] = [client, await import("../../../settings/extensions/workflows.ts")];
  await client.reload();
  const [, typed, task] = /^(\S+)\s*(.*)$/s.exec(given) ?? [];
  const options = setup.found.workflows.map(({ name, scope }) => ({ label: name, detail: scope, value: name }));
  const name = typed ?? (await surface.choose({ title: client.heading("/workflow"), options }));
  if (!name) return;
  const chosen = workflowNamed(setup.found.workflows, name);
  const prompt = task || (await surface.enter({ title: client.say("workflowTask", chosen.name) }));
  if (prompt) client.thread.start({ prompt, workflow: chosen }, { text: `/workflow ${name} ${prompt}` });
}
