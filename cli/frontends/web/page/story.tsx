// A Run as it went: its prompt, each Step's words and Actions, and how it ended.
import { type ReactNode, useEffect, useLayoutEffect, useRef, useState } from "react";
import { type ActionView, isSilent, MARKS, runsCommand } from "../../../view/actions.ts";
import { describeSurvey } from "../../../view/changes.ts";
import type { Ending } from "../../../view/run-summary.ts";
import { compact, dollars, duration, exact, oneLine, plain } from "../../../view/text.ts";
import { verdictOf } from "../../../view/verdict.ts";
import type { Item, Log, StepView } from "./log.ts";
import { Markdown } from "./markdown.tsx";
import { Diff, Empty, Notes, Output, Pictures, Status, Waiting } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { useWords } from "./words.ts";
import { GoalCard } from "./work.tsx";

const SHOWN_ITEMS = 60;
const DIFF_LINES = 14;
const OUTPUT_LINES = 6;
const MAX_PROMPT_CHARS = 4000;
const MAX_NAMED_FILES = 30;
/** Nearer the end than this, the page follows what comes. */
const FOLLOW_PIXELS = 80;

interface Props {
  log: Log;
  route: Route;
}

/** `prompt` stands in for the Run's own while that is out of sight. */
export function Story({
  log,
  route,
  items,
  prompt,
  whole,
  last,
}: Props & { items: Item[]; prompt: string; whole: boolean; last: boolean }): ReactNode {
  const [{ say, label }, [count, show]] = [useWords(), useState(SHOWN_ITEMS)];
  const { phase, preview, actions } = log.timeline;
  const live = last && phase !== undefined;
  useFollowing(live);
  const hidden = items.length > count || !whole;
  return (
    <div className="story">
      {hidden && prompt && <Prompt text={prompt} />}
      {items.length > count && (
        <button type="button" onClick={(): void => show(count * 3)}>
          {label("earlier")}
        </button>
      )}
      {items.slice(-count).map(({ key, entry }) => (
        <Told key={key} entry={entry} log={log} route={route} />
      ))}
      {live &&
        [...actions.open.values()].map((action) => (
          <Action key={action.action} action={action} log={log} route={route} />
        ))}
      {live && preview?.kind === "answer" && <Markdown text={preview.text} />}
      {live && preview && preview.kind !== "answer" && <Output text={tailOf(preview.text)} />}
      {live && !preview && actions.open.size === 0 && <p className="pulse">{say("thinking")}</p>}
      {items.length === 0 && !live && (log.loading ? <Waiting /> : <Empty />)}
    </div>
  );
}

function useFollowing(live: boolean): void {
  const atEnd = useRef(true);
  useEffect(() => {
    const note = (): void => {
      atEnd.current = innerHeight + scrollY > document.body.scrollHeight - FOLLOW_PIXELS;
    };
    addEventListener("scroll", note);
    return (): void => removeEventListener("scroll", note);
  }, []);
  useLayoutEffect(() => {
    if (live && atEnd.current) scrollTo(0, document.body.scrollHeight);
  });
}

function Told({ entry, log, route }: Props & Pick<Item, "entry">): ReactNode {
  const { say, label } = useWords();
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
    case "action":
      return <Action action={entry.action} log={log} route={route} />;
    case "child":
      return (
        <a className="card action" href={linkTo({ kind: "s", id: entry.ended.child })}>
          <b>↳</b> <span className="grows">{oneLine(entry.task)}</span> <Status {...entry.ended} />
        </a>
      );
    case "goal":
      return <GoalCard goal={entry.goal} />;
    case "closing":
      return <Closing ending={entry.ending} />;
    case "changes":
      return <Notes lines={describeSurvey(say, entry.workspaceDiff)} />;
    case "notice":
      return (
        <p className={`notice ${entry.tone}`}>
          {plain(typeof entry.text === "string" ? entry.text : say(...entry.text))}
        </p>
      );
    default:
      return null;
  }
}

function Prompt({ text }: { text: string }): ReactNode {
  return (
    <p className="prompt as-is">
      {plain(text.slice(0, MAX_PROMPT_CHARS)) + (text.length > MAX_PROMPT_CHARS ? "…" : "")}
    </p>
  );
}

function Step({ step: { step, usage, costUsd, modelMs } }: { step: StepView }): ReactNode {
  const { label } = useWords();
  const facts = [
    usage && duration(modelMs),
    usage?.input && label("tokenCount", compact(usage.input)),
    costUsd && dollars(costUsd),
  ];
  return (
    <h3 className="step">
      {label("step", step)} <span>{facts.filter(Boolean).join(" · ")}</span>
    </h3>
  );
}

function Action({ action, log, route }: Props & { action: ActionView }): ReactNode {
  const { say, label } = useWords();
  const { result, prepared, asked, tookMs = 0 } = action;
  const chosen = route.action === action.action;
  const card = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (chosen) card.current?.scrollIntoView({ block: "nearest" });
  }, [chosen]);
  if (isSilent(action)) return null;
  const [mark, tone] = MARKS[result?.outcome ?? "unsettled"];
  const unmet = result && result.outcome !== "completed" && result.outcome !== "unsettled" && say(result.outcome);
  const facts = [
    asked && label("waits"),
    result?.exitCode ? say("exit", result.exitCode) : unmet,
    tookMs >= 100 && duration(tookMs),
  ];
  const [diff, output] = [result ? result.diff : asked?.diff, result?.output.replace(/\s*\[exit code \d+\]$/, "")];
  return (
    <div ref={card} className={`card ${chosen ? "chosen" : ""}`}>
      <a className="action" href={linkTo({ ...route, action: chosen ? undefined : action.action })}>
        <span className={`mark ${tone}`}>{mark}</span>
        <b>{action.check ? say(action.original ? "checkOriginal" : "check") : oneLine(action.tool, 40)}</b>
        <code className="grows">{exact(prepared?.summary ?? "").slice(0, MAX_PROMPT_CHARS)}</code>
        <span className={asked || unmet ? tone : "quiet"}>{facts.filter(Boolean).join(" · ")}</span>
      </a>
      {diff ? (
        <Diff text={diff} most={DIFF_LINES} />
      ) : (
        output?.trim() && (unmet || runsCommand(action)) && <Output text={tailOf(output)} />
      )}
      {result && <Pictures session={log.id} images={result.images} />}
    </div>
  );
}

function tailOf(text: string): string {
  const lines = text.trimEnd().split("\n");
  return [...(lines.length > OUTPUT_LINES ? ["⋮"] : []), ...lines.slice(-OUTPUT_LINES)].join("\n");
}

function Closing({ ending }: { ending: Ending }): ReactNode {
  const [{ say, label }, { ended, workspaceDiff, tookMs }, verdict] = [useWords(), ending, verdictOf(ending)];
  const { steps, usage, costUsd, message, openTodos } = ended;
  const spent = usage?.input
    ? [
        label("tokenCount", compact(usage.input + usage.output)),
        costUsd === undefined ? say("costUnknown") : dollars(costUsd),
      ]
    : [];
  const names = workspaceDiff?.changes.slice(0, MAX_NAMED_FILES).map(({ path }) => exact(path)) ?? [];
  return (
    <div className="card closing">
      <p>
        <Status {...ended} />{" "}
        <span className="quiet">{[say("steps", steps), ...spent, duration(tookMs)].join(" · ")}</span>
      </p>
      {verdict && <p className={verdict.tone}>{say(...verdict.phrase)}</p>}
      {workspaceDiff && workspaceDiff.changed > 0 && <p>{say("changed", workspaceDiff.changed, names.join(", "))}</p>}
      <Notes lines={describeSurvey(say, workspaceDiff)} />
      {openTodos.length > 0 && <p className="caution">{say("openTodos", openTodos.length, openTodos.join("; "))}</p>}
      {message && <p className="as-is">{plain(message)}</p>}
    </div>
  );
}
