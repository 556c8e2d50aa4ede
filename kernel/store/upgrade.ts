// Reads the events of older logs as today's. The stored bytes never change, since the log's hashes cover them.
import type { RunKind } from "../../proto/domain/run-kinds.ts";
import { Event, type RunStarted } from "../../proto/gen/qi/v1/events.ts";
import { Format1Event, Format1RunStart } from "../../proto/gen/qi/v1/log_format_1.ts";

export function decodeEvent(bytes: Buffer): Event {
  const event = Event.decode(bytes);
  const { body } = event;
  if ((body?.$case === "runStarted" || body?.$case === "runResumed") && !body.value.kind)
    upgradeRunStart(body.value, Format1Event.decode(bytes)[body.$case] ?? Format1RunStart.create());
  return event;
}

function upgradeRunStart(run: RunStarted, stored: Format1RunStart): void {
  run.kind = kindInFormat1(run, stored);
  // Format 1 left out a cost of 0, and had no way to say that the cost was unknown.
  if (run.continuation) run.continuation.spentUsd ??= 0;
}

function kindInFormat1({ prompt }: RunStarted, { userOperation, goal, workflow, script }: Format1RunStart): RunKind {
  if (userOperation) {
    const { compact, preface, ...undo } = userOperation;
    if (compact) return { $case: "compact", value: compact };
    if (preface) return { $case: "command", value: { call: undo.call, command: prompt.slice("!".length) } };
    return { $case: "undo", value: undo };
  }
  if (goal) return { $case: "goal", value: goal };
  if (workflow) return { $case: "workflow", value: workflow };
  if (script) return { $case: "bestOf", value: { call: script.calls[0] } };
  return { $case: "prompted", value: {} };
}
