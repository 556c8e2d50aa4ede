// Each entry of the timeline as lines. This is where text from models, tools and files is made plain.
import type { Goal, WorkspaceDiff } from "../../../../proto/gen/qi/v1/types.ts";
import { type ActionView, MARKS, markOf, runsCommand } from "../../../view/actions.ts";
import { describeSurvey, hasChanges } from "../../../view/changes.ts";
import { diffLines } from "../../../view/diff.ts";
import type { Ending } from "../../../view/run-summary.ts";
import { dollars, duration, exact, oneLine, plain } from "../../../view/text.ts";
import type { Entry } from "../../../view/timeline.ts";
import { verdictOf } from "../../../view/verdict.ts";
import { highlight } from "./code.ts";
import { markdown } from "./markdown.ts";
import { type Pen, widthOf } from "./pen.ts";

const PROMPT_LINES = 20;
const DIFF_LINES = 14;
const OUTPUT_LINES = { completed: 3, failed: 8, own: 60 };
const MAX_LINE_CHARS = 4000;
const MAX_FEEDBACK_CHARS = 300;
const MAX_DIFF_LINES = 5000;
const MAX_NAMED_FILES = 12;

export function drawEntry(pen: Pen, entry: Entry): string[] {
  const diagnostic = pen.style.density === "diagnostic";
  switch (entry.kind) {
    case "welcome":
      return [`${pen.in("strong", "栖 Qi")} ${pen.in("quiet", entry.version)}`, ...table(pen, entry.facts)];
    case "prompt":
      return prompt(pen, entry);
    case "answer":
      return markdown(pen.inset(2), plain(entry.text)).map(
        (line, index) => line && `${index === 0 ? "•" : " "} ${line}`,
      );
    case "thinking":
      return diagnostic
        ? pen.wrap(plain(entry.text).trim(), "  ").map((line) => pen.in("quiet", pen.in("italic", line)))
        : [];
    case "event":
      return diagnostic
        ? [pen.in("quiet", pen.clip(entry.text.replace(/ \d{4}-\d\d-\d\d/, "").replace(/ {2,}(?=\D)/g, " ")))]
        : [];
    case "command":
      return pen.wrap(highlight(pen, exact(entry.text), "bash"), `  ${pen.in("quiet", "$")} `, "    ", true);
    case "output":
      return pen.wrap(exact(entry.text), "  ", "  ", true);
    case "diff":
      return diff(pen, entry.text, MAX_DIFF_LINES, true);
    case "action":
      return action(pen, entry.action, Boolean(entry.whole));
    case "closing":
      return closing(pen, entry.ending);
    case "changes":
      return drawSurvey(pen, entry.workspaceDiff).flatMap((note) => pen.wrap(note, "  "));
    case "child":
      return [child(pen, entry)];
    case "goal":
      return goal(pen, entry.goal);
    case "notice": {
      const text = plain(typeof entry.text === "string" ? entry.text : pen.say(...entry.text));
      return pen.wrap(text, "  ").map((line) => pen.in(entry.tone, line));
    }
    case "table":
      return [...(entry.title ? [`  ${pen.in("strong", pen.say(...entry.title))}`] : []), ...table(pen, entry.rows)];
  }
}

function child(pen: Pen, { task, ended }: Extract<Entry, { kind: "child" }>): string {
  const { status, reason, verified, steps, changed, costUsd } = ended;
  const [mark, tone] = markOf(status);
  const facts = [
    status !== "completed" && pen.say(reason === "no_reason" ? status : reason),
    verified && pen.say("passed"),
    pen.say("steps", steps),
    changed && pen.say("files", changed),
    costUsd !== undefined && dollars(costUsd),
  ];
  return childLine(pen, pen.in(tone, mark), ended.child, task, facts.filter(Boolean).join(" · "));
}

export function childLine(pen: Pen, mark: string, id: string, task: string, after: string): string {
  const head = `  ${mark} ${pen.in("quiet", id)} `;
  const room = Math.max(pen.width - widthOf(head + after) - 3, Math.floor(pen.width / 4));
  return pen.clip(`${head}${pen.clip(oneLine(task), room)}${pen.in("quiet", ` · ${after}`)}`);
}

function goal(pen: Pen, { objective, assertions, status, runs }: Goal): string[] {
  const head = `${pen.in("strong", pen.say("goalTitle", oneLine(objective, 300)))} ${pen.in("quiet", `· ${pen.say(`goal.${status}`)} · ${pen.say("runs", runs)}`)}`;
  const lines = assertions.map(({ text, check, met }) =>
    pen.in(
      met ? "good" : "normal",
      `[${met ? "x" : " "}] ${pen.say(check ? "assertCheck" : "assertPerson", oneLine(text, 300))}`,
    ),
  );
  return [head, ...lines].flatMap((line) => pen.wrap(line, "  ", "      "));
}

function table(pen: Pen, rows: string[][]): string[] {
  return pen.table(
    rows.map(([first = "", ...rest]) => [pen.in("quiet", plain(first)), ...rest.map(plain)]),
    "  ",
  );
}

function prompt(pen: Pen, { text, images, steers }: Extract<Entry, { kind: "prompt" }>): string[] {
  const all = text.split("\n");
  const shown = all
    .slice(0, PROMPT_LINES)
    .map((line) => plain(line.slice(0, MAX_LINE_CHARS).toWellFormed()) + (line.length > MAX_LINE_CHARS ? "…" : ""));
  const notes = [
    all.length > PROMPT_LINES && pen.say("moreLines", all.length - PROMPT_LINES),
    images && pen.say("images", images),
    steers && pen.say("steers"),
  ];
  return [
    ...pen.wrap(pen.in("strong", shown.join("\n")), `${pen.in("accent", steers ? "»" : "›")} `),
    ...notes.flatMap((note) => (note ? `  ${pen.in("quiet", note)}` : [])),
  ];
}

function diff(pen: Pen, text: string, most: number, whole: boolean): string[] {
  const all = diffLines(exact(text.replaceAll("\r\n", "\n").replace(/\r$/, "")));
  const lines = all.slice(0, most).flatMap(({ lead, text: line, mark }) => {
    const before = `  ${pen.in("quiet", lead)}`;
    if (!whole) return pen.clip(before + pen.in(mark, line.slice(0, MAX_LINE_CHARS)));
    return pen.wrap(pen.in(mark, line), before, undefined, true);
  });
  return all.length > most
    ? [...lines, pen.in("quiet", `       ${pen.say(whole ? "moreLines" : "expand", all.length - most)}`)]
    : lines;
}

/** Its name and what it is about, on one line, with room left for `after`. */
export function actionLine(pen: Pen, view: ActionView, mark: string, after = ""): string {
  const name = view.check
    ? pen.say(view.original ? "checkOriginal" : "check")
    : `${view.by === "program" ? "↳ " : ""}${oneLine(view.tool, 40)}`;
  const head = `${mark} ${pen.in("strong", name)} `;
  const tail = after && pen.in("quiet", ` · ${after}`);
  const summary = pen.clip(oneLine(view.prepared?.summary ?? "", 500), Math.max(pen.width - widthOf(head + tail), 8));
  return pen.clip((head + summary).trimEnd() + tail);
}

function action(pen: Pen, view: ActionView, whole: boolean): string[] {
  const { result, tookMs = 0, by, prepared } = view;
  if (!result) return [];
  const [mark, tone] = MARKS[result.outcome];
  const changes = result.diff ? diffLines(result.diff) : [];
  const counted = (sign: string): number => changes.filter(({ text }) => text.startsWith(sign)).length;
  const ok = result.outcome === "completed";
  const after = [
    result.exitCode
      ? pen.say("exit", result.exitCode)
      : !ok && result.outcome !== "unsettled" && pen.say(result.outcome),
    changes.length > 0 && `+${counted("+")} −${counted("-")}`,
    runsCommand(view) && view.startedAtMs && duration(tookMs),
  ];
  const line = actionLine(pen, view, pen.in(tone, mark), after.filter(Boolean).join(" · "));
  const output = plain(result.output)
    .replace(/\n*\[exit code \d+\]$/, "")
    .trimEnd();
  const bar = `  ${pen.in("quiet", "│")} `;
  if (whole) {
    const call = runsCommand(view) ? drawEntry(pen, { kind: "command", text: prepared?.resources[0]?.name ?? "" }) : [];
    const rest = result.diff ? diff(pen, result.diff, MAX_DIFF_LINES, true) : pen.wrap(output, bar, bar, true);
    return [line, ...call, ...rest, ...(result.artifact ? [pen.in("quiet", `  ${plain(result.artifact)}`)] : [])];
  }
  if (pen.style.density === "compact" && by !== "user") return [line];
  if (result.diff) return [line, ...diff(pen, result.diff, DIFF_LINES, false)];
  if (!output || result.outcome === "cancelled" || (ok && !runsCommand(view) && !prepared?.question)) return [line];
  const all = output.split("\n").filter((each) => by === "user" || each.trim());
  const most = OUTPUT_LINES[by === "user" ? "own" : ok || !runsCommand(view) ? "completed" : "failed"];
  const hidden = all.length > most + 1 ? all.length - most : 0;
  const more = hidden > 0 ? [bar + pen.in("quiet", pen.say("expand", hidden))] : [];
  // A command's news is at its end, and another tool's at its start.
  const shown = (runsCommand(view) ? all.slice(hidden) : all.slice(0, all.length - hidden)).flatMap((each) => {
    if (each.startsWith("[sandbox:") || !runsCommand(view))
      return pen.wrap(pen.in("quiet", each.slice(0, MAX_FEEDBACK_CHARS)), bar, bar);
    return pen.clip(
      bar + pen.in(by === "user" ? "normal" : "quiet", each.slice(0, MAX_LINE_CHARS).replaceAll("\t", "    ")),
    );
  });
  return runsCommand(view) ? [line, ...more, ...shown] : [line, ...shown, ...more];
}

function drawSurvey(pen: Pen, workspaceDiff: WorkspaceDiff | undefined): string[] {
  return describeSurvey(pen.say, workspaceDiff).map(({ tone, text }) => pen.in(tone, text));
}

function closing(pen: Pen, ending: Ending): string[] {
  const { ended, workspaceDiff, worktree, goal, tookMs } = ending;
  const { status, reason, steps, usage, costUsd, message } = ended;
  const [mark, tone] = markOf(status);
  const verdict = verdictOf(ending);
  const money = costUsd === undefined ? pen.say("costUnknown") : dollars(costUsd);
  const facts = [duration(tookMs), ...(steps > 0 ? [pen.say("steps", steps)] : []), ...(usage?.input ? [money] : [])];
  const how = reason === "no_reason" ? pen.say(status) : `${pen.say(status)}: ${pen.say(reason)}`;
  // What was lost matters most, so it is named first.
  const names = (workspaceDiff?.changes ?? [])
    .toSorted((a, b) => Number(b.kind === "deleted") - Number(a.kind === "deleted"))
    .slice(0, MAX_NAMED_FILES)
    .map(({ path, kind }) => oneLine(path) + (kind === "added" || kind === "deleted" ? ` (${pen.say(kind)})` : ""));
  const resumable = status !== "completed" && reason !== "denied" && goal?.status !== "cancelled";
  const hint =
    reason === "credentials" ? "loginHint" : ended.plan ? "planHint" : resumable && (goal ? "goalHint" : "resumeHint");
  const notes = [
    workspaceDiff?.changed &&
      pen.say("changed", workspaceDiff.changed, names.join(", ") + (workspaceDiff.changed > names.length ? ", …" : "")),
    workspaceDiff?.problem && pen.say("changesUnknown", oneLine(workspaceDiff.problem, 300)),
    ...drawSurvey(pen, workspaceDiff),
    verdict && pen.in(verdict.tone, pen.say(...verdict.phrase)),
    ended.openTodos.length &&
      pen.in("caution", pen.say("openTodos", ended.openTodos.length, oneLine(ended.openTodos.join("; "), 300))),
    (status === "failed" || ["budget", "credentials", "question", "stagnation"].includes(reason)) &&
      pen.in(tone, oneLine(message, 900)),
    hint && pen.in("quiet", pen.say(hint)),
    worktree && hasChanges(workspaceDiff) && pen.in("quiet", pen.say("worktreeHint")),
  ];
  return [
    pen.clip(`${pen.in(tone, `${mark} ${how}`)} ${pen.in("quiet", `· ${facts.join(" · ")}`)}`),
    ...notes.flatMap((note) => (note ? pen.wrap(note, "  ") : [])),
  ];
}
