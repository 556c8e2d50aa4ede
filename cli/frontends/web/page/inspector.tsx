// One Action: what it was, why it was allowed, and what the journal says.
import type { ReactNode } from "react";
import type { Event } from "../../../../proto/gen/qi/v1/events.ts";
import { argumentsOf } from "../../../client/actions.ts";
import type { EffectJson } from "../../../view/json.ts";
import { MARKS } from "../../../view/marks.ts";
import { clock, revealHidden } from "../../../view/text.ts";
import { useData } from "./api.ts";
import { type SessionLog, valuesOf } from "./log.ts";
import { Chip, Diff, Empty, Facts, Output, Pictures, Section, Waiting } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { useWords } from "./words.ts";

export function Inspector({ log, route, id }: { log: SessionLog; route: Route; id: string }): ReactNode {
  const { say, label } = useWords();
  const events = log.events.filter(({ body }) => body && "action" in body.value && body.value.action === id);
  const [proposed] = valuesOf(events, "actionProposed");
  const [settled] = valuesOf(events, "actionSettled");
  const result = settled?.result;
  const [mark, tone] = MARKS[result?.outcome ?? "unsettled"];
  const given = Object.entries(proposed ? argumentsOf(proposed) : {});
  return (
    <aside className="inspector">
      <header>
        <h2>
          {revealHidden(proposed?.tool ?? "")} <span className="quiet">{id}</span>
        </h2>
        {result && result.outcome !== "unsettled" && <Chip tone={tone}>{`${mark} ${say(result.outcome)}`}</Chip>}
        <a className="button" href={linkTo({ ...route, action: undefined })}>
          {label("close")}
        </a>
      </header>
      {proposed ? (
        <>
          <Why events={events} />
          <Section title={label("journal")}>
            <Journal path={`/page/sessions/${log.id}/journal/${encodeURIComponent(id)}`} version={events.length} />
          </Section>
          <Section title={label("arguments")}>
            <Output
              text={revealHidden(
                given
                  .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
                  .join("\n") || proposed.arguments,
              )}
            />
          </Section>
          {result && (
            <Section title={label("output")} aside={result.code && <Chip>{result.code}</Chip>}>
              <Output text={result.output} />
              {result.diff && <Diff text={result.diff} />}
              <Pictures session={log.id} images={result.images} />
            </Section>
          )}
        </>
      ) : (
        <Empty>{label(log.loading ? "loading" : "notLoaded")}</Empty>
      )}
    </aside>
  );
}

function Why({ events }: { events: Event[] }): ReactNode {
  const { say, label } = useWords();
  const { decision, prepared } = valuesOf(events, "actionDecided").at(-1) ?? {};
  if (!decision) return <Empty>{label("undecided")}</Empty>;
  const answers = valuesOf(events, "actionAnswered").map(({ verdict, text }) => ({
    rule: label("person"),
    passed: verdict !== "refused",
    detail: [label(`verdict.${verdict}`), text].filter(Boolean).join(": "),
  }));
  const { kind = "no_kind", writable, network } = decision.grant?.claims?.sandbox ?? {};
  const commands = prepared?.resources.some((each) => ["command", "check", "tool"].includes(each.kind));
  const sandbox =
    kind === "local" || kind === "docker"
      ? [kind, label(writable ? "writable" : "readOnly"), label(network ? "network" : "noNetwork")].join(" · ")
      : kind === "host" && say(kind);
  return (
    <Section title={label(decision.grant ? "whyAllowed" : "whyDenied")}>
      <ol className="trace">
        {Object.entries([...decision.trace, ...answers]).map(([key, { rule, passed, detail }]) => (
          <li key={key}>
            <span className={`mark ${passed ? "good" : "bad"}`}>{passed ? "✓" : "✗"}</span>
            <b>{rule}</b>
            <span>{revealHidden(detail)}</span>
          </li>
        ))}
      </ol>
      <Facts
        of={[
          ["needs", prepared?.capability],
          [
            "touches",
            <code key="names" className="as-is">
              {revealHidden(prepared?.resources.map(({ name }) => name).join("\n") ?? "")}
            </code>,
          ],
          ["sandbox", commands && sandbox],
        ]}
      />
    </Section>
  );
}

function Journal({ path, version }: { path: string; version: number }): ReactNode {
  const { say, label } = useWords();
  const { data, error } = useData<EffectJson | null>(path, version);
  if (data === undefined) return <Waiting error={error} />;
  if (!data) return <p className="quiet">{label("unjournaled")}</p>;
  const { state, outcome, begun, settled, executor } = data;
  const at = (time: string | null): ReactNode => time && clock(Date.parse(time)) + time.slice(-5, -1);
  return (
    <Facts
      of={[
        ["state", state],
        ["outcome", outcome && outcome !== "unsettled" && say(outcome)],
        ["begun", at(begun)],
        ["settled", at(settled)],
        ["executor", executor?.slice(0, 8)],
      ]}
    />
  );
}
