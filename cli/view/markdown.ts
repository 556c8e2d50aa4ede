// Exports a Session as Markdown.
import type { Event } from "../../proto/gen/qi/v1/events.ts";
import { describeProblem } from "../client/problem-words/index.ts";
import { describeRewind } from "./rewinds.ts";
import { oneLine, plain } from "./text.ts";
import { sayInEnglish } from "./words/index.ts";

/**
 * Returns one event's part of the export. Text from users, models and tools is fenced, so it is not parsed as Markdown.
 */
export function eventMarkdown(session: string, { body, timeMs }: Event): string {
  switch (body?.$case) {
    case "sessionCreated":
      return section(`# Qi Session ${session}`, body.value.workspace);
    case "runStarted":
      return section(`## Run ${body.value.run}, ${new Date(timeMs).toISOString()}`, body.value.prompt);
    case "runResumed":
      return section(`## Run ${body.value.run} resumed, ${new Date(timeMs).toISOString()}`, "");
    case "runSteered":
      return section("**User**", body.value.text);
    case "stepCompleted":
      return body.value.text ? section("**Model**", body.value.text) : "";
    case "actionProposed":
      return section(
        `**${body.value.action}**, by the ${body.value.by}`,
        `${oneLine(body.value.tool)} ${body.value.arguments}`,
      );
    case "actionSettled":
      return section(`**${body.value.action}** ${body.value.result?.outcome}`, body.value.result?.output ?? "");
    case "planReviewed":
      return section(`**Plan ${body.value.verdict}** by the user`, "");
    case "goalStopped":
      return section(`**Goal ${body.value.status}**`, body.value.objective);
    case "contextCompacted":
      return section("**Compacted**", body.value.summary);
    case "contextRewound":
      return section(`**${oneLine(sayInEnglish(...describeRewind(body.value)))}**`, "");
    case "actionReconciled":
      return section(`**${body.value.action}** ${body.value.outcome}, says the user`, "");
    case "runEnded": {
      const { status, reason, verified } = body.value;
      const why = reason === "no_reason" ? "" : ` (${reason})`;
      const verdict = verified ? "verified" : "not verified";
      return section(`**Run ${status}**${why}, ${verdict}`, describeProblem(body.value));
    }
    default:
      return "";
  }
}

function section(heading: string, text: string): string {
  return plain(text) ? `${heading}\n\n${toCodeBlock(text)}\n\n` : `${heading}\n\n`;
}

/** Puts text in a code block whose fence is longer than any run of backticks in it. */
export function toCodeBlock(raw: string): string {
  const text = plain(raw);
  const longest = [...text.matchAll(/`+/g)].reduce((most, [run]) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}
