// The pages that show lists: the recent Sessions, a project, and the services.
import { type ReactNode, useState } from "react";
import type { ProcessHealth } from "../../../client/health.ts";
import type { SessionJson } from "../../../view/json.ts";
import { escapeInvisibleCharacters, formatDuration, formatMebibytes, oneLine, plain } from "../../../view/text.ts";
import { describeTriggers } from "../../../view/watchers.ts";
import type { ProjectDetail } from "../page-data.ts";
import { useData } from "./api.ts";
import { Chip, Empty, formatToMinute, LoadingOrError, Status, Table, Tabs, workspaceName } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { GoalCard, Memories } from "./session-tabs.tsx";
import { useWords } from "./words.ts";

const TABS = ["sessions", "goals", "watchers", "memory", "archived"] as const;
const PAGE_SIZE = 100;

interface Props {
  route: Route;
  /** A counter that increases whenever the data should be refetched. */
  tick: number;
}

export function HomePage({ route: { search = "" }, tick }: Props): ReactNode {
  const { label } = useWords();
  return (
    <main>
      <header>
        <h1>{search ? label("found", search) : label("recent")}</h1>
      </header>
      <Sessions query={{ search }} tick={tick} />
    </main>
  );
}

function Sessions({ query, tick }: { query: Record<string, string>; tick: number }): ReactNode {
  const { say, label } = useWords();
  const [limit, setLimit] = useState(PAGE_SIZE);
  const parameters = new URLSearchParams({ ...query, limit: String(limit) });
  const { data, error } = useData<SessionJson[]>(`/qi/sessions?${parameters}`, tick);
  if (!data) return <LoadingOrError error={error} />;
  if (data.length === 0)
    return <Empty>{label(query.search || query.archived === "true" ? "nothing" : "noSessions")}</Empty>;
  return (
    <div className="story">
      <div className="card">
        {data.map((each) => (
          <a key={each.id} className="listed" href={linkTo({ kind: "s", id: each.id })}>
            <span className="grows">
              <b>
                {each.parent && "↳ "}
                {oneLine(each.title) || label("untitled")}
              </b>
              <span className="quiet">
                {[
                  plain(workspaceName(each.workspace)),
                  say("runs", each.runs),
                  formatToMinute(Date.parse(each.updated)),
                ].join(" · ")}
              </span>
            </span>
            {each.runs > 0 && <Status {...each} />}
          </a>
        ))}
      </div>
      {data.length === limit && (
        <button type="button" onClick={(): void => setLimit(limit * 3)}>
          {label("more")}
        </button>
      )}
    </div>
  );
}

export function ProjectPage({ route, tick }: Props): ReactNode {
  const { data, error } = useData<ProjectDetail>(`/page/projects/${route.id}`, tick);
  if (!data) return <LoadingOrError error={error} />;
  const { id, workspace, goals, watchers, memories } = data;
  const tab = TABS.find((each) => each === route.tab) ?? "sessions";
  return (
    <main>
      <header>
        <p className="crumbs">{escapeInvisibleCharacters(workspace)}</p>
        <h1>{plain(workspaceName(workspace))}</h1>
      </header>
      <Tabs route={{ ...route, tab }} names={TABS} />
      {(tab === "sessions" || tab === "archived") && (
        <Sessions query={{ project: id, archived: String(tab === "archived") }} tick={tick} />
      )}
      {tab === "goals" && (
        <div className="story">
          {goals.length === 0 && <Empty />}
          {goals.map(({ session, goal }) => (
            <GoalCard key={session} goal={goal} link={linkTo({ kind: "s", id: session })} />
          ))}
        </div>
      )}
      {tab === "watchers" && <Watchers watchers={watchers} />}
      {tab === "memory" && <Memories memories={memories} />}
    </main>
  );
}

function Watchers({ watchers }: Pick<ProjectDetail, "watchers">): ReactNode {
  const { say, label } = useWords();
  return (
    <Table
      head={[label("state"), label("name"), label("trigger"), label("grants"), label("runs"), label("expires")]}
      rows={watchers.map((each) => [
        each.id,
        <Chip key="state" tone={each.status === "active" ? "good" : "quiet"}>
          {label(`is.${each.status}`)}
        </Chip>,
        <div key="prompt">
          {oneLine(each.prompt, 300)}{" "}
          <p className="quiet">{oneLine(each.progress?.problem || each.progress?.lastAnswer || "", 300)}</p>
        </div>,
        <code key="trigger">{escapeInvisibleCharacters(describeTriggers(each))}</code>,
        each.allow.join(", ") || say("onlyReading"),
        each.progress?.runs,
        formatToMinute(each.expiresAtMs),
      ])}
    />
  );
}

export function ServicesPage({ tick }: Props): ReactNode {
  const { label } = useWords();
  const { data, error } = useData<ProcessHealth[]>("/page/services", tick);
  if (!data) return <LoadingOrError error={error} />;
  return (
    <main>
      <header>
        <p className="crumbs">{label("build", data[0]?.build ?? "")}</p>
        <h1>{label("services")}</h1>
      </header>
      <Table
        head={[
          label("name"),
          label("state"),
          "PID",
          label("uptime"),
          label("restarts"),
          label("resident"),
          label("work"),
        ]}
        rows={data.map(({ name, state, pid, uptimeMs, restarts, memoryBytes, work }) => [
          name,
          <b key="name">{name}</b>,
          <Chip key="state" tone={state === "running" ? "good" : "caution"}>
            {label(`is.${state}`)}
          </Chip>,
          pid,
          uptimeMs !== null && formatDuration(uptimeMs),
          restarts,
          memoryBytes !== null && formatMebibytes(memoryBytes),
          oneLine(work.join("; "), 600),
        ])}
      />
    </main>
  );
}
