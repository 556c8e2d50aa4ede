import type { Trace } from "../proto/gen/qi/v1/types.ts";
import { sha256 } from "../proto/runtime/hash.ts";
import { recordSpan } from "../proto/runtime/trace.ts";
import type { Body } from "./core/state.ts";

/** The kernel's span for each Action of a traced Run, from its first request to its settlement. */
export class Spans {
  readonly #endpoint: string;
  readonly #session: string;
  readonly #begunAtMs = new Map<string, number>();

  constructor(endpoint: string, session: string) {
    this.#endpoint = endpoint;
    this.#session = session;
  }

  /** The id follows from the Action's name, so one trace holds all of it across a restart. */
  of(action: string): Trace {
    if (!this.#begunAtMs.has(action)) this.#begunAtMs.set(action, Date.now());
    return { endpoint: this.#endpoint, id: sha256(`${this.#session} ${action}`).slice(0, 32) };
  }

  committed(events: readonly Body[]): void {
    for (const { $case, value } of events) {
      if ($case !== "actionSettled") continue;
      const trace = this.of(value.action);
      const attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": value.tool,
        "gen_ai.tool.call.id": value.action,
        "gen_ai.conversation.id": this.#session,
        "qi.outcome": value.result?.outcome ?? "",
      };
      const startMs = this.#begunAtMs.get(value.action) ?? 0;
      this.#begunAtMs.delete(value.action);
      recordSpan(trace, { service: "kernel", name: `execute_tool ${value.tool}`, startMs, attributes, root: true });
    }
  }
}
