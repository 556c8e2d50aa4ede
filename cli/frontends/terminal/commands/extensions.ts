// The commands for instructions, skills and workflows.

import { Refusal } from "../../../../proto/sys/errors.ts";
import { skillDraftPrompt } from "../../../client/templates.ts";
import { oneLine } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";

const INIT_PROMPT = `Draft or improve this workspace's AGENTS.md.
Look at the project first. Write only what an agent could not guess and you saw to be true: how to build, lint and run one test; the layout; the conventions; the traps. Keep it under 60 lines.
If it exists, read it and edit it in place. Keep all that is still true, mend what is wrong, and add what is missing. Change no other file.`;

/** Has the model write AGENTS.md. `text` is anything else that the user wants the file to say. */
export function initCommand({ session, setup, mode, say }: ClientContext, text: string): undefined {
  if (mode !== "agent" || setup.resolve().safe) throw new Refusal(say("init.needsAgentMode"));
  session.start({ prompt: `${INIT_PROMPT}\n${text}`.trim() }, { text: `/init ${text}`.trim() });
}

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
