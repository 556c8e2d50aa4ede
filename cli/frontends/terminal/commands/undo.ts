// The slash commands that undo, redo or rewind a Run (a "reversal"), or apply or drop a worktree. Each first lists what
// it would change (the "preview"). A "conflict" is a file that was also changed outside the Run. An "obstacle" is a
// later change to the git repository, such as a new commit, that blocks part of the reversal.

import type { Reversal } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Comparison, FileChange } from "../../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { listPrompts } from "../../../client/conversation.ts";
import { findSession } from "../../../client/sessions.ts";
import type { UndoOutcome } from "../../../client/undo.ts";
import { describePlanned, joinNames } from "../../../view/changes.ts";
import { KIND_WHEN_APPLIED } from "../../../view/diff.ts";
import { type Entry, notice } from "../../../view/entries.ts";
import { groupDigits, oneLine } from "../../../view/text.ts";
import {
  describeFetched,
  describeNonSourceChanges,
  describeUncertain,
  explainObstacles,
  pickListed,
} from "../../../view/undo.ts";
import type { Word } from "../../../view/words/index.ts";
import { parseRunName } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { toNotice, toOptions } from "../forms.ts";
import { readOutline, requireStoredId } from "./stored-session.ts";

const MAX_PATH_CHARS = 1000;
const MAX_PROMPT_CHARS = 300;

export function undoCommand(client: ClientContext, run: string): Promise<void> {
  return confirmAndReverse(client, "undoRun", { run: run && parseRunName(run) });
}

export function redoCommand(client: ClientContext, run: string): Promise<void> {
  return confirmAndReverse(client, "redoRun", { run: run && parseRunName(run), redo: true });
}

export async function rewindCommand(client: ClientContext, argument: string): Promise<void> {
  const run = argument ? parseRunName(argument) : await pickPrompt(client);
  if (run) await confirmAndReverse(client, "rewindRun", { run, rewind: true });
}

async function pickPrompt(client: ClientContext): Promise<string | undefined> {
  const prompts = listPrompts(await readOutline(client));
  if (prompts.length === 0) return void client.ui.print(notice(["nothingToRewind"]));
  const options = prompts.toReversed().map(({ run, prompt, title }) => ({
    label: `${run} ${oneLine(prompt || title, MAX_PROMPT_CHARS)}`,
    value: run,
  }));
  return client.ui.choose({ title: client.say("pickRewind"), options, searchable: true });
}

async function confirmAndReverse(client: ClientContext, title: Word, reversal: Partial<Reversal>): Promise<void> {
  const { qi, ui, session, say } = client;
  const id = requireStoredId(client);
  // `onlyAt` makes the kernel refuse if the log has grown, or a rewind could discard another terminal's new Run.
  const onlyAt = reversal.rewind ? (await findSession(qi, id)).seq : undefined;
  const preview = await qi.retrying(() => qi.kernel.compare({ session: id, reversal }));
  const { run, conflicts, prompt } = preview;
  const optionIds =
    conflicts.length > 0 ? (["keepConflicts", "overwrite", "notNow"] as const) : (["goAhead", "notNow"] as const);
  const chosen = await ui.choose({
    title: say(title, run),
    body: [
      ...(await quotePrompt(client, preview)),
      ...describePreview(client, preview, reversal.redo ? "/undo" : "/redo"),
    ],
    options: toOptions(client, optionIds),
  });
  if (!chosen || chosen === "notNow") return;
  const force = chosen === "overwrite";
  session.undo({ reversal: { ...reversal, run, force }, onlyAt }, (outcome) => {
    ui.print(...describeSkipped(client, outcome, force));
    if (prompt) ui.returnToDraft({ text: prompt });
  });
}

/** A Run's name says little, so the form quotes the prompt or the command that started it. */
async function quotePrompt(client: ClientContext, { run, prompt }: Comparison): Promise<Entry[]> {
  const segment = prompt ? undefined : (await readOutline(client)).segments.find((each) => each.run === run);
  const text = prompt || segment?.prompt || segment?.title;
  return text ? [notice(`› ${oneLine(text, MAX_PROMPT_CHARS)}`, "strong")] : [];
}

/** `reverseCommand` is the command that would reverse the previewed change. */
function describePreview(client: ClientContext, preview: Comparison, reverseCommand: string): Entry[] {
  const { say } = client;
  const { obstacles, uncertain, unrestorable } = preview;
  const changes = [
    ...listFiles(client, preview, ({ kind }) => (kind === "added" ? "remove" : "restore")),
    ...describeNonSourceChanges(say, preview).map(toNotice),
  ];
  const rows = [...unrestorable, say("outsideEffects")].map((what) => [
    say("notRestored"),
    oneLine(what, MAX_PATH_CHARS),
  ]);
  const force = { name: say("overwriteChoice"), isOn: false };
  return [
    ...(changes.length > 0 ? changes : [notice(["nothingToChange"])]),
    { kind: "table", rows },
    ...explainObstacles(say, obstacles, force).map((text) => notice(text, "caution")),
    ...describeUncertain(say, uncertain, reverseCommand).map(toNotice),
  ];
}

function listFiles({ say }: ClientContext, preview: Comparison, chooseLabel: (change: FileChange) => Word): Entry[] {
  const conflicts = new Set(preview.conflicts);
  const rows = pickListed(preview).map((change) => [
    say(conflicts.has(change.path) ? "conflict" : chooseLabel(change)),
    oneLine(change.path, MAX_PATH_CHARS),
  ]);
  const unlisted = preview.changes.length - rows.length;
  if (unlisted > 0) rows.push(["", say("andMore", groupDigits(unlisted))]);
  return rows.length > 0 ? [{ kind: "table", rows }] : [];
}

/** Describes the changes that an undo or an apply had to skip. */
function describeSkipped({ say }: ClientContext, { conflicts, obstacles }: UndoOutcome, isForced: boolean): Entry[] {
  const names = conflicts.map((path) => oneLine(path));
  const force = { name: say("overwriteChoice"), isOn: isForced };
  return [
    ...(names.length > 0 ? [notice(["kept", joinNames(say, names)], "caution")] : []),
    ...explainObstacles(say, obstacles, force).map((text) => notice(text, "caution")),
  ];
}

export async function worktreeCommand(client: ClientContext): Promise<void> {
  const { qi, ui, session, say } = client;
  if (!session.worktree) throw new Refusal(say("noWorktree"));
  const { seq } = await findSession(qi, session.id);
  const preview = await qi.retrying(() => qi.kernel.compare({ session: session.id, reversal: { worktree: "apply" } }));
  const fetched = describeFetched(say, preview.fetched).map(toNotice);
  const force = preview.conflicts.length > 0;
  const optionIds = force
    ? (["notNow", "worktreeForce", "worktreeDrop"] as const)
    : (["worktreeApply", "notNow", "worktreeDrop"] as const);
  const chosen = await ui.choose({
    title: say("worktreeTitle"),
    body: [
      ...listFiles(client, preview, ({ kind }) => KIND_WHEN_APPLIED[kind]),
      ...describePlanned(say, preview.summary, "apply").map(toNotice),
      ...fetched,
      { kind: "table", rows: preview.unrestorable.map((what) => [say("notApplied"), oneLine(what, MAX_PATH_CHARS)]) },
    ],
    options: toOptions(client, optionIds),
  });
  if (!chosen || chosen === "notNow") return;
  const how = chosen === "worktreeDrop" ? "drop" : "apply";
  session.undo({ reversal: { worktree: how, force }, onlyAt: seq }, (outcome) => {
    const skipped = describeSkipped(client, outcome, force);
    if (skipped.length > 0) ui.print(...skipped);
    else if (how === "drop") ui.print(notice(["worktreeDropped"], "good"));
    else ui.print(notice(["worktreeApplied"], "good"), ...fetched);
  });
}
