// In the tests' build, this takes the place of proto/sys/failpoints.ts. It calls the handlers that lie beside the bundles.
import { createRequire } from "node:module";

const { handlers, data } = createRequire(import.meta.url)("./failpoints.cjs");

export function failpoint(name: string, details?: unknown) {
  handlers[name]?.(details, data);
}

export function overridable(name: string, value: unknown) {
  return handlers[name] ? handlers[name](value, data) : value;
}
