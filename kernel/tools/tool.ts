import type * as z from "zod";
import type { Question, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { Body } from "../core/state.ts";
import type { Session } from "../session.ts";

/** A tool that only reads the Session's log or appends to it. Like any read, it runs again after a crash. */
export interface Tool<Parameters extends z.ZodObject = z.ZodObject> {
  name: string;
  /** Every word is paid for in every request. */
  description: string;
  parameters: Parameters;
  /** It builds on what earlier calls of the Step appended. */
  inOrder?: boolean;
  offered?(options: RunOptions): boolean;
  declare(args: z.infer<Parameters>): Declared;
}

/** `run` throws a Refusal for what the model can mend. */
export type Declared = { summary: string } & (
  | { run(session: Session, options: RunOptions): Outcome | Promise<Outcome> }
  | { question: Question }
);

export interface Outcome {
  output: string;
  /** Committed with the settlement. */
  events?: Body[];
}

export function defineTool<Parameters extends z.ZodObject>(tool: Tool<Parameters>): Tool {
  return tool;
}
