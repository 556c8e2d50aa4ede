// The JSON that scripts depend on. Fields may be added; none may go or change.
import type { Event, RunEnded } from "../../proto/gen/qi/v1/events.ts";
import type { SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";
import { type RunReason, Usage } from "../../proto/gen/qi/v1/types.ts";

export function eventType({ body }: Event): string {
  return body?.$case.replace(/[A-Z]/, (letter) => `.${letter.toLowerCase()}`) ?? "unknown";
}

export function eventJson(session: string, event: Event): object {
  const head = { seq: event.seq, type: eventType(event), session, time: new Date(event.timeMs).toISOString() };
  const { body } = event;
  switch (body?.$case) {
    case "actionSettled": {
      const { action, tool, result } = body.value;
      return { ...head, action, tool, ...result, code: result?.code || undefined };
    }
    case "stepCompleted":
    case "contextCompacted":
      return { ...head, ...body.value, costUsd: body.value.costUsd ?? null };
    case "runEnded":
      return { ...head, ...body.value, reason: reasonJson(body.value.reason), costUsd: body.value.costUsd ?? null };
    case "runStopping":
      return { ...head, ...body.value, reason: reasonJson(body.value.reason) };
    default:
      return { ...head, ...body?.value };
  }
}

/** `next` is the command that a person should type, if there is one. */
export function resultJson(session: string, ended: RunEnded, next: string | undefined): object {
  const { status, reason, verified, text, steps, usage = Usage.create(), message, missing, openTodos } = ended;
  return {
    type: "result",
    session,
    status,
    reason: reasonJson(reason),
    verified,
    text,
    steps,
    usage,
    costUsd: ended.costUsd ?? null,
    message,
    missing,
    openTodos,
    next: next ?? null,
  };
}

export function sessionJson({ createdAtMs, updatedAtMs, reason, ...rest }: SessionSummary): object {
  return {
    ...rest,
    reason: reasonJson(reason),
    created: new Date(createdAtMs).toISOString(),
    updated: new Date(updatedAtMs).toISOString(),
  };
}

function reasonJson(reason: RunReason): string | null {
  return reason === "no_reason" ? null : reason;
}
