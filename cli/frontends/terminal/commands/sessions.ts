// The commands for Sessions and their Runs.

import { open } from "node:fs/promises";
import type { SessionOutlineSegment } from "../../../../proto/gen/qi/v1/kernel.ts";
import { codeOf, Refusal } from "../../../../proto/sys/errors.ts";
import { listSessions, subscribe } from "../../../client/sessions.ts";
import { notice } from "../../../view/entries.ts";
import { eventMarkdown } from "../../../view/markdown.ts";
import { isRewound } from "../../../view/rewinds.ts";
import { clock } from "../../../view/text.ts";
import { Timeline } from "../../../view/timeline.ts";
import { parseRunName } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { showDiff } from "./changes.ts";
import { describeRunStatus, readOutline, requireStoredId } from "./stored-session.ts";
import { rewindCommand, undoCommand } from "./undo.ts";

async function pickRun(client: ClientContext, title: string): Promise<SessionOutlineSegment[] | undefined> {
  const all = new Map<string, SessionOutlineSegment[]>();
  const { segments, rewinds } = await readOutline(client);
  for (const segment of segments) all.set(segment.run, [...(all.get(segment.run) ?? []), segment]);
  const options = [...all].reverse().map(([run, value]) => ({
    label: `${run} ${value[0]?.prompt || value[0]?.title}`,
    detail: value.every((segment) => isRewound(segment, rewinds))
      ? client.say("rewoundMark")
      : describeRunStatus(client, value.at(-1)?.ended ?? { status: "running", reason: "no_reason" }),
    value,
  }));
  return client.ui.choose({ title, options, searchable: true });
}

export async function browseRunsCommand(client: ClientContext): Promise<void> {
  const segments = (await pickRun(client, client.say("pickRun"))) ?? [];
  const [first] = segments;
  if (!first) return;
  const { run, prompt, title } = first;
  const acts = {
    showRun: (): Promise<void> => replay(client, segments),
    showDiff: (): Promise<void> => showDiff(client, run),
    ...(prompt && { reuse: (): void => client.ui.returnToDraft({ text: prompt }) }),
    ...(!client.session.live && {
      undoIt: (): Promise<void> => undoCommand(client, run),
      forkHere: (): Promise<void> => forkCommand(client, run),
      rewindHere: (): Promise<void> => rewindCommand(client, run),
    }),
  };
  const options = Object.entries(acts).map(([word, value]) => ({
    label: client.say(word as keyof typeof acts),
    value,
  }));
  await (await client.ui.choose({ title: `${run} ${title}`, options }))?.();
}

async function replay({ qi, session, ui }: ClientContext, segments: SessionOutlineSegment[]): Promise<void> {
  const timeline = new Timeline(session.id);
  for (const { firstSeq, ended } of segments)
    for await (const { events } of subscribe(qi, session.id, firstSeq - 1, ended ? "run_ended" : "now"))
      ui.print(...events.flatMap((event) => timeline.add(event)));
}

export async function forkCommand(client: ClientContext, given: string): Promise<void> {
  const session = requireStoredId(client);
  const run = given ? parseRunName(given) : (await pickRun(client, client.say("pickFork")))?.[0]?.run;
  if (run) await client.openSession((await client.qi.kernel.fork({ session, run })).id);
}

export async function sessionsCommand(client: ClientContext): Promise<void> {
  const options = await listSessions(
    client.qi,
    { workspace: client.setup.workspace, brief: true, own: true },
    (each) => ({
      label: each.title || each.id,
      detail: `${clock(each.updatedAtMs).slice(0, -3)} · ${each.id === client.session.id ? client.say("current") : describeRunStatus(client, each)}`,
      value: each.id,
    }),
  );
  const id = await client.ui.choose({ title: client.say("pickSession"), options, searchable: true });
  if (id) await client.openSession(id);
}

export function compactCommand(client: ClientContext, focus: string): undefined {
  requireStoredId(client);
  client.session.start({ compact: { focus } });
}

export async function renameCommand(client: ClientContext, given: string): Promise<void> {
  const { qi, ui } = client;
  const session = requireStoredId(client);
  const title = given || (await ui.enter({ title: client.say("title") }));
  if (!title) return;
  await qi.retrying(() => qi.kernel.rename({ session, title }));
  ui.print(notice(["renamed"]));
}

export async function exportCommand(client: ClientContext, given: string): Promise<void> {
  const session = requireStoredId(client);
  const path = client.setup.resolvePath(given || `qi-${session}.md`);
  const file = await open(path, "wx").catch((error: unknown) => {
    throw new Refusal(client.say(codeOf(error) === "EEXIST" ? "exists" : "cannotWrite", path));
  });
  try {
    for await (const { events } of subscribe(client.qi, session, 0, "now"))
      await file.appendFile(events.map((event) => eventMarkdown(session, event)).join(""));
  } finally {
    await file.close();
  }
  client.ui.print(notice(["exported", path]));
}
