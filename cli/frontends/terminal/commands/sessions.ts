// The commands for Sessions and their Runs.
import { open } from "node:fs/promises";
import { isInConversation } from "../../../../proto/domain/rewinds.ts";
import type { RunEnded } from "../../../../proto/gen/qi/v1/events.ts";
import type { SessionOutline, SessionOutlineSegment } from "../../../../proto/gen/qi/v1/kernel.ts";
import { codeOf, Refusal } from "../../../../proto/sys/errors.ts";
import { listSessions, subscribe } from "../../../client/sessions.ts";
import { markdownOf } from "../../../view/markdown.ts";
import { clock } from "../../../view/text.ts";
import { notice, Timeline } from "../../../view/timeline.ts";
import { runName } from "../../commands/options.ts";
import type { Client } from "../client.ts";
import { showDiff } from "./changes.ts";
import { rewind, undo } from "./undo.ts";

export function storedId(client: Client): string {
  if (!client.thread.stored) throw new Refusal(client.say("noRunYet"));
  return client.thread.id;
}

export function outline(client: Client): Promise<SessionOutline> {
  const session = storedId(client);
  return client.qi.retrying(() => client.qi.kernel.outline({ session }));
}

export function statusWord(client: Client, { status, reason }: Pick<RunEnded, "status" | "reason">): string {
  return client.say(reason === "no_reason" ? status : reason);
}

async function pickRun(client: Client, title: string): Promise<SessionOutlineSegment[] | undefined> {
  const all = new Map<string, SessionOutlineSegment[]>();
  const { segments, rewinds } = await outline(client);
  const isRewound = ({ userOperation, prompt, firstSeq }: SessionOutlineSegment): boolean =>
    (!userOperation || prompt !== "") && !isInConversation(rewinds, firstSeq);
  for (const segment of segments) all.set(segment.run, [...(all.get(segment.run) ?? []), segment]);
  const options = [...all].reverse().map(([run, value]) => ({
    label: `${run} ${value[0]?.prompt || value[0]?.title}`,
    detail: value.every(isRewound)
      ? client.say("rewoundMark")
      : statusWord(client, value.at(-1)?.ended ?? { status: "running", reason: "no_reason" }),
    value,
  }));
  return client.surface.choose({ title, options, searchable: true });
}

export async function runs(client: Client): Promise<void> {
  const segments = (await pickRun(client, client.say("pickRun"))) ?? [];
  const [first] = segments;
  if (!first) return;
  const { run, prompt, title } = first;
  const acts = {
    showRun: (): Promise<void> => replay(client, segments),
    showDiff: (): Promise<void> => showDiff(client, run),
    ...(prompt && { reuse: (): void => client.surface.offer({ text: prompt }) }),
    ...(!client.thread.live && {
      undoIt: (): Promise<void> => undo(client, run),
      forkHere: (): Promise<void> => fork(client, run),
      rewindHere: (): Promise<void> => rewind(client, run),
    }),
  };
  const options = Object.entries(acts).map(([word, value]) => ({
    label: client.say(word as keyof typeof acts),
    value,
  }));
  await (await client.surface.choose({ title: `${run} ${title}`, options }))?.();
}

async function replay({ qi, thread, surface }: Client, segments: SessionOutlineSegment[]): Promise<void> {
  const timeline = new Timeline(thread.id);
  for (const { firstSeq, ended } of segments)
    for await (const { events } of subscribe(qi, thread.id, firstSeq - 1, ended ? "run_ended" : "now"))
      surface.print(...events.flatMap((event) => timeline.add(event)));
}

export async function fork(client: Client, given: string): Promise<void> {
  const session = storedId(client);
  const run = given ? runName(given) : (await pickRun(client, client.say("pickFork")))?.[0]?.run;
  if (run) await client.show((await client.qi.kernel.fork({ session, run })).id);
}

export async function sessions(client: Client): Promise<void> {
  const options = await listSessions(
    client.qi,
    { workspace: client.setup.workspace, brief: true, own: true },
    (each) => ({
      label: each.title || each.id,
      detail: `${clock(each.updatedAtMs).slice(0, -3)} · ${each.id === client.thread.id ? client.say("current") : statusWord(client, each)}`,
      value: each.id,
    }),
  );
  const id = await client.surface.choose({ title: client.say("pickSession"), options, searchable: true });
  if (id) await client.show(id);
}

export function compact(client: Client, focus: string): undefined {
  storedId(client);
  client.thread.start({ compact: { focus } });
}

export async function rename(client: Client, given: string): Promise<void> {
  const { qi, surface } = client;
  const session = storedId(client);
  const title = given || (await surface.enter({ title: client.say("title") }));
  if (!title) return;
  await qi.retrying(() => qi.kernel.rename({ session, title }));
  surface.print(notice(["renamed"]));
}

export async function exportSession(client: Client, given: string): Promise<void> {
  const session = storedId(client);
  const path = client.setup.locate(given || `qi-${session}.md`);
  const file = await open(path, "wx").catch((error: unknown) => {
    throw new Refusal(client.say(codeOf(error) === "EEXIST" ? "exists" : "cannotWrite", path));
  });
  try {
    for await (const { events } of subscribe(client.qi, session, 0, "now"))
      await file.appendFile(events.map((event) => markdownOf(session, event)).join(""));
  } finally {
    await file.close();
  }
  client.surface.print(notice(["exported", path]));
}
