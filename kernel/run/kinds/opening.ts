import type { EventBody } from "../../../proto/domain/events.ts";
import type { RunStarted } from "../../../proto/gen/qi/v1/events.ts";
import type { DriveRequest } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Authority, Check } from "../../../proto/gen/qi/v1/types.ts";
import type { Session } from "../../session/session.ts";

/** The input of each kind's `open…Run` function, for Runs in which the model has a task. */
export interface OpeningRequest {
  session: Session;
  request: DriveRequest;
  authority: Authority;
  checks: Check[];
}

/** What that function returns: the parts of the Run's start that depend on its kind. */
export interface Opening {
  prompt: string;
  resume: boolean;
  /** The Run's kind, and any settings that differ from the usual. */
  settings: Partial<RunStarted> & Pick<RunStarted, "kind">;
  /** These are committed ahead of the start. */
  events?: EventBody[];
  /** The model starts with none of the earlier conversation. */
  startsAfresh?: boolean;
  /** What the runtime tells the model beside the prompt. */
  note?: string;
}
