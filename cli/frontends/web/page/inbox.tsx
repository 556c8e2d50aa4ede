// The start page: what needs the user in any project, what is running, and what has ended since they looked.
import { type ReactNode, use, useState } from "react";
import { InboxEntry } from "../../../../proto/gen/qi/v1/kernel.ts";
import { toInboxRow } from "../../../view/inbox.ts";
import { oneLine, plain } from "../../../view/text.ts";
import type { InboxData } from "../page-data.ts";
import { useData } from "./api.ts";
import { ControlContext, useSender } from "./control.ts";
import { Controls } from "./controls.tsx";
import {
  Empty,
  formatToMinute,
  LoadingOrError,
  NextCommand,
  PullRequestLink,
  Section,
  StandingChip,
  workspaceName,
} from "./parts.tsx";
import { linkTo } from "./route.ts";
import { useWords } from "./words.ts";

const MAX_TEXT_CHARS = 400;
const FIRST_ROWS = 100;

/** `tick` is a counter that increases whenever the data should be refetched. */
export function InboxPage({ tick }: { tick: number }): ReactNode {
  const { label } = useWords();
  const { data, error } = useData<InboxData>("/page/inbox", tick);
  if (!data)
    return (
      <main>
        <LoadingOrError error={error} />
      </main>
    );
  const { entries, running, noticeProblem } = data;
  const needy = entries.filter(({ needsYou }) => needsYou);
  const ended = entries.filter(({ needsYou }) => !needsYou);
  return (
    <main>
      <header>
        <h1>{label("inbox")}</h1>
        {noticeProblem && <p className="notice caution">{label("noticeProblem", plain(noticeProblem))}</p>}
      </header>
      {entries.length === 0 && (
        <Empty>
          {label("inboxEmpty")} <a href="#/sessions">{label("allSessions")}</a>
        </Empty>
      )}
      <Entries title={label("needsYou")} entries={needy} />
      <Entries title={label("runningNow")} entries={running.map((session) => InboxEntry.create({ session }))} />
      <Entries title={label("endedSince")} entries={ended} aside={<MarkRead />} />
    </main>
  );
}

function MarkRead(): ReactNode {
  const { label } = useWords();
  const { canControl } = use(ControlContext);
  const { send, isBusy, error } = useSender("/page/control/inbox");
  if (!canControl) return null;
  return (
    <button type="button" disabled={isBusy} onClick={(): void => void send({})}>
      {error ?? label("markRead")}
    </button>
  );
}

function Entries({ title, entries, aside }: { title: string; entries: InboxEntry[]; aside?: ReactNode }): ReactNode {
  const { label } = useWords();
  const [count, setCount] = useState(FIRST_ROWS);
  if (entries.length === 0) return null;
  return (
    <Section title={`${title} (${entries.length})`} aside={aside}>
      {entries.slice(0, count).map((entry) => (
        <Entry key={entry.session?.id ?? `${entry.occurrence?.watcher} ${entry.occurrence?.timeMs}`} entry={entry} />
      ))}
      {entries.length > count && (
        <button type="button" onClick={(): void => setCount(count * 3)}>
          {label("moreOf", entries.length - count)}
        </button>
      )}
    </Section>
  );
}

function Entry({ entry }: { entry: InboxEntry }): ReactNode {
  const { label, language } = useWords();
  const { canControl } = use(ControlContext);
  // The controls of each entry read its log, so they are loaded only when they are opened.
  const [isOpen, setOpen] = useState(false);
  const row = toInboxRow(entry, language);
  const { session, needsYou } = entry;
  const title = oneLine(row.title) || label("untitled");
  const isLive = session?.status === "running";
  const canRespond = canControl && session && (isLive || session.status === "parked");
  const isAsking = Boolean(session?.asking) || session?.reason === "question";
  return (
    <article className="card entry">
      <div className="heading">
        <h3>{session ? <a href={linkTo({ kind: "s", id: row.session })}>{title}</a> : title}</h3>
        <StandingChip standing={row} isLive={isLive && !needsYou} />
      </div>
      <p className="quiet small" title={row.workspace}>
        {plain(workspaceName(row.workspace))} · {formatToMinute(row.timeMs)}
      </p>
      {row.text && !(isOpen && isAsking) && <p>{oneLine(row.text, MAX_TEXT_CHARS)}</p>}
      <PullRequestLink url={row.pullRequest} />
      {isOpen && canRespond && <Controls session={session} showsEvidence />}
      {(row.next || canRespond) && (
        <div className="footing">
          <NextCommand command={row.next} />
          {canRespond && (
            <button
              type="button"
              className={needsYou && !isOpen ? "primary" : ""}
              onClick={(): void => setOpen(!isOpen)}
            >
              {isOpen ? label("close") : label(needsYou ? "respond" : "direct")}
            </button>
          )}
        </div>
      )}
    </article>
  );
}
