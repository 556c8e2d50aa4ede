import { type ReactNode, useState } from "react";
import type { Event } from "../../../../proto/gen/qi/v1/events.ts";
import { describeEvent } from "../../../view/event-lines.ts";
import { eventJson, eventType } from "../../../view/json.ts";
import { escapeInvisibleCharacters, formatTime, oneLine } from "../../../view/text.ts";
import type { SessionLog } from "./log.ts";
import { Output } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { useWords } from "./words.ts";

const FIRST_SHOWN_EVENTS = 200;

/** Lists the log's raw events, newest last. */
export function Events({ log, route }: { log: SessionLog; route: Route }): ReactNode {
  const { label } = useWords();
  const [count, setCount] = useState(FIRST_SHOWN_EVENTS);
  const query = route.search?.toLowerCase();
  const events = log.events.filter(
    (event) => !query || `${eventType(event)} ${describeEvent(event)}`.toLowerCase().includes(query),
  );
  return (
    <div className="story">
      <input
        type="search"
        placeholder={label("filter")}
        aria-label={label("filter")}
        defaultValue={route.search}
        onChange={({ target }): void => location.replace(linkTo({ ...route, search: target.value }))}
      />
      {events.length > count && (
        <button type="button" onClick={(): void => setCount(count * 3)}>
          {label("earlier")}
        </button>
      )}
      <div className="card">
        {events.slice(-count).map((event) => (
          <EventRow key={event.seq} session={log.id} event={event} />
        ))}
      </div>
    </div>
  );
}

function EventRow({ session, event }: { session: string; event: Event }): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <details className="event" onToggle={({ currentTarget }): void => setOpen(currentTarget.open)}>
      <summary>
        <span className="quiet">{event.seq}</span>
        <span className="quiet">{formatTime(event.timeMs).slice("YYYY-MM-DD ".length)}</span>
        <b>{eventType(event)}</b>
        <span className="grows">{oneLine(describeEvent(event))}</span>
      </summary>
      {open && <Output text={escapeInvisibleCharacters(JSON.stringify(eventJson(session, event), null, 2))} />}
    </details>
  );
}
