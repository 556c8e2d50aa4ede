// OpenTelemetry spans for Actions. A request carries a Trace only if its Run asked for traces, and
// until one does, none of OpenTelemetry is loaded.
import type { Trace } from "../gen/qi/v1/types.ts";
import type { ServiceName } from "../sys/paths.ts";

export interface Span {
  service: ServiceName;
  name: string;
  startMs: number;
  /** Never content: no arguments, output or paths. */
  attributes?: Record<string, string>;
  /** The Action's own span, which is the parent of the others. */
  root?: boolean;
}

/** Records a span that ends now. */
export function recordSpan(trace: Trace | undefined, span: Span): void {
  if (!trace) return;
  const endMs = Date.now();
  void import("./trace-export.ts").then(({ exportSpan }) => exportSpan(trace, span, endMs));
}

export function traced<T>(trace: Trace | undefined, service: ServiceName, name: string, work: () => T): T {
  if (!trace) return work();
  const startMs = Date.now();
  const end = (): void => recordSpan(trace, { service, name, startMs });
  const result = work();
  if (result instanceof Promise) result.then(end, end);
  else end();
  return result;
}
