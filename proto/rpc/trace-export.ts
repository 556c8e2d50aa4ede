// Sends spans to an OpenTelemetry collector. This module is a bundle of its own, which the first span loads.
import { randomBytes } from "node:crypto";
import { trace as api, ROOT_CONTEXT, TraceFlags, type Tracer } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import type { Trace } from "../gen/qi/v1/types.ts";
import type { Span } from "./span.ts";

const tracersByEndpoint = new Map<string, Tracer>();
/**
 * The tracers' id generator gives these to the next span. The ids of an Action's own span follow from the Action's id,
 * so they outlast a restart.
 */
let nextIds = { traceId: "", spanId: "" };

export function exportSpan(
  { endpoint, id }: Trace,
  { service, name, startMs, attributes, root }: Span,
  endMs: number,
): void {
  const actionSpan = { traceId: id, spanId: id.slice(0, 16), traceFlags: TraceFlags.SAMPLED, isRemote: true };
  nextIds = root ? actionSpan : { traceId: id, spanId: randomBytes(8).toString("hex") };
  const tracer = tracersByEndpoint.get(endpoint) ?? createTracer(endpoint, service);
  tracersByEndpoint.set(endpoint, tracer);
  const context = root ? ROOT_CONTEXT : api.setSpanContext(ROOT_CONTEXT, actionSpan);
  tracer.startSpan(name, { startTime: new Date(startMs), attributes }, context).end(new Date(endMs));
}

function createTracer(endpoint: string, service: string): Tracer {
  const exporter = new OTLPTraceExporter({ url: `${endpoint.replace(/\/$/, "")}/v1/traces` });
  return new BasicTracerProvider({
    resource: resourceFromAttributes({ "service.name": `qi-${service}` }),
    idGenerator: { generateTraceId: (): string => nextIds.traceId, generateSpanId: (): string => nextIds.spanId },
    spanProcessors: [new BatchSpanProcessor(exporter, { scheduledDelayMillis: 200 })],
  }).getTracer("qi");
}
