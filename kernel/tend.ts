// What comes before each model call: a stop for a Run that goes in circles, a compaction, or reminders.
import type { Reminder } from "../proto/gen/qi/v1/events.ts";
import { required } from "../proto/runtime/errors.ts";
import { compact } from "./compaction.ts";
import { nudge } from "./context/reminders.ts";
import type { Generating } from "./core/commands.ts";
import { type Input, tooLong } from "./core/record.ts";
import type { Workplace } from "./workplace.ts";

/** Nothing, once the prompt can be sent. Each other answer is recorded, and then this is asked again. */
export async function tend(command: Generating, at: Workplace, signal: AbortSignal): Promise<Input | undefined> {
  const { key, handoff } = command;
  const { transcript, gauge, progress, reminders, ledger, state } = at.session;
  const run = required(state.run, "the Run");
  const remind = (all: Reminder[]): Input => ({
    kind: "tended",
    key,
    events: all.map((value) => ({ $case: "stepReminded", value })),
  });

  const stall = handoff ? undefined : progress.stall();
  if (stall) {
    const snapshot = stall.quiet ? (await at.survey(signal)).snapshot : "";
    if (!stall.parks || (snapshot && snapshot !== progress.snapshot)) return remind([nudge(stall, snapshot)]);
    return {
      kind: "stop",
      how: { status: "parked", reason: "stagnation", message: `It was going in circles: ${stall.what}.` },
    };
  }

  const cause = gauge.cause(transcript, run.settings.errand !== undefined);
  const { compacted, fault } = cause ? await compact(cause, command, at, signal) : {};
  if (compacted) return { kind: "tended", key, events: [{ $case: "contextCompacted", value: compacted }] };
  if (fault) return { kind: "faulted", key, fault };
  if (gauge.refusal) return { kind: "stop", how: tooLong(gauge.refusal) };
  // Some servers would cut such a prompt without a word.
  const least = Math.min(transcript.tokens, gauge.counted(transcript.tokens));
  if (gauge.known && least > gauge.known)
    return { kind: "stop", how: tooLong(`The prompt has about ${least} tokens, and the window ${gauge.known}.`) };

  const fullness = gauge.counted(transcript.tokens) / gauge.threshold;
  const due = handoff ? [] : reminders.due({ run, todos: ledger.todos, fullness, nowMs: Date.now() });
  return due.length > 0 ? remind(due) : undefined;
}
