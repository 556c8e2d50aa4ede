// Draws an Action: its heading, and its diff or output.
import { type ActionView, argumentsOf, isExplainedByTests, isOnOldCode, runsCommand } from "../../../client/actions.ts";
import { listFileDiffs } from "../../../view/file-diffs.ts";
import { MARKS } from "../../../view/marks.ts";
import { escapeInvisibleCharacters, formatDuration, oneLine, plain } from "../../../view/text.ts";
import { highlight } from "./code.ts";
import { drawDiff, drawDiffExcerpt, formatLineCounts } from "./diff.ts";
import { expandTabs, type Formatter, MAX_LINE_CHARS, widthOf } from "./formatter.ts";
import { describeTestCounts, drawTestFailures } from "./tests.ts";

type Result = NonNullable<ActionView["result"]>;

interface Destination {
  branch: string;
  remote?: { name: string; forge?: { host: string } };
}

const OUTPUT_LINES = 3;
const FAILED_COMMAND_LINES = 8;
const USER_COMMAND_LINES = 60;
/** Limits each wrapped line of a tool's result or a sandbox hint. */
const MAX_WRAPPED_LINE_CHARS = 300;

export function drawCommand(formatter: Formatter, command: string): string[] {
  const code = highlight(formatter, escapeInvisibleCharacters(command), "bash");
  return formatter.wrapCode(code, `  ${formatter.paint("quiet", "$")} `, "    ");
}

/** Draws the Action's name and summary on one line. The summary is cut to leave room for `facts`. */
export function drawActionLine(formatter: Formatter, action: ActionView, mark: string, facts = ""): string {
  const head = `${mark} ${formatter.paint("strong", nameAction(formatter, action))} `;
  const tail = facts && formatter.paint("quiet", ` · ${facts}`);
  const room = Math.max(formatter.width - widthOf(head + tail), 8);
  const summary = formatter.clip(oneLine(summarizeAction(formatter, action), 500), room);
  return formatter.clip((head + summary).trimEnd() + tail);
}

function nameAction(formatter: Formatter, { check, files, by, tool, delivery }: ActionView): string {
  if (delivery) return formatter.say(delivery === "check" ? "check.commit" : "delivery.step");
  if (check) return formatter.say(`check.${files}`);
  return `${by === "program" ? "↳ " : ""}${oneLine(tool, 40)}`;
}

/** The executor's summary of a delivery's step is in English, so it is worded again from the step's arguments. */
function summarizeAction({ say }: Formatter, action: ActionView): string {
  const { delivery, prepared } = action;
  if (!delivery || delivery === "check") return prepared?.summary ?? "";
  const { branch = "", remote } = (argumentsOf(action).destination ?? {}) as Partial<Destination>;
  return say(`delivery.step.${delivery}`, branch, remote?.name ?? "", remote?.forge?.host ?? "");
}

/** Draws a settled Action with all of its details if `showsAllDetails` is set, and else with an excerpt. */
export function drawAction(formatter: Formatter, action: ActionView, showsAllDetails: boolean): string[] {
  const { result } = action;
  if (!result) return [];
  const [mark, tone] = MARKS[result.outcome];
  const facts = listFacts(formatter, action, result).join(" · ");
  const heading = drawActionLine(formatter, action, formatter.paint(isOnOldCode(action) ? "quiet" : tone, mark), facts);
  const details = showsAllDetails ? drawDetails(formatter, action, result) : drawExcerpt(formatter, action, result);
  return [heading, ...details];
}

function listFacts(formatter: Formatter, action: ActionView, { exitCode, outcome, diff, tests }: Result): string[] {
  const facts: string[] = [];
  if (tests?.counts) facts.push(describeTestCounts(formatter.say, tests.counts));
  if (exitCode) facts.push(formatter.say("exit", exitCode));
  else if (outcome !== "completed" && outcome !== "unsettled") facts.push(formatter.say(outcome));
  const lineCounts = formatLineCounts(listFileDiffs(diff));
  if (lineCounts) facts.push(lineCounts);
  if (runsCommand(action) && action.startedAtMs) facts.push(formatDuration(action.tookMs ?? 0));
  return facts;
}

function drawDetails(formatter: Formatter, action: ActionView, result: Result): string[] {
  const command = runsCommand(action) ? drawCommand(formatter, subjectOf(action)) : [];
  const gutter = drawGutter(formatter);
  const body = result.diff
    ? drawDiff(formatter, result.diff, subjectOf(action))
    : formatter.wrapCode(cleanOutput(result), gutter, gutter);
  const artifact = result.artifact ? [formatter.paint("quiet", `  ${plain(result.artifact)}`)] : [];
  return [...command, ...body, ...artifact];
}

function drawExcerpt(formatter: Formatter, action: ActionView, result: Result): string[] {
  if (formatter.style.density === "compact" && !isUsersCommand(action)) return [];
  // The Run's ending says why a step of a delivery failed, in the user's language.
  if (action.delivery && action.delivery !== "check") return [];
  if (result.diff) return drawDiffExcerpt(formatter, result.diff, subjectOf(action));
  if (!isExplainedByTests(result) || isUsersCommand(action)) return drawOutputExcerpt(formatter, action, result);
  const failures =
    result.tests && !isOnOldCode(action) ? drawTestFailures(formatter, result.tests, drawGutter(formatter)) : [];
  const hints = cleanOutput(result).split("\n").filter(isSandboxHint);
  return [...failures, ...hints.flatMap((line) => drawWrappedLine(formatter, line))];
}

function drawOutputExcerpt(formatter: Formatter, action: ActionView, result: Result): string[] {
  const isByUser = isUsersCommand(action);
  const output = cleanOutput(result);
  const isCommand = runsCommand(action);
  const isPlainSuccess = result.outcome === "completed" && !isCommand && !action.prepared?.question;
  if (!output || result.outcome === "cancelled" || isPlainSuccess) return [];

  const all = output.split("\n").filter((line) => isByUser || line.trim());
  const maxLines = chooseMaxLines(action, result);
  // The "more lines" note takes a line itself, so hiding just one line would save nothing.
  const hiddenCount = all.length > maxLines + 1 ? all.length - maxLines : 0;
  const gutter = drawGutter(formatter);
  const note = hiddenCount > 0 ? [gutter + formatter.paint("quiet", formatter.say("expand", hiddenCount))] : [];
  // Show the end of a command's output, but the start of any other tool's result.
  if (!isCommand)
    return [...all.slice(0, all.length - hiddenCount).flatMap((line) => drawWrappedLine(formatter, line)), ...note];
  const tail = all.slice(hiddenCount).flatMap((line) => {
    if (isSandboxHint(line)) return drawWrappedLine(formatter, line);
    const text = expandTabs(line.slice(0, MAX_LINE_CHARS));
    return formatter.clip(gutter + formatter.paint(isByUser ? "normal" : "quiet", text));
  });
  return [...note, ...tail];
}

/** The executor adds these to a command's output. They are wrapped, and never cut, so that they can be read. */
function isSandboxHint(line: string): boolean {
  return line.startsWith("[sandbox:");
}

function drawWrappedLine(formatter: Formatter, line: string): string[] {
  const gutter = drawGutter(formatter);
  return formatter.wrap(formatter.paint("quiet", line.slice(0, MAX_WRAPPED_LINE_CHARS)), gutter, gutter);
}

function isUsersCommand(action: ActionView): boolean {
  return action.by === "user" && runsCommand(action);
}

/** Returns the command line of a command, or the path of a file tool's first file. */
function subjectOf({ prepared }: ActionView): string {
  return prepared?.resources[0]?.name ?? "";
}

function chooseMaxLines(action: ActionView, { outcome }: Result): number {
  if (isUsersCommand(action)) return USER_COMMAND_LINES;
  return runsCommand(action) && outcome !== "completed" ? FAILED_COMMAND_LINES : OUTPUT_LINES;
}

/** Strips the "[exit code N]" suffix that executor/process/command.ts adds, because the heading shows the code. */
function cleanOutput({ output }: Result): string {
  return plain(output)
    .replace(/\n*\[exit code \d+\]$/, "")
    .trimEnd();
}

function drawGutter(formatter: Formatter): string {
  return `  ${formatter.paint("quiet", "│")} `;
}
