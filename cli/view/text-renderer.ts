// A Run's events, told as lines for a person. Every line is plain text; a front end adds the colour.
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { ChildEnded, ContextCompacted, Event, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { Actions, type ActionView, isHook, isSilent, MARKS, markOf, runsCommand, startsTask } from "./actions.ts";
import { portPhrase } from "./ports.ts";
import { describeRewind } from "./rewinds.ts";
import { RunSummary } from "./run-summary.ts";
import { compact, count, duration, oneLine, plain, spending, statusOf, type Tone } from "./text.ts";
import { todoLines } from "./todos.ts";
import { sayInEnglish } from "./words.ts";

export interface Line {
  tone: Tone;
  text: string;
}

const FAILURE_TAIL_LINES = 6;
const TODO_LINES = 8;
const DIFF_LINES = 8;
/** What a Run is waiting for when it is neither with the model nor in an Action. */
const SURVEYING = "listing the changes";

export class TextRenderer {
  readonly closing: RunSummary;
  /** What is going on right now. */
  activity = "";
  readonly #session: string;
  readonly #actions = new Actions();
  /** The model's last words. They are the answer unless more follows. */
  #said = "";

  constructor(session: string) {
    this.#session = session;
    this.closing = new RunSummary(session);
  }

  tell(event: Event): Line[] {
    const { body } = event;
    this.closing.note(event);
    const action = this.#actions.note(event);
    switch (body?.$case) {
      case "runStarted":
      case "runResumed":
        return [
          ...(isUserOperation(body.value) || body.value.continuation?.count ? [] : this.#opening(body.value)),
          ...this.#node(body.value),
        ];
      case "goalContinued":
        return [
          { tone: "caution", text: `↻ The goal is not met after ${count(body.value.runs, "Run")}. Starting another.` },
        ];
      case "childStarted":
        return [{ tone: "normal", text: `▸ child ${body.value.child}: ${oneLine(body.value.task)}` }];
      case "childEnded":
        return [childLine(body.value)];
      case "runSteered":
        return [{ tone: "strong", text: `» ${oneLine(body.value.text)}` }];
      case "stepStarted":
        this.activity = body.value.handoff ? "writing a hand-off" : "thinking";
        return this.#aside();
      case "stepRetried":
        this.activity = "waiting to retry";
        return [
          {
            tone: "caution",
            text: `↻ ${oneLine(body.value.message, 300)} Retry ${body.value.retry} in ${duration(body.value.waitMs)}.`,
          },
        ];
      case "modelSwitched": {
        const { provider, model, message } = body.value;
        return [
          { tone: "caution", text: `⇄ ${oneLine(message, 300)} Going on with ${oneLine(`${provider}/${model}`)}.` },
        ];
      }
      case "contextCompacted":
        return compaction(body.value);
      case "contextRewound":
        return [{ tone: "strong", text: oneLine(sayInEnglish(...describeRewind(body.value))) }];
      case "contextOverflowed":
        return [{ tone: "caution", text: "The provider says that the prompt is too long." }];
      case "stepReminded":
        return body.value.stall ? [{ tone: "caution", text: `↺ Nudged: ${oneLine(body.value.stall, 300)}.` }] : [];
      case "todosUpdated":
        return todoLines(body.value.todos, TODO_LINES);
      case "memoryRecorded":
        return body.value.status === "proposed"
          ? [{ tone: "caution", text: `  To let it count: qi memory accept ${oneLine(body.value.id)}` }]
          : [];
      case "stepCompleted":
        this.#said = body.value.text;
        this.activity = SURVEYING;
        if (body.value.empty) return [{ tone: "caution", text: "↺ The model's reply was empty." }];
        if (!body.value.mismatch) return [];
        return [
          ...this.#aside(),
          { tone: "caution", text: `↺ It does not fit the schema: ${oneLine(body.value.mismatch, 300)}` },
        ];
      case "actionProposed":
        return body.value.by === "model" ? this.#aside() : [];
      case "actionAsked":
        this.activity = "waiting for a person";
        return [];
      case "actionStarted":
        // Commands are announced, since they can take long.
        this.activity = action && !runsCommand(action) ? labelOf(action) : "running";
        return action && runsCommand(action) && !isHook(action)
          ? [{ tone: "normal", text: `▸ ${labelOf(action)}` }]
          : [];
      case "actionSettled":
        return action && !isSilent(action) ? [...settled(action), ...portLines(action)] : [];
      case "evidenceRecorded":
        this.activity = SURVEYING;
        return body.value.passed ? [] : this.#aside("The model had said: ");
      case "attemptChosen":
        return [{ tone: "strong", text: oneLine(`★ ${body.value.child} wins. ${body.value.why}`, 400) }];
      case "secretMasked":
        return [{ tone: "caution", text: "A secret was masked, and is in neither the log nor the prompt." }];
      case "runStopping":
        this.activity = "stopping";
        return [];
      case "runEnded": {
        const said = this.#aside();
        return body.value.continues ? said : [];
      }
      default:
        return [];
    }
  }

  #opening({ options, authority, checks, worktree }: RunStarted): Line[] {
    const { hosts, allowCommands = [], mounts = [], reveal = [], container } = authority?.policy ?? {};
    const given = [
      ...(options?.allow ?? []).map((name) =>
        name === "network" && hosts ? `network (${hosts.names.join(" ") || "no host"})` : name,
      ),
      ...(allowCommands.length > 0 && !options?.allow.includes("execute")
        ? [count(allowCommands.length, "approved command")]
        : []),
    ];
    const grants = options?.safe ? "read only (--safe)" : given.join(", ") || "read only";
    const kinds = {
      host: "host (none: commands have all your rights)",
      docker: `docker (${container?.image})`,
      local: "local",
      no_kind: "",
    };
    const sandbox = kinds[authority?.sandbox ?? "no_kind"];
    const notes = [
      ...(worktree ? [`worktree ${worktree}`] : []),
      ...mounts.map(({ id, path }) => `mount:${id}/ is ${path}`),
      ...(reveal.length > 0 ? [`revealed: ${reveal.join(", ")}`] : []),
    ];
    const model = `${options?.provider}/${options?.model}`;
    const address = options?.baseUrl ? ` · ${options.baseUrl}` : "";
    const mode = authority?.mode === "agent" ? "" : ` · mode: ${authority?.mode}`;
    const checking = checks.map(
      ({ command, source }) => ` · check: ${command}${source === "--verify" ? "" : ` (from ${source})`}`,
    );
    return [
      { tone: "strong", text: oneLine(`qi · model: ${model} · grants: ${grants} · sandbox: ${sandbox}${mode}`, 400) },
      { tone: "quiet", text: oneLine(`session ${this.#session}${address}${checking.join("")}`, 400) },
      ...notes.map((note): Line => ({ tone: "quiet", text: oneLine(note, 400) })),
    ];
  }

  #node(run: RunStarted): Line[] {
    const position = asKind(run, "workflow");
    return position && !position.checking
      ? [{ tone: "strong", text: oneLine(`◆ ${position.workflow?.name}: ${position.node}`) }]
      : [];
  }

  #aside(lead = ""): Line[] {
    const text = oneLine(this.#said, 300);
    this.#said = "";
    return text ? [{ tone: "quiet", text: lead + text }] : [];
  }
}

function childLine(ended: ChildEnded): Line {
  const { child, status, verified, steps, changed } = ended;
  const facts = [
    statusOf(ended),
    verified && "verified",
    count(steps, "step"),
    changed && `${count(changed, "file")} changed`,
  ];
  const text = [...facts, ...spending(ended)].filter(Boolean).join(" · ");
  return { tone: "normal", text: `  ${markOf(status)[0]} child ${child}: ${text}` };
}

function compaction({ beforeTokens, afterTokens, problem }: ContextCompacted): Line[] {
  const done: Line = {
    tone: "normal",
    text: `⇣ Compacted from about ${compact(beforeTokens)} to ${compact(afterTokens)} tokens.`,
  };
  if (!problem) return [done];
  return afterTokens < beforeTokens
    ? [done, { tone: "caution", text: `  No summary was written: ${oneLine(problem, 300)}` }]
    : [];
}

function labelOf({ check, original, tool, prepared, by }: ActionView): string {
  const own = `${by === "program" ? "↳ " : ""}${oneLine(tool, 40)}`;
  const name = check ? `check${original ? " (its own files as they were)" : ""}` : own;
  return prepared ? `${name} ${oneLine(prepared.summary)}` : name;
}

function settled(action: ActionView): Line[] {
  const { result, startedAtMs, tookMs = 0 } = action;
  if (!result) return [];
  const [[mark, marked], label] = [MARKS[result.outcome], labelOf(action)];
  const tone = marked === "good" ? "normal" : marked;
  if (startsTask(action) && result.outcome === "completed")
    return [{ tone, text: `  ${mark} ${oneLine(result.output.match(/^\[t\d+ .*\]$/gm)?.join(" ") ?? "")}` }];
  if (isHook(action))
    return [{ tone, text: `${mark} ${label}` }, ...(result.diff ? diffLines(result.diff) : tail(result))];
  if (runsCommand(action) && startedAtMs !== undefined) {
    const how = result.exitCode === undefined ? `${result.outcome} (${result.code})` : `exit ${result.exitCode}`;
    return [...tail(result), { tone, text: `  ${mark} ${how} · ${duration(tookMs)}` }];
  }
  if (result.outcome === "completed") return [{ tone, text: `${mark} ${label}` }, ...diffLines(result.diff)];
  return [{ tone, text: `${mark} ${label} · ${result.outcome}: ${oneLine(result.output.split("\n")[0] ?? "", 200)}` }];
}

function portLines({ result }: ActionView): Line[] {
  return (result?.ports ?? []).map((port) => ({
    tone: port.state === "forwarded" ? "good" : "caution",
    text: sayInEnglish(...portPhrase(port)),
  }));
}

function tail({ outcome, output }: Result): Line[] {
  const lines = plain(output)
    .split("\n")
    .filter((line) => line.trim() && !/^\[exit code \d+\]$/.test(line));
  const shown =
    outcome === "completed"
      ? lines.filter((line) => /^\[(left running|sandbox:)/.test(line))
      : lines.slice(-FAILURE_TAIL_LINES);
  // A hint ends in its flag, so it is never cut.
  return shown.map((line) => ({
    tone: "quiet",
    text: `  │ ${line.startsWith("[sandbox:") ? oneLine(line, 1000) : clip(line)}`,
  }));
}

function diffLines(diff: string): Line[] {
  const changed = plain(diff)
    .split("\n")
    .filter((line) => /^[+-]/.test(line) && !/^(---|\+\+\+) ("?[ab]\/|\/dev\/null)/.test(line));
  const lines = changed
    .slice(0, DIFF_LINES)
    .map((line): Line => ({ tone: line[0] === "+" ? "good" : "bad", text: `  ${clip(line)}` }));
  return changed.length > DIFF_LINES
    ? [...lines, { tone: "quiet", text: `  … ${changed.length - DIFF_LINES} more lines` }]
    : lines;
}

function clip(line: string): string {
  return line.length > 160 ? `${line.slice(0, 159).toWellFormed()}…` : line;
}
