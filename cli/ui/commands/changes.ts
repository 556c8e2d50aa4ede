// The commands for what a Run did: looking at it, reversing it, and going on with it.

import { Refusal } from "../../../proto/runtime/errors.ts";
import { runName } from "../../options.ts";
import { findSession, runErrand } from "../../sdk/sessions.ts";
import { MARKS } from "../../view/actions.ts";
import { FORWARD } from "../../view/diff.ts";
import { notice } from "../../view/timeline.ts";
import type { Client } from "../client.ts";
import { answerParked, settleStored } from "../settling.ts";
import { storedId } from "./sessions.ts";

export async function showDiff(client: Client, run: string): Promise<void> {
  const request = { session: storedId(client), reversal: { run: run && runName(run) }, diff: true };
  const { diff } = await client.qi.ask(() => client.qi.kernel.compare(request));
  client.surface.print(diff ? { kind: "diff", text: diff } : notice(["none"]));
}

export function undo(client: Client, run: string): Promise<void> {
  return reverse(client, run, false);
}

export function redo(client: Client, run: string): Promise<void> {
  return reverse(client, run, true);
}

async function reverse(client: Client, given: string, redo: boolean): Promise<void> {
  const { qi, surface, thread, setup } = client;
  const session = storedId(client);
  const { run, changes, conflicts, unrestorable } = await qi.ask(() =>
    qi.kernel.compare({ session, reversal: { run: given && runName(given), redo } }),
  );
  const disputed = new Set(conflicts);
  const rows = [
    ...changes.map(({ path, kind }) => [
      client.say(disputed.has(path) ? "conflict" : kind === "added" ? "remove" : "restore"),
      path,
    ]),
    ...[...unrestorable, client.say("outsideEffects")].map((what) => [client.say("notRestored"), what]),
  ];
  const words =
    conflicts.length > 0 ? (["keepConflicts", "overwrite", "notNow"] as const) : (["goAhead", "notNow"] as const);
  const chosen = await surface.choose({
    title: client.say(redo ? "redoRun" : "undoRun", run),
    body: [{ kind: "table", rows }],
    options: words.map((value) => ({ label: client.say(value), value })),
  });
  if (!chosen || chosen === "notNow") return;
  const reversal = { run, redo, force: chosen === "overwrite" };
  const kept = await runErrand(qi, { id: session, workspace: setup.workspace }, reversal, redo ? "redo" : "undo");
  await thread.catchUp();
  if (kept.length > 0) surface.print(notice(["kept", kept.join(", ")], "caution"));
}

export async function worktree(client: Client): Promise<void> {
  const { qi, surface, thread } = client;
  if (!thread.worktree) throw new Refusal(client.say("noWorktree"));
  const found = await findSession(qi, thread.id);
  const { changes, conflicts, unrestorable } = await qi.ask(() =>
    qi.kernel.compare({ session: thread.id, reversal: { worktree: "apply" } }),
  );
  const rows = [
    ...changes.map(({ path, kind }) => [client.say(conflicts.includes(path) ? "conflict" : FORWARD[kind]), path]),
    ...unrestorable.map((what) => [client.say("notApplied"), what]),
  ];
  const force = conflicts.length > 0;
  const words = force
    ? (["notNow", "worktreeForce", "worktreeDrop"] as const)
    : (["worktreeApply", "notNow", "worktreeDrop"] as const);
  const chosen = await surface.choose({
    title: client.say("worktreeTitle"),
    body: [{ kind: "table", rows }],
    options: words.map((value) => ({ label: client.say(value), value })),
  });
  if (!chosen || chosen === "notNow") return;
  const how = chosen === "worktreeDrop" ? "drop" : "apply";
  const kept = await runErrand(qi, found, { worktree: how, force }, how, found.seq);
  await thread.catchUp();
  thread.worktree = (await findSession(qi, thread.id)).worktree;
  if (kept.length > 0) surface.print(notice(["kept", kept.join(", ")], "caution"));
  else surface.print(notice([how === "drop" ? "worktreeDropped" : "worktreeApplied"], "good"));
}

export async function resume(client: Client): Promise<void> {
  const session = storedId(client);
  const { summary, lastRun, unreconciled } = await client.qi.ask(() => client.qi.kernel.getSession({ session }));
  if (unreconciled.length > 0 || summary?.reason === "review") return settleStored(client, unreconciled[0]);
  if (!lastRun || summary?.status === "completed") throw new Refusal(client.say("nothingToResume"));
  if (summary?.reason === "question") return answerParked(client);
  client.thread.start({ resume: true });
}

export async function showAction(client: Client, id: string): Promise<void> {
  const all = client.thread.timeline.settled.toReversed();
  const options = all.map((value) => ({
    label: `${MARKS[value.result?.outcome ?? "unsettled"][0]} ${value.tool} ${value.prepared?.summary ?? ""}`,
    detail: value.action,
    value,
  }));
  const action =
    all.find((each) => each.action === id) ??
    (await client.surface.choose({ title: client.say("pickAction"), options, searchable: true }));
  if (action) client.surface.print({ kind: "action", action, whole: true });
}
