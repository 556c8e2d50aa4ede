// A Session's worktree: seeing what it holds, and bringing that into the workspace or throwing it away.
import type { Comparison } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { workspaceOf } from "../config/flags.ts";
import { findSession, listSessions, runErrand } from "../sdk/sessions.ts";
import { FORWARD } from "../view/diff.ts";
import { clock, count, indented, json, statusOf, table } from "../view/text.ts";
import { confirm, EXIT, type Invocation, print, withQi } from "./invocation.ts";

const VERBS = { no_kind: "", added: "remove", modified: "change", deleted: "add   " };

export function listWorktreesCommand(invocation: Invocation): Promise<undefined> {
  const { flags } = invocation;
  return withQi(invocation, async (qi) => {
    const all = await listSessions(qi, { workspace: flags.all ? "" : workspaceOf(invocation) }, (each) => each);
    const open = all
      .filter(({ worktree, parent }) => worktree && !parent)
      .map((each) => ({ ...each, path: each.worktree }));
    if (flags.json)
      return print(json(open.map(({ id, workspace, path, title }) => ({ session: id, workspace, path, title }))));
    const rows = open.map((each) => [each.id, clock(each.updatedAtMs), statusOf(each), each.title, each.path]);
    return print(rows.length > 0 ? table([["ID", "UPDATED", "STATUS", "TITLE", "PATH"], ...rows]) : "No worktrees.");
  });
}

export function applyCommand(invocation: Invocation, id: string): Promise<number> {
  const { flags } = invocation;
  return withQi(invocation, async (qi) => {
    const found = await findSession(qi, id);
    const session = found.id;
    if (found.status === "running")
      throw new Refusal(`Session ${session} is at work. Wait for it, or stop it with: qi cancel ${session}`);
    const reversal = { worktree: "apply", force: flags.force } as const;
    const preview = await qi.ask(() => qi.kernel.compare({ session, reversal }));
    const report = (applied: boolean, conflicts: string[]): void => {
      const changes = preview.changes.map(({ path, kind }) => ({ path, kind: FORWARD[kind] }));
      if (flags.json) print(json({ session, changes, conflicts, unrestorable: preview.unrestorable, applied }));
    };
    if (!flags.json) print(describe(preview, Boolean(flags.force)).join("\n"));
    const blocked = preview.conflicts.length > 0 && !flags.force;
    if (flags.dryRun || blocked || !(await confirm(invocation, "Apply it?"))) {
      report(false, preview.conflicts);
      if (flags.dryRun) return EXIT.completed;
      if (!blocked) return EXIT.cancelled;
      return conflicted(session, preview.conflicts, "Nothing was applied");
    }
    const kept = await runErrand(qi, found, reversal, "apply", found.seq);
    report(true, kept);
    if (kept.length > 0) return conflicted(session, kept, "The rest was applied, and the worktree stays");
    if (!flags.json)
      print(
        `Applied, and the worktree is gone.${preview.changes.length > 0 ? ` To reverse this: qi undo ${session}` : ""}`,
      );
    return EXIT.completed;
  });
}

export function dropCommand(invocation: Invocation, id: string): Promise<number> {
  return withQi(invocation, async (qi) => {
    const session = await findSession(qi, id);
    if (session.worktree && !(await confirm(invocation, "Drop the worktree, with all that was done in it?")))
      return EXIT.cancelled;
    // A Run that a crash left live is ended first, which is no news.
    const seen = session.status === "running" ? undefined : session.seq;
    await runErrand(qi, session, { worktree: "drop" }, "drop", seen);
    print(
      invocation.flags.json ? json({ session: session.id, dropped: true }) : "Dropped. The workspace is as it was.",
    );
    return EXIT.completed;
  });
}

function describe({ changes, conflicts, unrestorable }: Comparison, force: boolean): string[] {
  const note = force ? " (overwrites your own change)" : " (conflict: you changed it too)";
  const lines = changes.map(({ path, kind }) => `${VERBS[kind]}  ${path}${conflicts.includes(path) ? note : ""}`);
  return [
    "To apply the worktree:",
    ...indented(lines.length > 0 ? lines : ["nothing to change"]),
    "Not applied:",
    ...indented([...unrestorable, "commits, branches and anything else inside .git"]),
  ];
}

function conflicted(session: string, conflicts: string[], state: string): number {
  const why = conflicts.length > 0 ? `: ${count(conflicts.length, "conflict")}` : "";
  process.stderr.write(`${state}${why}. To go ahead all the same: qi worktree apply ${session} --force\n`);
  return EXIT.parked;
}
