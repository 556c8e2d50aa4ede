// OpenTelemetry spans for Actions. A request carries a Trace only if its Run asked for traces, and
// until one does, none of OpenTelemetry is loaded.
import type { Trace } from "../gen/qi/v1/types.ts";
import type { ServiceName } from "../sys/paths.ts";
import { logError } from "./errors.ts";
import type { Span } from "./span.ts";

/** Records a span that ends now. */
export function recordSpan(trace: Trace | undefined, span: Span): void {
  if (!trace) return;
  const endMs = Date.now();
  import("./trace-export.ts").then(({ exportSpan }) => exportSpan(trace, span, endMs)).catch(logError);
}

/** Runs the work, and records a span that lasts until it has returned or its promise has settled. */
export function traced<T>(trace: Trace | undefined, service: ServiceName, name: string, work: () => T): T {
  if (!trace) return work();
  const startMs = Date.now();
  const end = (): void => recordSpan(trace, { service, name, startMs });
  const result = work();
  if (result instanceof Promise) result.then(end, end);
  else end();
  return result;
}
