// Each entry of the timeline as lines. This is where text from models, tools and files is made plain.
import type { Event } from "../../../../proto/gen/qi/v1/events.ts";
import type { Goal, WorkspaceDiff } from "../../../../proto/gen/qi/v1/types.ts";
import { type ActionView, runsCommand } from "../../../client/actions.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import type { RunEnding } from "../../../client/run-summary.ts";
import { describeOtherChanges, hasChanges, pickNamedChanges } from "../../../view/changes.ts";
import { diffLines } from "../../../view/diff.ts";
import type { Entry } from "../../../view/entries.ts";
import { logLine } from "../../../view/event-lines.ts";
import { MARKS, markOf } from "../../../view/marks.ts";
import { dollars, duration, oneLine, plain, revealHidden, type Tone } from "../../../view/text.ts";
import { verdictOf } from "../../../view/verdict.ts";
import { highlight } from "./code.ts";
import { type Formatter, widthOf } from "./formatter.ts";
import { drawMarkdown } from "./markdown.ts";

const PROMPT_LINES = 20;
const DIFF_LINES = 14;
const OUTPUT_LINES = { completed: 3, failed: 8, own: 60 };
const MAX_LINE_CHARS = 4000;
const MAX_FEEDBACK_CHARS = 300;
const MAX_DIFF_LINES = 5000;

export function drawEntry(formatter: Formatter, entry: Entry): string[] {
  const diagnostic = formatter.style.density === "diagnostic";
  switch (entry.kind) {
    case "welcome":
      return [
        `${formatter.paint("strong", "栖 Qi")} ${formatter.paint("quiet", entry.version)}`,
        ...table(formatter, entry.facts),
      ];
    case "prompt":
      return prompt(formatter, entry);
    case "answer":
      return drawMarkdown(formatter.inset(2), plain(entry.text)).map(
        (line, index) => line && `${index === 0 ? "•" : " "} ${line}`,
      );
    case "thinking":
      return diagnostic
        ? formatter
            .wrap(plain(entry.text).trim(), "  ")
            .map((line) => formatter.paint("quiet", formatter.paint("italic", line)))
        : [];
    case "event":
      return diagnostic ? [eventLine(formatter, entry.event)] : [];
    case "command":
      return formatter.wrap(
        highlight(formatter, revealHidden(entry.text), "bash"),
        `  ${formatter.paint("quiet", "$")} `,
        "    ",
        true,
      );
    case "output":
      return formatter.wrap(revealHidden(entry.text), "  ", "  ", true);
    case "diff":
      return diff(formatter, entry.text, MAX_DIFF_LINES, true);
    case "action":
      return action(formatter, entry.action, Boolean(entry.whole));
    case "ending":
      return drawEnding(formatter, entry.ending);
    case "changes":
      return drawOtherChanges(formatter, entry.workspaceDiff).flatMap((note) => formatter.wrap(note, "  "));
    case "child":
      return [child(formatter, entry)];
    case "goal":
      return goal(formatter, entry.goal);
    case "notice":
      return noticeLines(
        formatter,
        typeof entry.text === "string" ? entry.text : formatter.say(...entry.text),
        entry.tone,
      );
    case "problem":
      return noticeLines(formatter, describeProblem(entry.cause, formatter.style.language), "caution");
    // The frame shows what is live, and the other entries say the rest.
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
    case "table":
      return [
        ...(entry.title ? [`  ${formatter.paint("strong", formatter.say(...entry.title))}`] : []),
        ...table(formatter, entry.rows),
      ];
  }
}

function noticeLines(formatter: Formatter, text: string, tone: Tone): string[] {
  return formatter.wrap(plain(text), "  ").map((line) => formatter.paint(tone, line));
}

/** It is the line of `qi log`, without the date and the padding. */
function eventLine(formatter: Formatter, event: Event): string {
  const line = logLine(event)
    .replace(/ \d{4}-\d\d-\d\d/, "")
    .replace(/ {2,}(?=\D)/g, " ");
  return formatter.paint("quiet", formatter.clip(line));
}

function child(formatter: Formatter, { task, ended }: Extract<Entry, { kind: "child" }>): string {
  const { status, reason, verified, steps, changed, costUsd } = ended;
  const [mark, tone] = markOf(status);
  const facts = [
    status !== "completed" && formatter.say(reason === "no_reason" ? status : reason),
    verified && formatter.say("passed"),
    formatter.say("steps", steps),
    changed && formatter.say("files", changed),
    costUsd !== undefined && dollars(costUsd),
  ];
  return childLine(formatter, formatter.paint(tone, mark), ended.child, task, facts.filter(Boolean).join(" · "));
}

export function childLine(formatter: Formatter, mark: string, id: string, task: string, after: string): string {
  const head = `  ${mark} ${formatter.paint("quiet", id)} `;
  const room = Math.max(formatter.width - widthOf(head + after) - 3, Math.floor(formatter.width / 4));
  return formatter.clip(`${head}${formatter.clip(oneLine(task), room)}${formatter.paint("quiet", ` · ${after}`)}`);
}

function goal(formatter: Formatter, { objective, assertions, status, runs }: Goal): string[] {
  const head = `${formatter.paint("strong", formatter.say("goalTitle", oneLine(objective, 300)))} ${formatter.paint("quiet", `· ${formatter.say(`goal.${status}`)} · ${formatter.say("runs", runs)}`)}`;
  const lines = assertions.map(({ text, check, met }) =>
    formatter.paint(
      met ? "good" : "normal",
      `[${met ? "x" : " "}] ${formatter.say(check ? "assertCheck" : "assertPerson", oneLine(text, 300))}`,
    ),
  );
  return [head, ...lines].flatMap((line) => formatter.wrap(line, "  ", "      "));
}

function table(formatter: Formatter, rows: string[][]): string[] {
  return formatter.table(
    rows.map(([first = "", ...rest]) => [formatter.paint("quiet", plain(first)), ...rest.map(plain)]),
    "  ",
  );
}

function prompt(formatter: Formatter, { text, images, steers }: Extract<Entry, { kind: "prompt" }>): string[] {
  const all = text.split("\n");
  const shown = all
    .slice(0, PROMPT_LINES)
    .map((line) => plain(line.slice(0, MAX_LINE_CHARS).toWellFormed()) + (line.length > MAX_LINE_CHARS ? "…" : ""));
  const notes = [
    all.length > PROMPT_LINES && formatter.say("moreLines", all.length - PROMPT_LINES),
    images && formatter.say("images", images),
    steers && formatter.say("steers"),
  ];
  return [
    ...formatter.wrap(formatter.paint("strong", shown.join("\n")), `${formatter.paint("accent", steers ? "»" : "›")} `),
    ...notes.flatMap((note) => (note ? `  ${formatter.paint("quiet", note)}` : [])),
  ];
}

function diff(formatter: Formatter, text: string, most: number, whole: boolean): string[] {
  const all = diffLines(revealHidden(text.replaceAll("\r\n", "\n").replace(/\r$/, "")));
  const lines = all.slice(0, most).flatMap(({ lead, text: line, mark }) => {
    const before = `  ${formatter.paint("quiet", lead)}`;
    if (!whole) return formatter.clip(before + formatter.paint(mark, line.slice(0, MAX_LINE_CHARS)));
    return formatter.wrap(formatter.paint(mark, line), before, undefined, true);
  });
  return all.length > most
    ? [...lines, formatter.paint("quiet", `       ${formatter.say(whole ? "moreLines" : "expand", all.length - most)}`)]
    : lines;
}

/** Its name and what it is about, on one line, with room left for `after`. */
export function actionLine(formatter: Formatter, view: ActionView, mark: string, after = ""): string {
  const name = view.check
    ? formatter.say(view.original ? "checkOriginal" : "check")
    : `${view.by === "program" ? "↳ " : ""}${oneLine(view.tool, 40)}`;
  const head = `${mark} ${formatter.paint("strong", name)} `;
  const tail = after && formatter.paint("quiet", ` · ${after}`);
  const summary = formatter.clip(
    oneLine(view.prepared?.summary ?? "", 500),
    Math.max(formatter.width - widthOf(head + tail), 8),
  );
  return formatter.clip((head + summary).trimEnd() + tail);
}

function action(formatter: Formatter, view: ActionView, whole: boolean): string[] {
  const { result, tookMs = 0, by, prepared } = view;
  if (!result) return [];
  const [mark, tone] = MARKS[result.outcome];
  const changes = result.diff ? diffLines(result.diff) : [];
  const counted = (sign: string): number => changes.filter(({ text }) => text.startsWith(sign)).length;
  const ok = result.outcome === "completed";
  const after = [
    result.exitCode
      ? formatter.say("exit", result.exitCode)
      : !ok && result.outcome !== "unsettled" && formatter.say(result.outcome),
    changes.length > 0 && `+${counted("+")} −${counted("-")}`,
    runsCommand(view) && view.startedAtMs && duration(tookMs),
  ];
  const line = actionLine(formatter, view, formatter.paint(tone, mark), after.filter(Boolean).join(" · "));
  const output = plain(result.output)
    .replace(/\n*\[exit code \d+\]$/, "")
    .trimEnd();
  const bar = `  ${formatter.paint("quiet", "│")} `;
  if (whole) {
    const call = runsCommand(view)
      ? drawEntry(formatter, { kind: "command", text: prepared?.resources[0]?.name ?? "" })
      : [];
    const rest = result.diff
      ? diff(formatter, result.diff, MAX_DIFF_LINES, true)
      : formatter.wrap(output, bar, bar, true);
    return [
      line,
      ...call,
      ...rest,
      ...(result.artifact ? [formatter.paint("quiet", `  ${plain(result.artifact)}`)] : []),
    ];
  }
  if (formatter.style.density === "compact" && by !== "user") return [line];
  if (result.diff) return [line, ...diff(formatter, result.diff, DIFF_LINES, false)];
  if (!output || result.outcome === "cancelled" || (ok && !runsCommand(view) && !prepared?.question)) return [line];
  const all = output.split("\n").filter((each) => by === "user" || each.trim());
  const most = OUTPUT_LINES[by === "user" ? "own" : ok || !runsCommand(view) ? "completed" : "failed"];
  const hidden = all.length > most + 1 ? all.length - most : 0;
  const more = hidden > 0 ? [bar + formatter.paint("quiet", formatter.say("expand", hidden))] : [];
  // A command's news is at its end, and another tool's at its start.
  const shown = (runsCommand(view) ? all.slice(hidden) : all.slice(0, all.length - hidden)).flatMap((each) => {
    if (each.startsWith("[sandbox:") || !runsCommand(view))
      return formatter.wrap(formatter.paint("quiet", each.slice(0, MAX_FEEDBACK_CHARS)), bar, bar);
    return formatter.clip(
      bar + formatter.paint(by === "user" ? "normal" : "quiet", each.slice(0, MAX_LINE_CHARS).replaceAll("\t", "    ")),
    );
  });
  return runsCommand(view) ? [line, ...more, ...shown] : [line, ...shown, ...more];
}

function drawOtherChanges(formatter: Formatter, workspaceDiff: WorkspaceDiff | undefined): string[] {
  return describeOtherChanges(formatter.say, workspaceDiff).map(({ tone, text }) => formatter.paint(tone, text));
}

function drawEnding(formatter: Formatter, ending: RunEnding): string[] {
  const { ended, workspaceDiff, hasOpenWorktree, goal, tookMs } = ending;
  const { status, reason, steps, usage, costUsd } = ended;
  const [mark, tone] = markOf(status);
  const verdict = verdictOf(ending);
  const money = costUsd === undefined ? formatter.say("costUnknown") : dollars(costUsd);
  const facts = [
    duration(tookMs),
    ...(steps > 0 ? [formatter.say("steps", steps)] : []),
    ...(usage?.input ? [money] : []),
  ];
  const how = reason === "no_reason" ? formatter.say(status) : `${formatter.say(status)}: ${formatter.say(reason)}`;
  const names = (workspaceDiff ? pickNamedChanges(workspaceDiff) : []).map(
    ({ path, kind }) => oneLine(path) + (kind === "added" || kind === "deleted" ? ` (${formatter.say(kind)})` : ""),
  );
  const resumable = status !== "completed" && reason !== "denied" && goal?.status !== "cancelled";
  const hint =
    reason === "credentials" ? "loginHint" : ended.plan ? "planHint" : resumable && (goal ? "goalHint" : "resumeHint");
  const notes = [
    workspaceDiff?.changed &&
      formatter.say(
        "changed",
        workspaceDiff.changed,
        names.join(", ") + (workspaceDiff.changed > names.length ? ", …" : ""),
      ),
    workspaceDiff?.problem && formatter.say("changesUnknown", oneLine(workspaceDiff.problem, 300)),
    ...drawOtherChanges(formatter, workspaceDiff),
    verdict && formatter.paint(verdict.tone, formatter.say(...verdict.phrase)),
    ended.openTodos.length &&
      formatter.paint(
        "caution",
        formatter.say("openTodos", ended.openTodos.length, oneLine(ended.openTodos.join("; "), 300)),
      ),
    (status === "failed" || ["budget", "credentials", "question", "stagnation"].includes(reason)) &&
      formatter.paint(tone, oneLine(describeProblem(ended, formatter.style.language), 900)),
    hint && formatter.paint("quiet", formatter.say(hint)),
    hasOpenWorktree && hasChanges(workspaceDiff) && formatter.paint("quiet", formatter.say("worktreeHint")),
  ];
  return [
    formatter.clip(`${formatter.paint(tone, `${mark} ${how}`)} ${formatter.paint("quiet", `· ${facts.join(" · ")}`)}`),
    ...notes.flatMap((note) => (note ? formatter.wrap(note, "  ") : [])),
  ];
}
