// `qi worktree`: lists Sessions' worktrees (private copies of the workspace), and applies or discards their changes.

import type { Comparison, IgnoredChange } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { findSession, listSessions } from "../../client/sessions.ts";
import { resolveWorkspace } from "../../settings/flags.ts";
import { describePlanned, hasNonSourceChanges } from "../../view/changes.ts";
import { KIND_WHEN_APPLIED } from "../../view/diff.ts";
import { count, formatStatus, formatTable, formatTime, groupDigits, indentList, json } from "../../view/text.ts";
import { describeFetched, pickListed } from "../../view/undo.ts";
import { sayInEnglish } from "../../view/words/index.ts";
import type { CommandGroup } from "./command-group.ts";
import { confirm, EXIT, type Invocation, print, withConnection } from "./invocation.ts";
import { showUndo } from "./show-run.ts";

/**
 * A worktree is applied as an undo of the inverse changes, so a file that the preview (the list of what would change)
 * calls "added" will be removed, and vice versa. The verbs are padded to the same width.
 */
const VERBS = { no_kind: "", added: "remove", modified: "change", deleted: "add   " };

interface WorktreeFlags {
  all?: boolean;
  dryRun?: boolean;
  force?: boolean;
  yes?: boolean;
}

export function declareWorktreeCommands(qi: CommandGroup): void {
  const worktree = qi.addGroup("worktree", "list, apply or drop the copies that --worktree Runs worked in");
  worktree
    .add("list", "list this workspace's worktrees", listWorktreesCommand)
    .option("--all", "include those of every workspace");
  worktree
    .add("apply <session>", "bring a worktree's changes into the workspace, and remove the worktree", applyCommand)
    .option("--dry-run", "only show what would happen")
    .option("--force", "overwrite your own conflicting changes, and give up what cannot be applied")
    .option("-y, --yes", "do not ask for confirmation");
  worktree
    .add("drop <session>", "remove a worktree, and discard its changes", dropCommand)
    .option("-y, --yes", "do not ask for confirmation");
}

function listWorktreesCommand(invocation: Invocation<WorktreeFlags>): Promise<undefined> {
  const { flags } = invocation;
  return withConnection(invocation, async (qi) => {
    const all = await listSessions(qi, { workspace: flags.all ? "" : resolveWorkspace(invocation) }, (each) => each);
    const withWorktree = all.filter(({ worktree, parent }) => worktree && !parent);
    const open = withWorktree.map((each) => ({ ...each, path: each.worktree }));
    if (flags.json)
      return print(json(open.map(({ id, workspace, path, title }) => ({ session: id, workspace, path, title }))));
    const rows = open.map((each) => [each.id, formatTime(each.updatedAtMs), formatStatus(each), each.title, each.path]);
    return print(
      rows.length > 0 ? formatTable([["ID", "UPDATED", "STATUS", "TITLE", "PATH"], ...rows]) : "No worktrees.",
    );
  });
}

function applyCommand(invocation: Invocation<WorktreeFlags>, id: string): Promise<number> {
  const { flags } = invocation;
  return withConnection(invocation, async (qi) => {
    const found = await findSession(qi, id);
    const session = found.id;
    if (found.status === "running")
      throw new Refusal(`Session ${session} is at work. Wait for it, or stop it with: qi cancel ${session}`);
    const reversal = { worktree: "apply", force: flags.force } as const;
    const preview = await qi.retrying(() => qi.kernel.compare({ session, reversal }));
    const reportAsJson = (applied: boolean, conflicts: string[], verified = false): void => {
      const changes = preview.changes.map(({ path, kind }) => ({ path, kind: KIND_WHEN_APPLIED[kind] }));
      const ignored = preview.summary?.ignored.map(invertChange) ?? [];
      const { unrestorable, fetched } = preview;
      if (flags.json) print(json({ session, changes, ignored, fetched, conflicts, unrestorable, applied, verified }));
    };
    if (!flags.json) print(describePreview(preview, Boolean(flags.force)).join("\n"));
    const blocked = preview.conflicts.length > 0 && !flags.force;
    if (flags.dryRun || blocked || !(await confirm(invocation, "Apply it?"))) {
      reportAsJson(false, preview.conflicts);
      if (flags.dryRun) return EXIT.completed;
      if (!blocked) return EXIT.cancelled;
      return reportConflicts(session, preview.conflicts, "Nothing was applied");
    }
    const { conflicts: unapplied, ended } = await showUndo(invocation, qi, found, { reversal, onlyAt: found.seq });
    reportAsJson(true, unapplied, ended?.verified);
    if (unapplied.length > 0)
      return reportConflicts(session, unapplied, "The rest was applied, and the worktree stays");
    const hasEffect = preview.changes.length + preview.fetched.length > 0 || hasNonSourceChanges(preview.summary);
    if (!flags.json)
      print(`Applied, and the worktree is gone.${hasEffect ? ` To reverse this: qi undo ${session}` : ""}`);
    if (ended?.verified && !flags.json) print("The workspace now has the very files that were verified.");
    if (ended?.problem) process.stderr.write(`Not verified. ${ended.message} To check it: qi resume ${session}\n`);
    return EXIT.completed;
  });
}

function dropCommand(invocation: Invocation<WorktreeFlags>, id: string): Promise<number> {
  return withConnection(invocation, async (qi) => {
    const session = await findSession(qi, id);
    if (session.worktree && !(await confirm(invocation, "Drop the worktree, with all that was done in it?")))
      return EXIT.cancelled;
    // `onlyAt` makes the kernel refuse if the log has grown since the confirmation prompt. The check is skipped for a
    // Run that a crash left running, as recovering it adds events too.
    const onlyAt = session.status === "running" ? undefined : session.seq;
    await showUndo(invocation, qi, session, { reversal: { worktree: "drop" }, onlyAt });
    print(
      invocation.flags.json ? json({ session: session.id, dropped: true }) : "Dropped. The workspace is as it was.",
    );
    return EXIT.completed;
  });
}

function describePreview(preview: Comparison, force: boolean): string[] {
  const { changes, summary, fetched, unrestorable } = preview;
  const note = force ? " (overwrites your own change)" : " (conflict: you changed it too)";
  const conflictingPaths = new Set(preview.conflicts);
  const listed = pickListed(preview);
  const rest = [...describePlanned(sayInEnglish, summary, "apply"), ...describeFetched(sayInEnglish, fetched)];
  const lines = listed.map(({ path, kind }) => `${VERBS[kind]}  ${path}${conflictingPaths.has(path) ? note : ""}`);
  if (changes.length > listed.length) lines.push(`and ${groupDigits(changes.length - listed.length)} more`);
  for (const { text } of rest) lines.push(text);
  if (lines.length === 0) lines.push("nothing to change");
  const notApplied = unrestorable.length > 0 ? ["Not applied:", ...indentList(unrestorable)] : [];
  return ["To apply the worktree:", ...indentList(lines), ...notApplied];
}

/** Swaps `added` and `deleted`, because the preview describes the inverse of the worktree's changes. */
function invertChange({ path, generated, added, modified, deleted }: IgnoredChange): Omit<IgnoredChange, "gone"> {
  return { path, generated, added: deleted, modified, deleted: added };
}

function reportConflicts(session: string, conflicts: string[], state: string): number {
  const why = conflicts.length > 0 ? `: ${count(conflicts.length, "conflict")}` : "";
  process.stderr.write(`${state}${why}. To go ahead all the same: qi worktree apply ${session} --force\n`);
  return EXIT.parked;
}
