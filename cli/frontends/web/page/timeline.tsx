// Renders one Run: its prompt, each Step's text and Actions, and how it ended.

import { type ReactNode, useEffect, useRef, useState } from "react";
import { isUserOperation } from "../../../../proto/domain/run-kinds.ts";
import type { RunStarted } from "../../../../proto/gen/qi/v1/events.ts";
import { type ActionView, isSilent, runsCommand } from "../../../client/actions.ts";
import { describeProblem } from "../../../client/problem-words/index.ts";
import { describeOtherChanges } from "../../../view/changes.ts";
import type { StepEntry } from "../../../view/entries.ts";
import { MARKS } from "../../../view/marks.ts";
import { describePort } from "../../../view/ports.ts";
import {
  abbreviateNumber,
  escapeInvisibleCharacters,
  formatDollars,
  formatDuration,
  oneLine,
  plain,
} from "../../../view/text.ts";
import { ARTIFACT_NOTE, findWholeOutput } from "../artifacts.ts";
import { Diff } from "./diff.tsx";
import { EndingCard } from "./ending.tsx";
import type { SessionLog, TimelineItem } from "./log.ts";
import { Markdown } from "./markdown.tsx";
import { Empty, LoadingOrError, Notes, Output, Pictures, Status } from "./parts.tsx";
import { translateReason } from "./reasons.ts";
import { linkTo, type Route } from "./route.ts";
import { stopFollowingEnd, useFollowEnd } from "./scroll.ts";
import { GoalCard } from "./session-tabs.tsx";
import { useWords } from "./words.ts";

const SHOWN_ITEMS = 60;
const DIFF_LINES = 14;
const OUTPUT_LINES = 6;
const MAX_PROMPT_CHARS = 4000;

interface Props {
  log: SessionLog;
  route: Route;
}

interface RunTimelineProps extends Props {
  items: TimelineItem[];
  /** The Run's prompt. It is shown at the top while the prompt's own item is hidden or not loaded. */
  prompt: string;
  isFullyLoaded: boolean;
  isLastRun: boolean;
  /** The Session waits for the user, who then wants the end of its timeline first. */
  needsUser: boolean;
}

export function RunTimeline({
  log,
  route,
  items,
  prompt,
  isFullyLoaded,
  isLastRun,
  needsUser,
}: RunTimelineProps): ReactNode {
  const { say, label } = useWords();
  const [count, setCount] = useState(SHOWN_ITEMS);
  const { phase, preview, actions } = log.timeline;
  const live = isLastRun && phase !== undefined;
  useFollowEnd((live || needsUser) && !route.action);
  const isStartHidden = items.length > count || !isFullyLoaded;
  return (
    <div className="story">
      {isStartHidden && prompt && <Prompt text={prompt} />}
      {items.length > count && (
        <button type="button" onClick={(): void => setCount(count * 3)}>
          {label("earlier")}
        </button>
      )}
      {items.slice(-count).map(({ key, seq, entry }) => (
        <TimelineEntry key={key} entry={entry} seq={seq} log={log} route={route} />
      ))}
      {live &&
        [...actions.open.values()].map((action) => (
          <Action key={action.action} action={action} log={log} route={route} />
        ))}
      {live && preview?.kind === "answer" && <Markdown text={preview.text} />}
      {live && preview && preview.kind !== "answer" && <Output text={keepLastLines(preview.text)} />}
      {live && !preview && actions.open.size === 0 && (
        <p className="pulse">{say(phase === "retrying" ? phase : "thinking")}</p>
      )}
      {items.length === 0 && !live && (log.loading ? <LoadingOrError /> : <Empty />)}
    </div>
  );
}

function TimelineEntry({ entry, seq, log, route }: Props & Pick<TimelineItem, "entry" | "seq">): ReactNode {
  const { say, label, language } = useWords();
  switch (entry.kind) {
    case "prompt":
      return <Prompt text={entry.text} />;
    case "images":
      return <Pictures session={log.id} images={entry.images} />;
    case "step":
      return <Step step={entry} />;
    case "answer":
      return <Markdown text={entry.text} />;
    case "thinking":
      return (
        <details className="thought">
          <summary>{label("thought")}</summary>
          <p className="as-is">{plain(entry.text)}</p>
        </details>
      );
    case "runStarted":
      return <RunFacts run={entry.run} />;
    case "overflow":
      return <p className="notice caution">{label("overflow")}</p>;
    case "action":
    case "operation":
      return <Action action={entry.action} settledAt={seq} log={log} route={route} />;
    case "child":
      return (
        <a className="card action" href={linkTo({ kind: "s", id: entry.ended.child })}>
          <b>↳</b> <span className="grows">{oneLine(entry.task)}</span> <Status {...entry.ended} />
        </a>
      );
    case "goal":
      return <GoalCard goal={entry.goal} />;
    case "ending":
      return <EndingCard ending={entry.ending} />;
    case "changes":
      return <Notes lines={describeOtherChanges(say, entry.workspaceDiff)} />;
    case "notice":
      return (
        <p className={`notice ${entry.tone}`}>
          {plain(typeof entry.text === "string" ? entry.text : say(...entry.text))}
        </p>
      );
    case "problem":
    case "caution":
      return <p className="notice caution">{plain(describeProblem(entry.cause, language))}</p>;
    default:
      return null;
  }
}

/** Says with which model, and with which rights, a Run starts or goes on. */
function RunFacts({ run }: { run: RunStarted }): ReactNode {
  const { say, label } = useWords();
  const { options, authority, worktree, continuation } = run;
  if (!options || isUserOperation(run) || continuation?.count) return null;
  const grants = (!options.safe && options.allow.join(", ")) || say("onlyReading");
  const facts = [`${options.provider}/${options.model}`, label("grantsAre", grants)];
  if (worktree) facts.push(label("inWorktree"));
  const revealed = authority?.policy?.reveal ?? [];
  if (revealed.length > 0) facts.push(label("revealed", revealed.join(", ")));
  return (
    <p className="notice quiet">
      {plain(facts.join(" · "))} {authority?.sandbox === "host" && <span className="caution">· {say("onHost")}</span>}
    </p>
  );
}

function Prompt({ text }: { text: string }): ReactNode {
  return (
    <p className="prompt as-is">
      {plain(text.slice(0, MAX_PROMPT_CHARS)) + (text.length > MAX_PROMPT_CHARS ? "…" : "")}
    </p>
  );
}

function Step({ step: { step, usage, costUsd, modelMs } }: { step: StepEntry }): ReactNode {
  const { label } = useWords();
  const facts = [
    usage && formatDuration(modelMs),
    usage?.input && label("tokenCount", abbreviateNumber(usage.input)),
    costUsd && formatDollars(costUsd),
  ];
  return (
    <h3 className="step">
      {label("step", step)} <span>{facts.filter(Boolean).join(" · ")}</span>
    </h3>
  );
}

/** `settledAt` is the number of the event that has its result. */
function Action({ action, settledAt, log, route }: Props & { action: ActionView; settledAt?: number }): ReactNode {
  const { say, label, language } = useWords();
  const { result, prepared, asked, tookMs = 0 } = action;
  const chosen = route.action === action.action;
  const card = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!chosen) return;
    stopFollowingEnd();
    card.current?.scrollIntoView({ block: "nearest" });
  }, [chosen]);
  if (isSilent(action)) return null;
  const [mark, tone] = asked ? ["?", "caution"] : MARKS[result?.outcome ?? "unsettled"];
  const failure = result && result.outcome !== "completed" && result.outcome !== "unsettled" && say(result.outcome);
  const facts = [
    asked && say(asked.question ? "standing.asksQuestion" : "standing.asksApproval"),
    result?.exitCode ? say("exit", result.exitCode) : failure,
    tookMs >= 100 && formatDuration(tookMs),
  ];
  const diff = result ? result.diff : asked?.diff;
  // Strip the suffix that executor/process/command.ts adds, because the heading already shows the exit code.
  // The artifact is shown as a link.
  const output = result?.output.replace(/\s*\[exit code \d+\]$/, "").replace(ARTIFACT_NOTE, "");
  const showsOutput = !diff && (failure || runsCommand(action));
  let name = oneLine(action.tool, 40);
  if (action.check) name = say(`check.${action.files}`);
  else if (action.delivery) name = label(action.delivery === "check" ? "checkOnCommit" : "deliver");
  const said = result?.outcome === "denied" ? translateReason(output ?? "", language) : output;
  return (
    <div ref={card} className={`card ${chosen ? "chosen" : ""}`}>
      <a className="action" href={linkTo({ ...route, action: chosen ? undefined : action.action })}>
        <span className={`mark ${tone}`}>{mark}</span>
        <b>{name}</b>
        <code className="grows">{escapeInvisibleCharacters(prepared?.summary ?? "").slice(0, MAX_PROMPT_CHARS)}</code>
        <span className={asked || failure ? tone : "quiet"}>{facts.filter(Boolean).join(" · ")}</span>
      </a>
      {diff && <Diff text={diff} initialLines={DIFF_LINES} />}
      {showsOutput && said?.trim() && <Output text={keepLastLines(said)} />}
      {result?.ports.map((port) => (
        <p key={port.port} className={`action ${port.state === "forwarded" ? "good" : "caution"}`}>
          {say(...describePort(port))}
        </p>
      ))}
      {findWholeOutput(result) && (
        <a className="action live" href={linkTo({ ...route, action: undefined, output: String(settledAt) })}>
          {label("wholeOutput")}
        </a>
      )}
      {result && <Pictures session={log.id} images={result.images} />}
    </div>
  );
}

function keepLastLines(text: string): string {
  const lines = text.trimEnd().split("\n");
  const tail = lines.slice(-OUTPUT_LINES).join("\n");
  return lines.length > OUTPUT_LINES ? `⋮\n${tail}` : tail;
}
