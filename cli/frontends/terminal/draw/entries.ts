// Draws each timeline entry as lines. Control characters are stripped from model, tool and file text, to prevent
// terminal escape injection.
import type { Event } from "../../../../proto/gen/qi/v1/events.ts";
import type { Goal } from "../../../../proto/gen/qi/v1/types.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import type { Entry } from "../../../view/entries.ts";
import { formatLogLine } from "../../../view/event-lines.ts";
import { markOf } from "../../../view/marks.ts";
import { escapeInvisibleCharacters, formatDollars, oneLine, plain, type Tone } from "../../../view/text.ts";
import { drawAction, drawCommand } from "./action.ts";
import { drawDiff } from "./diff.ts";
import { drawEnding, drawOtherChanges } from "./ending.ts";
import { type Formatter, MAX_LINE_CHARS, widthOf } from "./formatter.ts";
import { drawMarkdown } from "./markdown.ts";

const PROMPT_LINES = 20;

export function drawEntry(formatter: Formatter, entry: Entry): string[] {
  const isDiagnostic = formatter.style.density === "diagnostic";
  switch (entry.kind) {
    case "welcome":
      return [
        `${formatter.paint("strong", "栖 Qi")} ${formatter.paint("quiet", entry.version)}`,
        ...drawTable(formatter, entry.facts),
      ];
    case "prompt":
      return drawPrompt(formatter, entry);
    case "answer":
      return drawAnswer(formatter, entry.text);
    case "thinking":
      return isDiagnostic ? drawThinking(formatter, entry.text) : [];
    case "event":
      return isDiagnostic ? [drawEvent(formatter, entry.event)] : [];
    case "command":
      return drawCommand(formatter, entry.text);
    case "output":
      return formatter.wrapCode(escapeInvisibleCharacters(entry.text), "  ");
    case "diff":
      return drawDiff(formatter, entry.text, entry.path);
    case "action":
      return drawAction(formatter, entry.action, Boolean(entry.whole));
    case "ending":
      return drawEnding(formatter, entry.ending);
    case "changes":
      return drawOtherChanges(formatter, entry.workspaceDiff).flatMap((note) => formatter.wrap(note, "  "));
    case "child":
      return [drawEndedChild(formatter, entry)];
    case "goal":
      return drawGoal(formatter, entry.goal);
    case "notice": {
      const text = typeof entry.text === "string" ? entry.text : formatter.say(...entry.text);
      return drawNotice(formatter, text, entry.tone);
    }
    case "problem":
    case "caution":
      return drawNotice(formatter, describeProblem(entry.cause, formatter.style.language), "caution");
    case "table": {
      const title = entry.title ? [`  ${formatter.paint("strong", formatter.say(...entry.title))}`] : [];
      return [...title, ...drawTable(formatter, entry.rows)];
    }
    // These print nothing, because they are shown in the redrawn part of the screen or are covered by another entry.
    case "runStarted":
    case "images":
    case "step":
    case "remark":
    case "actionStarted":
    case "operation":
    case "todos":
    case "childStarted":
    case "overflow":
      return [];
  }
}

function drawAnswer(formatter: Formatter, text: string): string[] {
  const lines = drawMarkdown(formatter.inset(2), plain(text));
  return lines.map((line, index) => line && `${index === 0 ? "•" : " "} ${line}`);
}

function drawThinking(formatter: Formatter, text: string): string[] {
  const lines = formatter.wrap(plain(text).trim(), "  ");
  return lines.map((line) => formatter.paint("quiet", formatter.paint("italic", line)));
}

function drawNotice(formatter: Formatter, text: string, tone: Tone): string[] {
  return formatter.wrap(plain(text), "  ").map((line) => formatter.paint(tone, line));
}

/** Draws the event's line from `qi log`, without the date and the padding. */
function drawEvent(formatter: Formatter, event: Event): string {
  const line = formatLogLine(event)
    .replace(/ \d{4}-\d\d-\d\d/, "")
    .replace(/ {2,}(?=\D)/g, " ");
  return formatter.paint("quiet", formatter.clip(line));
}

function drawEndedChild(formatter: Formatter, { task, ended }: Extract<Entry, { kind: "child" }>): string {
  const { status, reason, verified, steps, changed, costUsd } = ended;
  const [mark, tone] = markOf(status);
  const facts: string[] = [];
  if (status !== "completed") facts.push(formatter.say(reason === "no_reason" ? status : reason));
  if (verified) facts.push(formatter.say("passed"));
  facts.push(formatter.say("steps", steps));
  if (changed) facts.push(formatter.say("files", changed));
  if (costUsd !== undefined) facts.push(formatDollars(costUsd));
  return drawChildLine(formatter, formatter.paint(tone, mark), ended.child, task, facts.join(" · "));
}

/** Draws a child agent on one line. Its task is cut to leave room for `facts`. */
export function drawChildLine(formatter: Formatter, mark: string, id: string, task: string, facts: string): string {
  const head = `  ${mark} ${formatter.paint("quiet", id)} `;
  const tail = formatter.paint("quiet", ` · ${facts}`);
  const room = Math.max(formatter.width - widthOf(head + facts) - 3, Math.floor(formatter.width / 4));
  return formatter.clip(head + formatter.clip(oneLine(task), room) + tail);
}

function drawGoal(formatter: Formatter, { objective, assertions, status, runs }: Goal): string[] {
  const { say } = formatter;
  const title = formatter.paint("strong", say("goalTitle", oneLine(objective, 300)));
  const facts = formatter.paint("quiet", `· ${say(`goal.${status}`)} · ${say("runs", runs)}`);
  const lines = assertions.map(({ text, check, met }) => {
    const label = say(check ? "assertCheck" : "assertPerson", oneLine(text, 300));
    return met ? formatter.paint("good", `[x] ${label}`) : formatter.paint("normal", `[ ] ${label}`);
  });
  return [`${title} ${facts}`, ...lines].flatMap((line) => formatter.wrap(line, "  ", "      "));
}

function drawTable(formatter: Formatter, rows: string[][]): string[] {
  // A row of four cells is two pairs of a name and its value.
  const paintRow = (row: string[]): string[] =>
    row.map((cell, at) =>
      formatter.paint(at === 0 || (at === 2 && row.length === 4) ? "quiet" : "normal", plain(cell)),
    );
  return formatter.table(rows.map(paintRow), "  ");
}

function drawPrompt(formatter: Formatter, { text, images, isSteering }: Extract<Entry, { kind: "prompt" }>): string[] {
  const all = text.split("\n");
  const shown = all.slice(0, PROMPT_LINES).map((line) => {
    const start = plain(line.slice(0, MAX_LINE_CHARS).toWellFormed());
    return line.length > MAX_LINE_CHARS ? `${start}…` : start;
  });
  const notes: string[] = [];
  if (all.length > PROMPT_LINES) notes.push(formatter.say("moreLines", all.length - PROMPT_LINES));
  if (images) notes.push(formatter.say("images", images));
  if (isSteering) notes.push(formatter.say("steers"));
  const prefix = `${formatter.paint("accent", isSteering ? "»" : "›")} `;
  return [
    ...formatter.wrap(formatter.paint("strong", shown.join("\n")), prefix),
    ...notes.map((note) => `  ${formatter.paint("quiet", note)}`),
  ];
}
