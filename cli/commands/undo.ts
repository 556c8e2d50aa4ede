import { randomUUID } from "node:crypto";
import type { Comparison } from "../../proto/gen/qi/v1/types.ts";
import { findSession } from "../sdk/sessions.ts";
import { count, json, plain } from "../view/text.ts";
import { confirm, EXIT, type Invocation, print, withQi } from "./invocation.ts";

const MAX_LISTED = 200;
const VERBS = { no_kind: "", added: "remove ", modified: "restore", deleted: "restore" };
const OUTSIDE = "anything outside the workspace or inside .git, such as commits and requests";

export function diffCommand(invocation: Invocation, session: string): Promise<undefined> {
  return withQi(invocation, async (qi): Promise<undefined> => {
    const { run, diff, changes } = await qi.ask(() =>
      qi.kernel.compare({ session, reversal: { run: invocation.flags.run }, diff: true }),
    );
    if (invocation.flags.json) return print(json({ run, changes, diff }));
    // A patch has to keep its carriage returns to apply; a terminal gets none.
    process.stdout.write(process.stdout.isTTY ? plain(diff) : diff.split("\r\n").map(plain).join("\r\n"));
  });
}

export function undoCommand(invocation: Invocation, id: string): Promise<number> {
  return reverse(invocation, id, false);
}

export function redoCommand(invocation: Invocation, id: string): Promise<number> {
  return reverse(invocation, id, true);
}

function reverse(invocation: Invocation, id: string, redo: boolean): Promise<number> {
  const { flags } = invocation;
  const verb = redo ? "redo" : "undo";
  return withQi(invocation, async (qi) => {
    const { id: session, workspace } = await findSession(qi, id);
    const { diff: _, ...preview } = await qi.ask(() =>
      qi.kernel.compare({ session, reversal: { run: flags.run, redo, force: flags.force } }),
    );
    if (!flags.json) print(describe(preview, verb, Boolean(flags.force)).join("\n"));
    if (flags.dryRun || !(await confirm(invocation, `Go ahead with the ${verb}?`))) {
      if (flags.json) print(json({ session, ...preview, applied: false }));
      return flags.dryRun ? EXIT.completed : EXIT.cancelled;
    }
    const request = {
      session,
      workspace,
      request: randomUUID(),
      reversal: { run: preview.run, redo, force: flags.force },
    };
    let kept: string[] = [];
    for await (const { events } of qi.follow(0, (after) => qi.kernel.drive({ ...request, after }))) {
      for (const { body } of events) {
        if (body?.$case === "actionSettled") kept = body.value.result?.kept ?? [];
        if (body?.$case === "runEnded" && body.value.status !== "completed") {
          throw new Error(`The ${verb} did not finish. It is safe to run again.\n${body.value.message}`);
        }
      }
    }
    if (flags.json) print(json({ session, ...preview, conflicts: kept, applied: true }));
    else print(redo ? "Redone." : `Undone. To reverse this: qi redo ${session}`);
    if (kept.length === 0) return EXIT.completed;
    const overwrite = flags.force
      ? " No snapshot holds them, so move them yourself."
      : ` To overwrite: qi ${verb} ${session} --run ${preview.run} --force`;
    process.stderr.write(`${count(kept.length, "conflict")}: kept as they are.${overwrite}\n`);
    return EXIT.parked;
  });
}

function describe(
  { run, changes, conflicts, unrestorable }: Omit<Comparison, "diff">,
  verb: string,
  force: boolean,
): string[] {
  const disputed = new Set(conflicts);
  const lines = changes.map(({ path, kind }) => {
    if (!disputed.has(path)) return `${VERBS[kind]}  ${path}`;
    return force
      ? `${VERBS[kind]}  ${path} (overwrites a later change)`
      : `keep     ${path} (conflict: it may hold work of yours)`;
  });
  const indented = (all: string[]): string[] => [
    ...all.slice(0, MAX_LISTED).map((line) => `  ${plain(line).replaceAll("\n", " ")}`),
    ...(all.length > MAX_LISTED ? [`  and ${all.length - MAX_LISTED} more`] : []),
  ];
  return [
    `To ${verb} Run ${run}:`,
    ...indented(lines.length > 0 ? lines : ["nothing is left to change"]),
    "Not restored:",
    ...indented([...unrestorable, OUTSIDE]),
  ];
}
