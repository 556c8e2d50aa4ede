// Draws the timeline's entries as the lines that `qi run` prints while it works. Each line is plain text with a `tone`,
// which selects its colour.

import { isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type { ChildEnded, RunStarted } from "../../../proto/gen/qi/v1/events.ts";
import { runsCommand } from "../../client/actions.ts";
import { describeProblem, type Language } from "../../client/problem-words/index.ts";
import type { Entry } from "../entries.ts";
import { markOf } from "../marks.ts";
import { count, describeSpending, formatStatus, type Line, oneLine, type Tone } from "../text.ts";
import type { Activity } from "../timeline.ts";
import { drawTodos } from "../todos.ts";
import { fillPhrase } from "../words/catalog.ts";
import { type Phrase, sayIn, type Word } from "../words/index.ts";
import { drawActionResult, drawActionStart, labelAction } from "./actions.ts";

const TODO_LINES = 8;
const MAX_VALUE_CHARS = 300;
const MAX_LINE_CHARS = 400;

const ACTIVITIES = {
  thinking: "thinking",
  handingOff: "writing a hand-off",
  retrying: "waiting to retry",
  diffing: "listing the changes",
  asking: "waiting for a person",
  stopping: "stopping",
};

/**
 * The "notice" entries that `qi run` prints, by message key. A `text` here overrides the catalog's. The others are left
 * out, because the header, the final summary or the command's own output already covers them.
 */
const NOTICES: Partial<Record<Word, { tone: Tone; text?: string }>> = {
  workflowNode: { tone: "strong" },
  goalContinues: { tone: "caution" },
  retry: { tone: "caution" },
  waitUntil: { tone: "caution" },
  childWaits: { tone: "caution" },
  backup: { tone: "caution" },
  modelReturn: { tone: "normal" },
  branchSwitched: { tone: "caution" },
  compacted: { tone: "normal" },
  noSummary: { tone: "caution", text: "  No summary was written: {0}" },
  rewound: { tone: "strong" },
  rewindReversed: { tone: "strong" },
  nudged: { tone: "caution" },
  memoryProposed: { tone: "caution", text: "  To let it count: qi memory accept {0}" },
  emptyReply: { tone: "caution", text: "↺ The model's reply was empty." },
  mismatched: { tone: "caution" },
  won: { tone: "strong" },
  masked: { tone: "caution", text: "A secret was masked, and is in neither the log nor the prompt." },
};

/** The Run's answer and its ending are left to the caller, because the answer goes to stdout between the two. */
export function drawAsText(entry: Entry, session: string): Line[] {
  switch (entry.kind) {
    case "runStarted":
      return isUserOperation(entry.run) || entry.run.continuation?.count ? [] : drawHeader(entry.run, session);
    case "prompt":
      return entry.isSteering ? [{ tone: "strong", text: `» ${oneLine(entry.text)}` }] : [];
    case "remark": {
      const text = oneLine(entry.text, MAX_VALUE_CHARS);
      return text ? [{ tone: "quiet", text: entry.isRefuted ? `The model had said: ${text}` : text }] : [];
    }
    case "actionStarted":
      return drawActionStart(entry.action);
    case "action":
    case "operation":
      return drawActionResult(entry.action);
    case "todos":
      return drawTodos(entry.todos, TODO_LINES);
    case "childStarted":
      return [{ tone: "normal", text: `▸ child ${entry.child}: ${oneLine(entry.task)}` }];
    case "child":
      return [drawChild(entry.ended)];
    case "notice":
      return typeof entry.text === "string" ? [] : [...drawAside(entry), ...adviseOnWait(entry.text, session)];
    default:
      return drawAside(entry);
  }
}

/** Draws an entry in which Qi itself tells the user something while a Run works. Any other entry gives no lines. */
export function drawAside(entry: Entry, language: Language = "en"): Line[] {
  switch (entry.kind) {
    case "caution":
      return [{ tone: "caution", text: oneLine(describeProblem(entry.cause, language), MAX_VALUE_CHARS) }];
    case "overflow":
      return [{ tone: "caution", text: "The provider says that the prompt is too long." }];
    case "notice":
      return typeof entry.text === "string" ? [] : drawNotice(entry.text, language);
    default:
      return [];
  }
}

/** Returns the text of the status line, which is redrawn while the Run works. */
export function drawActivity(activity: Activity | undefined): string {
  if (!activity) return "";
  if (typeof activity === "string") return ACTIVITIES[activity];
  return runsCommand(activity) ? "running" : labelAction(activity);
}

function drawNotice([word, ...given]: Phrase, language: Language): Line[] {
  const style = NOTICES[word];
  if (!style) return [];
  const values = given.map((value) => (typeof value === "string" ? oneLine(value, MAX_VALUE_CHARS) : value));
  const text = style.text ? fillPhrase(style.text, values) : sayIn(language)(word, ...values);
  return [{ tone: style.tone, text: text.trimEnd() }];
}

function adviseOnWait([word]: Phrase, session: string): Line[] {
  const text = `  To try now: qi retry ${session}. To go on with another model: qi resume ${session} --model NAME`;
  return word === "waitUntil" ? [{ tone: "quiet", text }] : [];
}

function drawHeader(run: RunStarted, session: string): Line[] {
  const { options, authority, checks, worktree } = run;
  const { mounts = [], reveal = [] } = authority?.policy ?? {};
  const fields = [
    "qi",
    `model: ${options?.provider}/${options?.model}`,
    `grants: ${describeCapabilities(run)}`,
    `sandbox: ${describeSandbox(run)}`,
  ];
  if (authority?.mode !== "agent") fields.push(`mode: ${authority?.mode}`);
  const details = [`session ${session}`];
  if (options?.baseUrl) details.push(options.baseUrl);
  for (const { command, source } of checks)
    details.push(source === "--verify" ? `check: ${command}` : `check: ${command} (from ${source})`);
  const notes = [details.join(" · ")];
  if (worktree) notes.push(`worktree ${worktree}`);
  for (const { id, path } of mounts) notes.push(`mount:${id}/ is ${path}`);
  if (reveal.length > 0) notes.push(`revealed: ${reveal.join(", ")}`);
  return [
    { tone: "strong", text: oneLine(fields.join(" · "), MAX_LINE_CHARS) },
    ...notes.map((note): Line => ({ tone: "quiet", text: oneLine(note, MAX_LINE_CHARS) })),
  ];
}

function describeCapabilities({ options, authority }: RunStarted): string {
  if (options?.safe) return "read only (--safe)";
  const { hosts, allowCommands = [] } = authority?.policy ?? {};
  const allow = options?.allow ?? [];
  const names = allow.map((name) =>
    name === "network" && hosts ? `network (${hosts.names.join(" ") || "no host"})` : name,
  );
  if (allowCommands.length > 0 && !allow.includes("execute"))
    names.push(count(allowCommands.length, "approved command"));
  return names.join(", ") || "read only";
}

function describeSandbox({ authority }: RunStarted): string {
  switch (authority?.sandbox) {
    case "host":
      return "host (none: commands have all your rights)";
    case "docker":
      return `docker (${authority.policy?.container?.image})`;
    case "local":
    case "landlock":
      return authority.sandbox;
    default:
      return "";
  }
}

function drawChild(ended: ChildEnded): Line {
  const { child, status, verified, steps, changed } = ended;
  const facts = [
    formatStatus(ended),
    verified && "verified",
    count(steps, "step"),
    changed && `${count(changed, "file")} changed`,
    ...describeSpending(ended),
  ];
  const [mark] = markOf(status);
  return { tone: "normal", text: `  ${mark} child ${child}: ${facts.filter(Boolean).join(" · ")}` };
}
