import type { ServiceName } from "../sys/paths.ts";

/** One timed part of an Action, for OpenTelemetry. */
export interface Span {
  service: ServiceName;
  name: string;
  startMs: number;
  /** These never hold content, such as arguments, output or paths. */
  attributes?: Record<string, string>;
  /** This is the Action's own span, which is the parent of the others. */
  root?: boolean;
}
