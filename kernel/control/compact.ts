// A compaction that a person asks for: a Run of its own, since a summary needs a key and can be cancelled.
import { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import type { Input } from "../core/record.ts";
import type { Session } from "../session.ts";

export function compactInput({ transcript }: Session, { request, options, compact }: DriveRequest): Input {
  if (!transcript.entries.some(({ message }) => message.role === "assistant"))
    throw new Refusal("There is nothing to compact yet.");
  const settings = RunStarted.create({ request, options, errand: { compacts: compact } });
  return { kind: "start", settings, resume: false, preamble: [] };
}
