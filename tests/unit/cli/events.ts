// Short ways to write a Session's events. Each helper returns a list of them, and a second passes between two events.
import { Event } from "../../../proto/gen/qi/v1/events.ts";

export const SESSION = "abc123";

export function event($case: string, value: object = {}) {
  return [{ $case, value }];
}

export function logOf(...parts: object[][]) {
  return parts.flat().map((body, index) => Event.create({ seq: index + 1, timeMs: 1000 * (index + 1), body }));
}

export function started(prompt: string, { options = {}, ...rest } = {}) {
  return event("runStarted", {
    run: "r1",
    prompt,
    kind: { $case: "prompted", value: {} },
    options: { provider: "p", model: "m", mode: "agent", ...options },
    authority: { mode: "agent", sandbox: "local" },
    ...rest,
  });
}

export function step(number: number, text: string, rest = {}) {
  return [...event("stepStarted", { step: number }), ...event("stepCompleted", { step: number, text, ...rest })];
}

export function action(tool: string, capability: string, summary: string, result: object, proposed = {}) {
  const prepared = { capability, summary, resources: [{ name: summary, capability }] };
  return [
    ...event("actionProposed", { action: "a1", tool, by: "model", ...proposed }),
    ...event("actionDecided", { action: "a1", prepared, decision: { grant: {} } }),
    ...event("actionStarted", { action: "a1", tool }),
    ...event("actionSettled", { action: "a1", tool, result: { outcome: "completed", ...result } }),
  ];
}

export function check(command: string, exitCode: number, output = "") {
  const passed = exitCode === 0;
  const result = { outcome: passed ? "completed" : "failed", exitCode, output };
  return [
    ...action("verify", "verify", command, result, { by: "runtime", check: "c1" }),
    ...event("evidenceRecorded", { check: "c1", command, passed, exitCode }),
  ];
}

export function changed(files: Record<string, string>) {
  const changes = Object.entries(files).map(([path, kind]) => ({ path, kind }));
  return event("workspaceDiffed", { changes, changed: changes.length });
}

export function ended(status: string, rest = {}) {
  return event("runEnded", { run: "r1", status, ...rest });
}
