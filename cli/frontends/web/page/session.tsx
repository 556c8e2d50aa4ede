import { type ReactNode, useEffect } from "react";
import { isInConversation } from "../../../../proto/domain/rewinds.ts";
import { clock, compact, dollars, oneLine, plain } from "../../../view/text.ts";
import type { Detail } from "../shapes.ts";
import { useData } from "./api.ts";
import { Charts } from "./charts.tsx";
import { Events } from "./events.tsx";
import { Inspector } from "./inspector.tsx";
import { MORE_EVENTS, useLog, valuesOf } from "./log.ts";
import { Chip, Empty, Facts, nameOf, Status, Tabs, Waiting } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { Story } from "./story.tsx";
import { useWords } from "./words.ts";
import { Changes, Children, Evidence, Plans, SessionMemory } from "./work.tsx";

const TABS = ["story", "changes", "evidence", "charts", "plans", "children", "memory", "events"] as const;
const OF_ONE_RUN: readonly string[] = ["story", "changes", "charts"];

interface Props {
  route: Route;
  /** Goes up when any Session changes, and with time. */
  tick: number;
}

export function SessionPage({ route, tick }: Props): ReactNode {
  const { data, error } = useData<Detail>(`/page/sessions/${route.id}`, tick);
  const tab = TABS.find((each) => each === route.tab) ?? "story";
  return data ? (
    <Session key={data.id} detail={data} route={{ ...route, tab }} tick={tick} />
  ) : (
    <Waiting error={error} />
  );
}

function Session({ detail, route: given, tick }: Props & { detail: Detail }): ReactNode {
  const { label, say } = useWords();
  const { id, segments, title } = detail;
  const log = useLog(id, detail.seq);
  const runs = segments.filter(({ run }, index) => run !== segments[index - 1]?.run);
  const first =
    runs.find(({ run }) => run === given.run) ??
    runs.findLast(({ userOperation, ended }) => !userOperation || !ended) ??
    runs.at(-1);
  const [run, from] = [first?.run ?? "", first?.firstSeq ?? 0];
  // A Run that is resumed after an undo has more than one stretch, with that between them.
  const spans = segments.flatMap((each, index) =>
    each.run === run ? [[each.firstSeq, segments[index + 1]?.firstSeq ?? Infinity] as const] : [],
  );
  const items = log.items.filter(({ seq }) => spans.some(([start, end]) => seq >= start && seq < end));
  const route = { ...given, id };
  const rewinds = valuesOf(log.events, "contextRewound");
  const isRewound = ({ userOperation, prompt, firstSeq }: Detail["segments"][number]): boolean =>
    (!userOperation || prompt !== "") && !isInConversation(rewinds, firstSeq);
  useEffect(() => {
    document.title = `${plain(title) || id} · Qi`;
  }, [title, id]);
  useEffect(() => {
    if (given.run && !log.loading && !log.error) void log.reach(from - 1);
  });
  return (
    <>
      <main>
        <Header detail={detail} />
        <Tabs route={{ ...route, search: undefined }} names={TABS} />
        {OF_ONE_RUN.includes(route.tab) && runs.length > 1 && (
          <select
            aria-label={label("run")}
            value={run}
            onChange={({ target }): void => location.assign(linkTo({ ...route, run: target.value, action: undefined }))}
          >
            {runs
              .filter((each) => each === runs.find((other) => other.run === each.run))
              .map((each) => (
                <option key={each.run} value={each.run}>
                  {[each.run, oneLine(each.title), isRewound(each) && say("rewoundMark")].filter(Boolean).join(" · ")}
                </option>
              ))}
          </select>
        )}
        {OF_ONE_RUN.includes(route.tab) && first && isRewound(first) && (
          <p className="notice caution">{say("runWasRewound")}</p>
        )}
        {log.error && <Waiting error={log.error} />}
        {log.skipped > 0 && !log.loading && log.events.length > MORE_EVENTS && (
          <p className="notice">
            {label("partial", log.events.length)}{" "}
            <button type="button" onClick={(): void => void log.reach(log.skipped - MORE_EVENTS)}>
              {label("more")}
            </button>
          </p>
        )}
        {route.tab === "story" && (
          <Story
            key={run}
            log={log}
            route={{ ...route, run }}
            items={items}
            prompt={first?.prompt ?? ""}
            whole={log.skipped < from}
            last={run === segments.at(-1)?.run}
          />
        )}
        {route.tab === "changes" &&
          (run ? <Changes session={id} run={run} version={`${detail.status} ${segments.length}`} /> : <Empty />)}
        {route.tab === "evidence" && (
          <Evidence
            log={log}
            route={route}
            runAt={(seq): string => segments.findLast(({ firstSeq }) => firstSeq <= seq)?.run ?? ""}
          />
        )}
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

function Header({ detail }: { detail: Detail }): ReactNode {
  const { say, label } = useWords();
  const { id, title, project, workspace, parent, archived, runs, usage, costUsd, updatedAtMs } = detail;
  return (
    <header>
      <p className="crumbs">
        <a href={linkTo({ kind: "p", id: encodeURIComponent(project) })} title={workspace}>
          {plain(nameOf(workspace))}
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
          ["tokens", usage?.input && compact(usage.input + usage.output)],
          ["cached", usage?.input && `${Math.round((100 * usage.cached) / usage.input)}%`],
          ["cost", usage?.input && (costUsd === undefined ? say("costUnknown") : dollars(costUsd))],
          ["updated", clock(updatedAtMs).slice(0, -3)],
          ["childOf", parent && <a href={linkTo({ kind: "s", id: parent })}>{parent}</a>],
        ]}
      />
    </header>
  );
}
