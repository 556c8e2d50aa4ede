import type { SessionSummary, Update } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Preview } from "../../../proto/gen/qi/v1/types.ts";
import { quote } from "../../../proto/sys/shell.ts";
import type { Connection } from "../../client/client.ts";
import { type ReversalOrder, type ReversalOutcome, runReversal, verbOf } from "../../client/reversal.ts";
import { describeAgedOut } from "../../view/changes.ts";
import { eventLines, resultJson } from "../../view/json.ts";
import { findProgress } from "../../view/progress.ts";
import { json } from "../../view/text.ts";
import { TextRenderer } from "../../view/text-renderer.ts";
import { sayInEnglish } from "../../view/words.ts";
import { EXIT, type Invocation, print } from "./invocation.ts";
import { Terminal } from "./stderr-display.ts";

/** Shows a Run as it goes: progress on stderr, and the answer or JSON on stdout. Returns the exit code. */
export async function follow(
  { flags, environment }: Invocation,
  session: string,
  updates: AsyncIterable<Update>,
): Promise<number> {
  const terminal = new Terminal(process.stderr, environment);
  const story = new TextRenderer(session);
  try {
    for await (const { events, previews } of updates) {
      showPreviews(terminal, previews);
      if (events.length === 0) continue;
      if (flags.json) {
        terminal.settle();
        process.stdout.write(eventLines(session, events));
      }
      terminal.print(events.flatMap((event) => story.tell(event)));
      terminal.show(story.activity);
    }
  } finally {
    terminal.settle();
  }
  const { closing } = story;
  if (!closing.ended || closing.ended.status === "running")
    throw new Error(`The Run did not end. To go on: qi resume ${session}`);
  const again = flags.config ? ["--config", quote(flags.config)] : [];
  const { answer } = closing;
  if (flags.json) print(json(resultJson(session, closing, again)));
  else if (answer) print(process.stdout.isTTY ? `\n${answer}\n` : answer);
  terminal.print(closing.lines(again));
  return EXIT[closing.ended.status];
}

/** Runs an undo or the like, with its progress on stderr. */
export async function followReversal(
  { environment }: Invocation,
  qi: Connection,
  session: SessionSummary,
  order: ReversalOrder,
): Promise<ReversalOutcome> {
  const terminal = new Terminal(process.stderr, environment);
  terminal.show(verbOf(order.reversal));
  try {
    const outcome = await runReversal(qi, session, order, ({ previews }) => showPreviews(terminal, previews));
    terminal.print(describeAgedOut(sayInEnglish, outcome.agedOut));
    return outcome;
  } finally {
    terminal.settle();
  }
}

function showPreviews(terminal: Terminal, previews: readonly Preview[]): void {
  for (const preview of previews) {
    const progress = findProgress(preview);
    if (progress) terminal.progress(progress);
    else terminal.preview(preview.text);
  }
}

/** Returns as soon as a detached Run is in the log. */
export async function leave(
  { flags, environment }: Invocation,
  session: string,
  updates: AsyncIterable<Update>,
): Promise<number> {
  for await (const { events } of updates) {
    const story = new TextRenderer(session);
    const opening = events.filter(({ body }) => body?.$case === "runStarted" || body?.$case === "runResumed");
    if (opening.length === 0) continue;
    const lines = [
      ...opening.flatMap((event) => story.tell(event)),
      { tone: "normal", text: `Detached. To follow it: qi attach ${session}` } as const,
    ];
    new Terminal(process.stderr, environment).print(lines);
    break;
  }
  print(flags.json ? json({ type: "detached", session }) : session);
  return EXIT.completed;
}
