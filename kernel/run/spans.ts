import type { EventBody } from "../../proto/domain/events.ts";
import type { Trace } from "../../proto/gen/qi/v1/types.ts";
import { recordSpan } from "../../proto/rpc/trace.ts";
import { sha256 } from "../../proto/sys/hash.ts";

/** The kernel's OpenTelemetry span for each Action of a traced Run, from its first request to its settlement. */
export class Spans {
  readonly #endpoint: string;
  readonly #session: string;
  readonly #startTimesMs = new Map<string, number>();

  constructor(endpoint: string, session: string) {
    this.#endpoint = endpoint;
    this.#session = session;
  }

  /** The trace's id follows from the Action's, so one trace holds all of the Action even across a restart. */
  traceOf(action: string): Trace {
    if (!this.#startTimesMs.has(action)) this.#startTimesMs.set(action, Date.now());
    return { endpoint: this.#endpoint, id: sha256(`${this.#session} ${action}`).slice(0, 32) };
  }

  /** Ends the span of each Action that these events settle. */
  endSettled(events: readonly EventBody[]): void {
    for (const { $case, value } of events) {
      if ($case !== "actionSettled") continue;
      const trace = this.traceOf(value.action);
      const attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": value.tool,
        "gen_ai.tool.call.id": value.action,
        "gen_ai.conversation.id": this.#session,
        "qi.outcome": value.result?.outcome ?? "",
      };
      const startMs = this.#startTimesMs.get(value.action) ?? 0;
      this.#startTimesMs.delete(value.action);
      recordSpan(trace, { service: "kernel", name: `execute_tool ${value.tool}`, startMs, attributes, root: true });
    }
  }
}
