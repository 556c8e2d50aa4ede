// Shows a Run on the command line as it goes: progress on stderr, and the answer or JSON on stdout.

import type { SessionSummary } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Preview } from "../../../proto/gen/qi/v1/types.ts";
import { quote } from "../../../proto/sys/shell.ts";
import type { Connection } from "../../client/client.ts";
import { requireEnding, type UpdateListener } from "../../client/drive.ts";
import { readFindings } from "../../client/review/findings.ts";
import { isReview } from "../../client/review/request.ts";
import type { RunEnding } from "../../client/run-summary.ts";
import { nameUndoCommand, runUndo, type UndoOutcome, type UndoRequest } from "../../client/undo.ts";
import { extractAnswer } from "../../view/answer.ts";
import { describeAgedOut } from "../../view/changes.ts";
import { describeFindings } from "../../view/findings.ts";
import { drawEndingAsText } from "../../view/headless/ending.ts";
import { drawActivity, drawAsText } from "../../view/headless/entries.ts";
import { formatEventLines, resultJson } from "../../view/json.ts";
import { findProgress } from "../../view/progress.ts";
import { json } from "../../view/text.ts";
import { Timeline } from "../../view/timeline.ts";
import { sayInEnglish } from "../../view/words/index.ts";
import { EXIT, exitCodeOfRun, type Invocation, print } from "./invocation.ts";
import { LinePrinter } from "./line-printer.ts";

/** Drives or follows a Run, and gives its updates to the listener. */
type RunSource = (onUpdate: UpdateListener) => Promise<RunEnding | undefined>;

type ShownSession = Pick<SessionSummary, "id" | "workspace">;

interface ShownAnswer {
  /** It goes to stdout as it is, so it must be sanitised. */
  text: string;
  /** These are added to the result line of `--json`. */
  fields?: object;
}

/** Shows a Run until it ends, and returns the command's exit code. */
export async function showRun(
  { flags, environment }: Invocation,
  { id: session, workspace }: ShownSession,
  source: RunSource,
): Promise<number> {
  const printer = new LinePrinter(process.stderr, environment);
  const timeline = new Timeline(session);
  const shown = source(({ events, previews }) => {
    showPreviews(printer, previews);
    if (events.length === 0) return;
    if (flags.json) {
      printer.clearLiveLine();
      process.stdout.write(formatEventLines(session, events));
    }
    const entries = events.flatMap((event) => timeline.add(event));
    printer.print(entries.flatMap((entry) => drawAsText(entry, session)));
    printer.showActivity(drawActivity(timeline.activity));
  });
  const ending = requireEnding(session, await shown.finally(() => printer.clearLiveLine()));
  // A resumed Run does not inherit --config, so the suggested next command has to repeat it.
  const notInherited = flags.config ? ["--config", quote(flags.config)] : [];
  const { text: answer, fields } = showAnswer(ending, workspace);
  if (flags.json) print(json({ ...resultJson(ending, notInherited), ...fields }));
  else if (answer) print(process.stdout.isTTY ? `\n${answer}\n` : answer);
  printer.print(drawEndingAsText(ending, { flags: notInherited }));
  return exitCodeOfRun(ending);
}

/** Shows only a detached Run's opening lines, and prints its Session's id. */
export async function showDetachedRun(
  { flags, environment }: Invocation,
  { id: session }: ShownSession,
  source: RunSource,
): Promise<number> {
  const timeline = new Timeline(session);
  await source(({ events }) => {
    const starts = events.filter(({ body }) => body?.$case === "runStarted" || body?.$case === "runResumed");
    if (starts.length === 0) return;
    const lines = starts.flatMap((event) => timeline.add(event)).flatMap((entry) => drawAsText(entry, session));
    lines.push({ tone: "normal", text: `Detached. To follow it: qi attach ${session}` });
    new LinePrinter(process.stderr, environment).print(lines);
  });
  print(flags.json ? json({ type: "detached", session }) : session);
  return EXIT.completed;
}

/** Runs an undo, a redo, a rewind, or the apply or drop of a worktree, with its progress on stderr. */
export async function showUndo(
  { environment }: Invocation,
  qi: Connection,
  session: SessionSummary,
  request: UndoRequest,
): Promise<UndoOutcome> {
  const printer = new LinePrinter(process.stderr, environment);
  printer.showActivity(nameUndoCommand(request.reversal));
  try {
    const outcome = await runUndo(qi, session, request, ({ previews }) => showPreviews(printer, previews));
    printer.print(describeAgedOut(sayInEnglish, outcome.agedOut));
    return outcome;
  } finally {
    printer.clearLiveLine();
  }
}

/**
 * A code review's JSON omits the raw answer, `output`, whose files and lines are unchecked. `findings` has them
 * checked.
 */
function showAnswer(ending: RunEnding, workspace: string): ShownAnswer {
  const answer = extractAnswer(ending);
  if (!isReview(ending.started)) return { text: answer };
  const findings = answer ? readFindings(answer, ending.started?.worktree || workspace) : null;
  const lines = findings ? describeFindings(sayInEnglish, findings) : [];
  return { text: lines.map(({ text }) => text).join("\n"), fields: { output: undefined, findings } };
}

function showPreviews(printer: LinePrinter, previews: readonly Preview[]): void {
  for (const preview of previews) {
    const progress = findProgress(preview);
    if (preview.kind === "waiting") printer.print([{ tone: "caution", text: `↻ Waiting: ${preview.text}` }]);
    else if (progress) printer.showProgress(progress);
    else printer.showPreview(preview.text);
  }
}
