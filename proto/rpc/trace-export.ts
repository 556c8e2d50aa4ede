import { randomBytes } from "node:crypto";
import { trace as api, ROOT_CONTEXT, TraceFlags, type Tracer } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import type { Trace } from "../gen/qi/v1/types.ts";
import type { Span } from "./trace.ts";

const tracers = new Map<string, Tracer>();
/** The ids of the span being made. An Action's follow from its name, so they outlast a restart. */
let ids = { traceId: "", spanId: "" };

export function exportSpan(
  { endpoint, id }: Trace,
  { service, name, startMs, attributes, root }: Span,
  endMs: number,
): void {
  const parent = { traceId: id, spanId: id.slice(0, 16), traceFlags: TraceFlags.SAMPLED, isRemote: true };
  ids = root ? parent : { traceId: id, spanId: randomBytes(8).toString("hex") };
  const tracer = tracers.get(endpoint) ?? createTracer(endpoint, service);
  tracers.set(endpoint, tracer);
  const context = root ? ROOT_CONTEXT : api.setSpanContext(ROOT_CONTEXT, parent);
  tracer.startSpan(name, { startTime: new Date(startMs), attributes }, context).end(new Date(endMs));
}

function createTracer(endpoint: string, service: string): Tracer {
  const exporter = new OTLPTraceExporter({ url: `${endpoint.replace(/\/$/, "")}/v1/traces` });
  return new BasicTracerProvider({
    resource: resourceFromAttributes({ "service.name": `qi-${service}` }),
    idGenerator: { generateTraceId: (): string => ids.traceId, generateSpanId: (): string => ids.spanId },
    spanProcessors: [new BatchSpanProcessor(exporter, { scheduledDelayMillis: 200 })],
  }).getTracer("qi");
}
