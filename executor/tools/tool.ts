// The interface of the executor's tools. To add a tool, define it in a file of this folder and list it in index.ts.

import * as z from "zod";
import type { CallDeclaration, ToolDefinition } from "../../proto/domain/tool.ts";
import type { DeliveryFacts } from "../../proto/gen/qi/v1/delivery.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import type { FileIntent } from "../../proto/gen/qi/v1/journal.ts";
import type { LeaseCapability, Result } from "../../proto/gen/qi/v1/types.ts";
import type { Changes } from "../changes/changes.ts";
import type { Versions } from "../changes/store/versions.ts";
import type { McpServers } from "../mcp/servers.ts";
import type { CommandContext } from "../process/context.ts";
import type { Tasks } from "../process/tasks/tasks.ts";

export interface Tool<Parameters extends z.ZodObject = z.ZodObject> extends ToolDefinition<ToolOffer, Parameters> {
  /** This runs before authorization, so it must read no file's content and change nothing. */
  declare(args: z.infer<Parameters>, scope: Scope, known: Pick<ToolContext, "artifacts" | "servers">): DeclaredCall;
}

/** The facts about a Run that decide which tools and parameters the model is offered. */
export interface ToolOffer {
  capabilities: readonly LeaseCapability[];
  /** The languages that `shell` can run here, such as bash and python. */
  profiles: readonly string[];
  /** The Run's commands run in a sandbox. */
  sandboxed: boolean;
  extensions: Extensions;
  /** The MCP servers that have at least one item that the user has approved. */
  servers: readonly string[];
}

/**
 * What a call would touch, and how to carry it out. A file tool gives a plan instead of running, so that the journal
 * knows its intent beforehand.
 */
export type DeclaredCall = CallDeclaration & {
  /**
   * Selects, by the scope that they started in, the background tasks to stop first. Read-only ones are never stopped.
   */
  stopsTasks?(started: Scope): boolean;
  /** This call changes only parts of files, although other calls of its tool may not. */
  incremental?: boolean;
  /** The real path at which its command starts, if the call names one. */
  directory?: string;
} & (
    | {
        run(context: ToolContext): Promise<Result>;
        /** The result to report if the executor dies during the call. Without it, the outcome is indeterminate. */
        interrupted?: Result;
      }
    | { plan(context: ToolContext): Promise<FilePlan> }
  );

export interface FilePlan {
  files: FileIntent[];
  /** The call's result if `apply` succeeds. */
  expected: Result;
  apply(): Promise<void>;
}

/** What a granted call has to work with. */
export interface ToolContext extends CommandContext {
  changes: Changes;
  /** File contents by hash, for diffs and for recovering a torn write. */
  versions: Versions;
  tasks: Tasks;
  servers: McpServers;
  home: string;
  /** The Action's id. */
  action: string;
  /** The event that a hook runs for, as JSON. */
  subject: string;
  /** The hash of what the Session last read or wrote at each path. */
  seen: ReadonlyMap<string, string>;
  /** The hashes of the instruction files in subdirectories, such as an AGENTS.md, that the model has been given. */
  toldInstructions: readonly string[];
  /** It is set for a step of a delivery. */
  delivery?: DeliveryFacts;
}

/** A string that is used as a path or a process argument, and so cannot contain NUL. */
export const NulFreeString: z.ZodString = z
  .string()
  .refine((text) => !text.includes("\0"), "must not hold a NUL character");

export function defineTool<Parameters extends z.ZodObject>(tool: Tool<Parameters>): Tool {
  return tool;
}
