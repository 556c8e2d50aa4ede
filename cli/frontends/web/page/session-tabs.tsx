// A Session's tabs other than its timeline and its changes: evidence, plans and the goal, children and tasks, and memory.
import type { ReactNode } from "react";
import { isInConversation } from "../../../../proto/domain/rewinds.ts";
import type { Task } from "../../../../proto/gen/qi/v1/executor.ts";
import type { Goal, Memory } from "../../../../proto/gen/qi/v1/types.ts";
import { escapeInvisibleCharacters, formatTime, oneLine, plain, shortRevision, type Tone } from "../../../view/text.ts";
import type { SessionPageData } from "../page-data.ts";
import { useData } from "./api.ts";
import { CheckFindings } from "./ending.tsx";
import { type SessionLog, selectEventValues } from "./log.ts";
import { Markdown } from "./markdown.tsx";
import { Chip, Empty, LoadingOrError, Output, Section, Status, Table } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { useWords } from "./words.ts";

const TODO_MARKS = { pending: "☐", in_progress: "▸", done: "☑", dropped: "–" };
const GOAL_TONES: Record<Goal["status"], Tone | "live"> = {
  active: "live",
  paused: "caution",
  blocked: "caution",
  completed: "good",
  cancelled: "quiet",
};
const MEMORY_TONES: Partial<Record<Memory["status"], Tone>> = { accepted: "good", proposed: "caution" };

interface EvidenceProps {
  log: SessionLog;
  route: Route;
  /** Returns the id of the Run that an event belongs to. */
  findRun(seq: number): string;
}

export function Evidence({ log, route, findRun }: EvidenceProps): ReactNode {
  const { say, label } = useWords();
  const describeOutcome = (passed: boolean, exitCode: number | undefined): string => {
    const how = exitCode === undefined ? say("failed") : say("exit", exitCode);
    return `${passed ? "✓" : "✗"} ${how}`;
  };
  const latest = selectEventValues(log.events, "runEnded").findLast(({ checks }) => checks.length > 0);
  return (
    <>
      {latest && (
        <div className="card closing findings">
          <CheckFindings checks={latest.checks} />
        </div>
      )}
      <Table
        head={[label("outcome"), label("check"), label("run"), label("snapshot")]}
        rows={selectEventValues(log.events, "evidenceRecorded").map(
          ({ seq, passed, exitCode, command, action, snapshot, putBack }) => [
            seq,
            <Chip key="outcome" tone={passed ? "good" : "bad"}>
              {describeOutcome(passed, exitCode)}
            </Chip>,
            <a key="check" href={linkTo({ ...route, action })}>
              <code>{escapeInvisibleCharacters(command)}</code>{" "}
              {putBack.length > 0 && label("asTheyWere", escapeInvisibleCharacters(putBack.join(", ")))}
            </a>,
            findRun(seq),
            <code key="snapshot">{snapshot.slice(0, 12)}</code>,
          ],
        )}
      />
    </>
  );
}

export function GoalCard({ goal, link }: { goal: Goal; link?: string }): ReactNode {
  const { say } = useWords();
  const { objective, assertions, status, runs } = goal;
  const title = oneLine(objective, 300);
  return (
    <div className="card closing">
      <p>
        <Chip tone={GOAL_TONES[status]}>{say(`goal.${status}`)}</Chip>{" "}
        <b>{link ? <a href={link}>{title}</a> : title}</b> <span className="quiet">{say("runs", runs)}</span>
      </p>
      {Object.entries(assertions).map(([key, { text, check, met }]) => {
        const description = say(check ? "assertCheck" : "assertPerson", plain(text));
        return (
          <p key={key} className={met ? "good" : ""}>
            {`${met ? "☑" : "☐"} ${description}`}
          </p>
        );
      })}
    </div>
  );
}

export function Plans({ log, detail }: { log: SessionLog; detail: SessionPageData }): ReactNode {
  const { label } = useWords();
  const { goal, plan: planUnderReview } = detail;
  const rewinds = selectEventValues(log.events, "contextRewound");
  const events = log.events.filter(({ seq }) => isInConversation(rewinds, seq));
  const plans = selectEventValues(events, "planRevised");
  const reviews = selectEventValues(events, "planReviewed");
  const todos = selectEventValues(events, "todosUpdated").at(-1)?.todos ?? detail.todos;
  if (!goal && plans.length + todos.length === 0) return <Empty />;
  return (
    <>
      {goal && (
        <Section title={label("goal")}>
          <GoalCard goal={goal} />
        </Section>
      )}
      {todos.length > 0 && (
        <Section title={label("todos")}>
          <div className="card closing">
            {Object.entries(todos).map(([key, { title, status, depth }]) => (
              <p
                key={key}
                className={`as-is ${status === "done" ? "good" : ""}`}
              >{`${"    ".repeat(depth)}${TODO_MARKS[status]} ${plain(title)}`}</p>
            ))}
          </div>
        </Section>
      )}
      {plans.toReversed().map(({ seq, revision, text }) => {
        const review = reviews.findLast((each) => each.revision === revision);
        const isWaiting = planUnderReview?.revision === revision;
        const verdict = review?.verdict ?? (isWaiting && "waiting");
        const chip = verdict && (
          <Chip tone={verdict === "accepted" ? "good" : "caution"}>{label(`plan.${verdict}`)}</Chip>
        );
        return (
          <Section key={seq} title={label("plan", shortRevision(revision))} aside={chip}>
            <div className="card closing">
              <Markdown text={text} />
            </div>
          </Section>
        );
      })}
    </>
  );
}

/** `tick` is a counter that increases whenever the data should be refetched. */
export function Children({ log, tick }: { log: SessionLog; tick: number }): ReactNode {
  const { say, label } = useWords();
  const ended = selectEventValues(log.events, "childEnded");
  const { data: tasks, error } = useData<Task[]>(`/page/sessions/${log.id}/tasks`, tick);
  return (
    <>
      <Section title={label("childAgents")}>
        <Table
          rows={selectEventValues(log.events, "childStarted").map(({ child, task }) => {
            const { status = "running", reason, steps, changed } = ended.find((each) => each.child === child) ?? {};
            const facts = [steps && say("steps", steps), changed && say("files", changed)];
            return [
              child,
              <Status key="status" status={status} reason={reason} />,
              <a key="task" href={linkTo({ kind: "s", id: child })}>
                {oneLine(task)}
              </a>,
              facts.filter(Boolean).join(" · "),
            ];
          })}
        />
      </Section>
      <Section title={label("tasks")}>
        {!tasks && <LoadingOrError error={error} />}
        {tasks?.length === 0 && <Empty />}
        {tasks?.map(({ id, command, state, exitCode, startedAtMs, output }) => (
          <div key={id} className="card">
            <div className="action">
              <b>{id}</b> <code className="grows">{escapeInvisibleCharacters(command)}</code>{" "}
              <span className="quiet">{formatTime(startedAtMs)}</span>
              <Chip tone={state === "running" ? "live" : "quiet"}>
                {exitCode === undefined ? label(`is.${state}`) : say("exit", exitCode)}
              </Chip>
            </div>
            {output && <Output text={output} />}
          </div>
        ))}
      </Section>
    </>
  );
}

export function SessionMemory({ session, version }: { session: string; version: number }): ReactNode {
  const { data, error } = useData<Memory[]>(`/page/sessions/${session}/memory`, version);
  return data ? <Memories memories={data} /> : <LoadingOrError error={error} />;
}

export function Memories({ memories }: { memories: Memory[] }): ReactNode {
  const { say, label } = useWords();
  return (
    <Table
      rows={memories.map(({ id, scope, text, status, pinned, quote }) => [
        id,
        <code key="id">{id}</code>,
        <div key="text">
          {plain(text)} {quote && <p className="quiet">“{plain(quote)}”</p>}
        </div>,
        label(`scope.${scope}`),
        <Chip key="status" tone={MEMORY_TONES[status]}>
          {say(`memory.${pinned && status === "accepted" ? "pinned" : status}`)}
        </Chip>,
      ])}
    />
  );
}
