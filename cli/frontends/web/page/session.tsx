// A Session's page: its header, its tabs, and the choice of the Run that they show.
import { type ReactNode, useEffect } from "react";
import type { SessionOutlineSegment } from "../../../../proto/gen/qi/v1/kernel.ts";
import { isRewound } from "../../../view/rewinds.ts";
import { abbreviateNumber, formatDollars, oneLine, plain } from "../../../view/text.ts";
import type { SessionPageData } from "../page-data.ts";
import { useData } from "./api.ts";
import { Charts } from "./charts.tsx";
import { Events } from "./events.tsx";
import { Inspector } from "./inspector.tsx";
import { EVENTS_PER_LOAD, type SessionLog, selectEventValues, type TimelineItem, useLog } from "./log.ts";
import { Chip, Empty, Facts, formatToMinute, LoadingOrError, Status, Tabs, workspaceName } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { Changes, Children, Evidence, Plans, SessionMemory } from "./session-tabs.tsx";
import { RunTimeline } from "./timeline.tsx";
import { useWords } from "./words.ts";

/** The "story" tab is the Run's timeline. */
const TABS = ["story", "changes", "evidence", "charts", "plans", "children", "memory", "events"] as const;
/** These tabs show one Run, and the others the whole Session. */
const RUN_TABS: readonly string[] = ["story", "changes", "charts"];

interface Props {
  route: Route;
  /** A counter that increases when any Session changes, and every few seconds, to trigger a refetch. */
  tick: number;
}

export function SessionPage({ route, tick }: Props): ReactNode {
  const { data, error } = useData<SessionPageData>(`/page/sessions/${route.id}`, tick);
  const tab = TABS.find((each) => each === route.tab) ?? "story";
  if (!data) return <LoadingOrError error={error} />;
  return <Session key={data.id} detail={data} route={{ ...route, tab }} tick={tick} />;
}

/** Picks the Run in the URL, or else the latest Run that is not a finished user operation, such as an undo. */
function chooseRun(runs: SessionOutlineSegment[], wanted: string | undefined): SessionOutlineSegment | undefined {
  return (
    runs.find(({ run }) => run === wanted) ??
    runs.findLast(({ userOperation, ended }) => !userOperation || !ended) ??
    runs.at(-1)
  );
}

/** Returns the items in the Run's segments. Another Run, such as an undo, may lie between them, and is left out. */
function selectItemsOfRun(items: TimelineItem[], segments: SessionOutlineSegment[], run: string): TimelineItem[] {
  const ranges: { start: number; end: number }[] = [];
  for (const [index, segment] of segments.entries()) {
    if (segment.run === run) ranges.push({ start: segment.firstSeq, end: segments[index + 1]?.firstSeq ?? Infinity });
  }
  return items.filter(({ seq }) => ranges.some(({ start, end }) => seq >= start && seq < end));
}

function Session({ detail, route: rawRoute, tick }: Props & { detail: SessionPageData }): ReactNode {
  const { id, segments, title } = detail;
  const log = useLog(id, detail.seq);
  const runs = segments.filter(({ run }, index) => run !== segments[index - 1]?.run);
  const chosen = chooseRun(runs, rawRoute.run);
  const run = chosen?.run ?? "";
  const firstSeq = chosen?.firstSeq ?? 0;
  const items = selectItemsOfRun(log.items, segments, run);
  const findRun = (seq: number): string => segments.findLast((segment) => segment.firstSeq <= seq)?.run ?? "";
  const route = { ...rawRoute, id };
  useEffect(() => {
    document.title = `${plain(title) || id} · Qi`;
  }, [title, id]);
  useEffect(() => {
    // A Run that is selected in the URL may start before the loaded events, so load back to its start.
    if (rawRoute.run && !log.loading && !log.error) void log.loadBackTo(firstSeq - 1);
  });
  return (
    <>
      <main>
        <Header detail={detail} />
        <Tabs route={{ ...route, search: undefined }} names={TABS} />
        {RUN_TABS.includes(route.tab) && chosen && <RunChooser runs={runs} chosen={chosen} log={log} route={route} />}
        <LogState log={log} />
        {route.tab === "story" && (
          <RunTimeline
            key={run}
            log={log}
            route={{ ...route, run }}
            items={items}
            prompt={chosen?.prompt ?? ""}
            isFullyLoaded={log.unloadedCount < firstSeq}
            isLastRun={run === segments.at(-1)?.run}
          />
        )}
        {route.tab === "changes" &&
          (run ? <Changes session={id} run={run} version={`${detail.status} ${segments.length}`} /> : <Empty />)}
        {route.tab === "evidence" && <Evidence log={log} route={route} findRun={findRun} />}
        {route.tab === "charts" && (
          <Charts steps={items.flatMap(({ entry }) => (entry.kind === "step" ? entry : []))} />
        )}
        {route.tab === "plans" && <Plans log={log} detail={detail} />}
        {route.tab === "children" && <Children log={log} tick={tick} />}
        {route.tab === "memory" && <SessionMemory session={id} version={tick} />}
        {route.tab === "events" && <Events log={log} route={route} />}
      </main>
      {route.action && <Inspector log={log} route={route} id={route.action} />}
    </>
  );
}

interface RunChooserProps {
  /** The first segment of each Run. A Run appears again if it was resumed after another Run. */
  runs: SessionOutlineSegment[];
  chosen: SessionOutlineSegment;
  log: SessionLog;
  route: Route;
}

function RunChooser({ runs, chosen, log, route }: RunChooserProps): ReactNode {
  const { label, say } = useWords();
  const rewinds = selectEventValues(log.events, "contextRewound");
  const distinct = runs.filter((each) => each === runs.find((other) => other.run === each.run));
  return (
    <>
      {runs.length > 1 && (
        <select
          aria-label={label("run")}
          value={chosen.run}
          onChange={({ target }): void => location.assign(linkTo({ ...route, run: target.value, action: undefined }))}
        >
          {distinct.map((each) => (
            <option key={each.run} value={each.run}>
              {[each.run, oneLine(each.title), isRewound(each, rewinds) && say("rewoundMark")]
                .filter(Boolean)
                .join(" · ")}
            </option>
          ))}
        </select>
      )}
      {isRewound(chosen, rewinds) && <p className="notice caution">{say("runWasRewound")}</p>}
    </>
  );
}

/** Says if the log could not be loaded, or has only been loaded in part. */
function LogState({ log }: { log: SessionLog }): ReactNode {
  const { label } = useWords();
  const isPartial = log.unloadedCount > 0 && !log.loading && log.events.length > EVENTS_PER_LOAD;
  return (
    <>
      {log.error && <LoadingOrError error={log.error} />}
      {isPartial && (
        <p className="notice">
          {label("partial", log.events.length)}{" "}
          <button type="button" onClick={(): void => void log.loadBackTo(log.unloadedCount - EVENTS_PER_LOAD)}>
            {label("more")}
          </button>
        </p>
      )}
    </>
  );
}

function Header({ detail }: { detail: SessionPageData }): ReactNode {
  const { say, label } = useWords();
  const { id, title, project, workspace, parent, archived, runs, usage, costUsd, updatedAtMs } = detail;
  return (
    <header>
      <p className="crumbs">
        <a href={linkTo({ kind: "p", id: encodeURIComponent(project) })} title={workspace}>
          {plain(workspaceName(workspace))}
        </a>{" "}
        / <code>{id}</code>
      </p>
      <h1>
        {plain(title) || label("untitled")} {runs > 0 && <Status {...detail} />}{" "}
        {archived && <Chip>{label("archived")}</Chip>}
      </h1>
      <Facts
        of={[
          ["runs", runs],
          ["tokens", usage?.input && abbreviateNumber(usage.input + usage.output)],
          ["cached", usage?.input && `${Math.round((100 * usage.cached) / usage.input)}%`],
          ["cost", usage?.input && (costUsd === undefined ? say("costUnknown") : formatDollars(costUsd))],
          ["updated", formatToMinute(updatedAtMs)],
          ["childOf", parent && <a href={linkTo({ kind: "s", id: parent })}>{parent}</a>],
        ]}
      />
    </header>
  );
}
