// The commands for Sessions and their Runs.

import { open } from "node:fs/promises";
import type { SessionOutlineSegment } from "../../../../proto/gen/qi/v1/kernel.ts";
import { codeOf, Refusal } from "../../../../proto/sys/errors.ts";
import { listSessions, readStoredEvents, subscribe } from "../../../client/sessions.ts";
import { notice } from "../../../view/entries.ts";
import { eventMarkdown } from "../../../view/markdown.ts";
import { isRewound } from "../../../view/rewinds.ts";
import { formatTime } from "../../../view/text.ts";
import { Timeline } from "../../../view/timeline.ts";
import { parseRunName } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { toEntries } from "../event-entries.ts";
import type { Option } from "../ui.ts";
import { showDiff } from "./changes.ts";
import { describeRunStatus, readOutline, requireStoredId } from "./stored-session.ts";
import { rewindCommand, undoCommand } from "./undo.ts";

/** Lets the user pick a Run, and returns its segments: one for its start and one for each resume. */
async function pickRun(client: ClientContext, title: string): Promise<SessionOutlineSegment[] | undefined> {
  const { segments, rewinds } = await readOutline(client);
  const segmentsByRun = new Map<string, SessionOutlineSegment[]>();
  for (const segment of segments) segmentsByRun.set(segment.run, [...(segmentsByRun.get(segment.run) ?? []), segment]);
  const options = [...segmentsByRun].reverse().map(([run, value]) => {
    const [first] = value;
    const wasRewound = value.every((segment) => isRewound(segment, rewinds));
    const state = value.at(-1)?.ended ?? ({ status: "running", reason: "no_reason" } as const);
    const detail = wasRewound ? client.say("rewoundMark") : describeRunStatus(client, state);
    return { label: `${run} ${first?.prompt || first?.title}`, detail, value };
  });
  return client.ui.choose({ title, options, searchable: true });
}

export async function browseRunsCommand(client: ClientContext): Promise<void> {
  const { ui, say } = client;
  const segments = (await pickRun(client, say("pickRun"))) ?? [];
  const [first] = segments;
  if (!first) return;
  const { run, prompt, title } = first;
  const options: Option<() => unknown>[] = [
    { label: say("showRun"), value: (): Promise<void> => replayRun(client, segments) },
    { label: say("showDiff"), value: (): Promise<void> => showDiff(client, run) },
  ];
  if (prompt) options.push({ label: say("reuse"), value: (): void => ui.returnToDraft({ text: prompt }) });
  if (!client.session.live) {
    options.push(
      { label: say("undoIt"), value: (): Promise<void> => undoCommand(client, run) },
      { label: say("forkHere"), value: (): Promise<void> => forkCommand(client, run) },
      { label: say("rewindHere"), value: (): Promise<void> => rewindCommand(client, run) },
    );
  }
  const chosen = await ui.choose({ title: `${run} ${title}`, options });
  await chosen?.();
}

async function replayRun(client: ClientContext, segments: SessionOutlineSegment[]): Promise<void> {
  const { qi, session, ui } = client;
  const timeline = new Timeline(session.id);
  for (const { firstSeq, ended } of segments) {
    const until = ended ? "run_ended" : "now";
    for await (const { events } of subscribe(qi, session.id, firstSeq - 1, until)) {
      ui.print(...events.flatMap((event) => toEntries(client, timeline, event)));
    }
  }
}

export async function forkCommand(client: ClientContext, argument: string): Promise<void> {
  const session = requireStoredId(client);
  const picked = argument ? undefined : await pickRun(client, client.say("pickFork"));
  const run = argument ? parseRunName(argument) : picked?.[0]?.run;
  if (!run) return;
  const fork = await client.qi.kernel.fork({ session, run });
  await client.openSession(fork.id);
}

export async function sessionsCommand(client: ClientContext): Promise<void> {
  // `own` leaves out the Sessions of children and watchers.
  const filter = { workspace: client.setup.workspace, brief: true, own: true };
  const options = await listSessions(client.qi, filter, (each) => {
    const minute = formatTime(each.updatedAtMs).slice(0, -":SS".length);
    const state = each.id === client.session.id ? client.say("current") : describeRunStatus(client, each);
    return { label: each.title || each.id, detail: `${minute} · ${state}`, value: each.id };
  });
  const id = await client.ui.choose({ title: client.say("pickSession"), options, searchable: true });
  if (id) await client.openSession(id);
}

export function compactCommand(client: ClientContext, focus: string): undefined {
  requireStoredId(client);
  client.session.start({ compact: { focus } });
}

export async function renameCommand(client: ClientContext, argument: string): Promise<void> {
  const { qi, ui } = client;
  const session = requireStoredId(client);
  const title = argument || (await ui.askForText({ title: client.say("title") }));
  if (!title) return;
  await qi.retrying(() => qi.kernel.rename({ session, title }));
  ui.print(notice(["renamed"]));
}

export async function exportCommand(client: ClientContext, argument: string): Promise<void> {
  const session = requireStoredId(client);
  const path = client.setup.resolvePath(argument || `qi-${session}.md`);
  const file = await open(path, "wx").catch((error: unknown) => {
    throw new Refusal(client.say(codeOf(error) === "EEXIST" ? "exists" : "cannotWrite", path));
  });
  try {
    for await (const { events } of readStoredEvents(client.qi, session)) {
      await file.appendFile(events.map((event) => eventMarkdown(session, event)).join(""));
    }
  } finally {
    await file.close();
  }
  client.ui.print(notice(["exported", path]));
}
