// A compaction that the user asks for is a Run of its own, since its summary needs a key and can be cancelled.
import { refusal } from "../../../proto/domain/problems/index.ts";
import { type Compacting, RunStarted } from "../../../proto/gen/qi/v1/events.ts";
import type { DriveRequest } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Input } from "../../core/inputs.ts";
import type { Session } from "../../session/session.ts";

export function startCompaction({ transcript }: Session, { request, options }: DriveRequest, value: Compacting): Input {
  if (!transcript.entries.some(({ message }) => message.role === "assistant")) throw refusal("nothingToCompact");
  const settings = RunStarted.create({ request, options, kind: { $case: "compact", value } });
  return { kind: "start", settings, resume: false, preamble: [] };
}
