// `qi undo`, `qi redo` and `qi rewind`, together called reversals. Each lists what it would change (the "preview"),
// asks for confirmation, and reports what it could not restore. A "conflict" is a file that was also changed outside
// the Run. An "obstacle" is a later change to the git repository, such as a new commit, that blocks part of the
// reversal.

import type { Reversal } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Comparison, FileChange } from "../../../proto/gen/qi/v1/types.ts";
import { findSession } from "../../client/sessions.ts";
import { nameUndoCommand, type UndoOutcome } from "../../client/undo.ts";
import { hasNonSourceChanges } from "../../view/changes.ts";
import { count, groupDigits, indentList, json, plain } from "../../view/text.ts";
import { describeNonSourceChanges, describeUncertain, explainObstacles, pickListed } from "../../view/undo.ts";
import { sayInEnglish } from "../../view/words/index.ts";
import type { CommandGroup } from "./command-group.ts";
import { confirm, EXIT, type Invocation, print, withConnection } from "./invocation.ts";
import { runOption } from "./shared-options.ts";
import { showUndo } from "./show-run.ts";

/** Maps what the Run did to a file to what reversing it does. The verbs are padded to the same width. */
const VERBS = { no_kind: "", added: "remove ", modified: "restore", deleted: "restore" };

type ReversalKind = Partial<Pick<Reversal, "redo" | "rewind">>;

/** A requested reversal and the preview of its changes. */
interface PlannedReversal {
  session: string;
  reversal: ReversalKind & Pick<Reversal, "run" | "force">;
  preview: Omit<Comparison, "diff">;
}

interface UndoFlags {
  run?: string;
  dryRun?: boolean;
  force?: boolean;
  yes?: boolean;
}

export function declareUndoCommands(qi: CommandGroup): void {
  const undo = qi.add(
    "undo <session>",
    "reverse the last Run's changes to the workspace and its repository",
    undoCommand,
  );
  const redo = qi.add("redo <session>", "reverse the last undo or rewind", redoCommand);
  const rewind = qi.add(
    "rewind <session>",
    "take files and conversation back to before the last prompt",
    rewindCommand,
  );
  undo.addOption(runOption());
  redo.addOption(runOption());
  rewind.addOption(runOption("go back to before this Run, such as r2"));
  for (const command of [undo, redo, rewind]) {
    command
      .option("--dry-run", "only show what would happen")
      .option("--force", "also overwrite files that someone has changed since the Run")
      .option("-y, --yes", "do not ask for confirmation");
  }
}

function undoCommand(invocation: Invocation<UndoFlags>, id: string): Promise<number> {
  return runReversal(invocation, id, {});
}

function redoCommand(invocation: Invocation<UndoFlags>, id: string): Promise<number> {
  return runReversal(invocation, id, { redo: true });
}

function rewindCommand(invocation: Invocation<UndoFlags>, id: string): Promise<number> {
  return runReversal(invocation, id, { rewind: true });
}

function runReversal(invocation: Invocation<UndoFlags>, id: string, kind: ReversalKind): Promise<number> {
  const { flags } = invocation;
  const force = Boolean(flags.force);
  return withConnection(invocation, async (qi) => {
    const found = await findSession(qi, id);
    const session = found.id;
    const { diff: _, ...preview } = await qi.retrying(() =>
      qi.kernel.compare({ session, reversal: { ...kind, run: flags.run, force } }),
    );
    const reversal = { ...kind, run: preview.run, force };
    const planned = { session, reversal, preview };
    if (!flags.json) print(describePreview(planned).join("\n"));
    if (flags.dryRun || !(await confirm(invocation, `Go ahead with the ${nameUndoCommand(kind)}?`))) {
      if (flags.json) print(json({ session, ...preview, applied: false }));
      return flags.dryRun ? EXIT.completed : EXIT.cancelled;
    }
    // `onlyAt` makes the kernel refuse if the log has grown since the preview, because a rewind would also discard any
    // newer Run. The check is skipped for a Run that a crash left running, as recovering it adds events too.
    const onlyAt = kind.rewind && found.status !== "running" ? found.seq : undefined;
    const outcome = await showUndo(invocation, qi, found, { reversal, onlyAt });
    const { conflicts, obstacles } = outcome;
    if (flags.json) print(json({ session, ...preview, conflicts, obstacles, applied: true }));
    else print(describeOutcome(planned, outcome));
    if (conflicts.length + obstacles.length === 0) return EXIT.completed;
    process.stderr.write(`${describeUnrestored(planned, outcome, !flags.json).join("\n")}\n`);
    return EXIT.parked;
  });
}

function describePreview({ session, reversal, preview }: PlannedReversal): string[] {
  const { run, prompt, changes, conflicts, obstacles, uncertain, unrestorable } = preview;
  const conflictingPaths = new Set(conflicts);
  const listed = pickListed(preview);
  const lines = listed.map((change) => describeFile(change, conflictingPaths.has(change.path), reversal.force));
  if (changes.length > listed.length) lines.push(`and ${groupDigits(changes.length - listed.length)} more`);
  for (const { text } of describeNonSourceChanges(sayInEnglish, preview)) lines.push(text);
  if (lines.length === 0) lines.push("no file is left to change");
  const promptLines = prompt ? [`The prompt of Run ${run}:`, ...indentList(plain(prompt).trimEnd().split("\n"))] : [];
  const heading = reversal.rewind
    ? `To take files and conversation back to before Run ${run}:`
    : `To ${nameUndoCommand(reversal)} Run ${run}:`;
  const reverseCommand = `qi ${reversal.redo ? "undo" : "redo"} ${session}`;
  return [
    ...promptLines,
    heading,
    ...indentList(lines),
    "Not restored:",
    ...indentList([...unrestorable, sayInEnglish("outsideEffects")]),
    ...explainObstacles(sayInEnglish, obstacles, { name: "--force", isOn: reversal.force }),
    ...describeUncertain(sayInEnglish, uncertain, reverseCommand).map(({ text }) => text),
  ];
}

function describeFile({ path, kind }: FileChange, hasConflict: boolean, force: boolean): string {
  if (!hasConflict) return `${VERBS[kind]}  ${path}`;
  return force
    ? `${VERBS[kind]}  ${path} (overwrites a later change)`
    : `keep     ${path} (conflict: it may hold work of yours)`;
}

function describeOutcome({ session, reversal, preview }: PlannedReversal, outcome: UndoOutcome): string {
  if (reversal.rewind) return `Rewound to before Run ${preview.run}. To reverse this: qi redo ${session}`;
  if (outcome.rewound) return "Redone. The conversation is as it was before the rewind.";
  const kept = new Set([...outcome.conflicts, ...(reversal.force ? [] : preview.conflicts)]);
  const isPartlyBlocked = kept.size + outcome.obstacles.length > 0;
  const hasEffect =
    preview.changes.some(({ path }) => !kept.has(path)) ||
    hasNonSourceChanges(preview.summary) ||
    preview.repositoryFiles > 0;
  if (isPartlyBlocked && !hasEffect) return "Nothing changed.";
  return reversal.redo ? "Redone." : `Undone. To reverse this: qi redo ${session}`;
}

/** Reports the conflicts and obstacles that remain, except obstacles that the preview already showed. */
function describeUnrestored(
  { session, reversal, preview }: PlannedReversal,
  { conflicts, obstacles }: UndoOutcome,
  wasPreviewShown: boolean,
): string[] {
  const force = { name: "--force", isOn: reversal.force };
  const shown = wasPreviewShown ? explainObstacles(sayInEnglish, preview.obstacles, force) : [];
  const remedy = reversal.force
    ? "Qi cannot restore them, because something is in their way or their originals are missing. Restore them by hand."
    : `To overwrite: qi ${nameUndoCommand(reversal)} ${session} --run ${preview.run} --force`;
  const lines = explainObstacles(sayInEnglish, obstacles, force).filter((sentence) => !shown.includes(sentence));
  if (obstacles.length > 0) lines.push("Some changes were not taken back, for the reasons above.");
  if (conflicts.length > 0) lines.push(`${count(conflicts.length, "conflict")} left untouched. ${remedy}`);
  return lines;
}
