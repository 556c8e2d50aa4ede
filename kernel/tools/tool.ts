// The kernel's own tools only read a Session's log, append to it, or start child Sessions. They skip the journal and
// run again after a crash, so running one twice has to be harmless.
import type * as z from "zod";
import type { EventBody } from "../../proto/domain/events.ts";
import type { CallDeclaration, ToolDefinition } from "../../proto/domain/tool.ts";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { ProgramInput, ProgramOutput } from "../../proto/gen/qi/v1/executor.ts";
import {
  type ModelFault,
  type Reply,
  Resource,
  type Result,
  type RunOptions,
  type ToolCall,
} from "../../proto/gen/qi/v1/types.ts";
import type { ExchangeStream } from "../../proto/rpc/streams.ts";
import type { Session } from "../session/session.ts";
import type { SeparateRequest } from "../step/conversation.ts";
import type { ChildReport, ChildTasks } from "./child-tasks.ts";

/** This is the resource for a call that touches only its own Session. */
export const OWN_SESSION: Resource = Resource.create({ kind: "artifacts", name: "session" });

export interface Tool<Parameters extends z.ZodObject = z.ZodObject> extends ToolDefinition<RunOptions, Parameters> {
  declare(args: z.infer<Parameters>): Declared;
}

/** Without `resources`, the call touches only its own Session. A call that only asks the user has no function to run. */
export type Declared = Omit<CallDeclaration, "resources"> &
  Partial<Pick<CallDeclaration, "resources">> & {
    /** It throws a Refusal for a mistake that the model can mend. */
    run?(context: ToolContext): ToolOutcome | Promise<ToolOutcome>;
  };

export interface ToolContext {
  action: string;
  /** It is aborted when the call's result is no longer wanted. */
  signal: AbortSignal;
  /** It is aborted when the Run is to stop. The call should then wind up and still give a result. */
  stopping: AbortSignal;
  /** `ledger` has the facts that outlast a compaction, such as todos, and `gauge` measures the context window's use. */
  session: Pick<
    Session,
    "ref" | "state" | "history" | "ledger" | "gauge" | "transcript" | "log" | "directory" | "memoryOwner" | "secrets"
  >;
  settings: RunStarted;
  options: RunOptions;
  /** Waits until something is true of the Session. */
  until(isTrue: () => boolean): Promise<void>;
  runChildren(tasks: ChildTasks): Promise<ChildReport[]>;
  /** Asks the model in use, with no tools and nothing of the conversation. */
  askModel(request: SeparateRequest): Promise<Reply | ModelFault>;
  /** Opens a stream on which the executor will run this call as a program, once it is sent `start`. */
  openProgram(): { stream: ExchangeStream<ProgramInput, ProgramOutput>; start: ProgramInput };
  /** Proposes a call that the program makes, as an Action of its own. */
  proposeCall(call: ToolCall): void;
}

/** `events` are committed with the settlement. */
export type ToolOutcome = { output: string; events?: EventBody[] } | { failure: Result };

export function defineTool<Parameters extends z.ZodObject>(tool: Tool<Parameters>): Tool {
  return tool;
}
