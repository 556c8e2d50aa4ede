// Gives the terminal's entries for an event. They are the timeline's, with a code review's findings in place of its
// JSON, and with an ending for the user's own delivery.
import { asKind } from "../../../proto/domain/run-kinds.ts";
import type { Event } from "../../../proto/gen/qi/v1/events.ts";
import { readFindings } from "../../client/review/findings.ts";
import { isReview } from "../../client/review/request.ts";
import { extractAnswer } from "../../view/answer.ts";
import type { Entry } from "../../view/entries.ts";
import { describeFindings } from "../../view/findings.ts";
import type { Timeline } from "../../view/timeline.ts";
import type { ClientContext } from "./context.ts";
import { toNotice } from "./forms.ts";

export function toEntries(client: ClientContext, timeline: Timeline, event: Event): Entry[] {
  const entries = timeline.add(event);
  const ending = event.body?.$case === "runEnded" ? timeline.summary.ending : undefined;
  if (ending && asKind(ending.started, "deliver"))
    return [...entries.filter(({ kind }) => kind === "event"), { kind: "ending", ending }];
  if (!isReview(timeline.run)) return entries;
  // The first line says what is reviewed, and the rest is the same for every review.
  const shown = entries
    .filter(({ kind }) => kind !== "answer")
    .map((entry) => (entry.kind === "prompt" && !entry.isSteering ? { ...entry, text: firstLine(entry.text) } : entry));
  if (ending?.ended.status !== "completed") return shown;
  const findings = readFindings(extractAnswer(ending), timeline.run?.worktree || client.setup.workspace);
  return [...describeFindings(client.say, findings).map(toNotice), ...shown];
}

function firstLine(text: string): string {
  return text.split("\n", 1)[0] ?? "";
}
