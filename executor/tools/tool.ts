import * as z from "zod";
import type { CallDeclaration, ToolDefinition } from "../../proto/domain/tool.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import type { FileIntent } from "../../proto/gen/qi/v1/journal.ts";
import { type LeaseCapability, Result, type Sandbox } from "../../proto/gen/qi/v1/types.ts";
import type { Artifacts } from "../base/artifacts.ts";
import type { Changes } from "../changes/changes.ts";
import type { Versions } from "../changes/store/versions.ts";
import type { Servers } from "../mcp/servers.ts";
import type { Tasks } from "../process/tasks/tasks.ts";
import type { Sandboxes } from "../sandbox/sandboxes.ts";
import type { CallSecrets } from "../secrets/secrets.ts";

export interface Tool<Parameters extends z.ZodObject = z.ZodObject> extends ToolDefinition<Offer, Parameters> {
  /** Runs before authorization, so it reads no file's content and changes nothing. */
  declare(args: z.infer<Parameters>, scope: Scope, known: Pick<Context, "artifacts" | "servers">): Declared;
}

/** What a Run has, or can ask for. */
export interface Offer {
  capabilities: readonly LeaseCapability[];
  profiles: readonly string[];
  /** Its commands run in a sandbox. */
  sandboxed: boolean;
  extensions: Extensions;
  /** The MCP servers that have anything bound. */
  servers: readonly string[];
}

/** A file tool gives a plan instead of running, so that the journal knows its intent beforehand. */
export type Declared = CallDeclaration & {
  /** The Session's tasks that can write are stopped first, if this is true of the scope that they were started in. */
  stopsTasks?(started: Scope): boolean;
} & (
    | {
        run(context: Context): Promise<Result>;
        /** Its result if the executor dies under it, where that is not in doubt. */
        interrupted?: Result;
      }
    | { plan(context: Context): FilePlan }
  );

export interface FilePlan {
  files: FileIntent[];
  expected: Result;
  apply(): Promise<void>;
}

/** What a granted call has to work with. */
export interface Context {
  scope: Scope;
  sandbox: Sandbox;
  sandboxes: Sandboxes;
  changes: Changes;
  versions: Versions;
  tasks: Tasks;
  servers: Servers;
  artifacts: Artifacts;
  secrets: CallSecrets;
  home: string;
  /** For a hook: what it is about, as JSON. */
  subject: string;
  /** By path, the hash of what the Session last read or wrote. */
  seen: ReadonlyMap<string, string>;
  signal: AbortSignal;
  onOutput(chunk: Buffer): void;
}

/** Text that goes to the system, as a path or a program's argument. */
export const SystemText: z.ZodString = z
  .string()
  .refine((text) => !text.includes("\0"), "must not hold a NUL character");

export function defineTool<Parameters extends z.ZodObject>(tool: Tool<Parameters>): Tool {
  return tool;
}

export function completed(output: string, more: Partial<Result> = {}): Result {
  return Result.create({ outcome: "completed", output, ...more });
}
