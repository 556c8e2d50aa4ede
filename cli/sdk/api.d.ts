// The package's public types. As published they import nothing, so that a program needs no other package to use them.
// The build (scripts/build/sdk-types.mjs) writes the options from the table of settings out in place of `TableOptions`.
import type { TableOptions } from "../settings/table.ts";

export type Grant = "write" | "verify" | "network" | "execute" | "background" | "delegate";
export type Status = "completed" | "failed" | "parked" | "cancelled";
export type Reason =
  | "indeterminate"
  | "unverified"
  | "review"
  | "denied"
  | "question"
  | "budget"
  | "stagnation"
  | "credentials"
  | "paused";

/** Each means what the flag of `qi run` with that name means. */
export interface Settings extends TableOptions {
  /** Cancels the Run. One that has not started rejects with its reason. */
  signal?: AbortSignal;
  /** Without it, a call that is not granted is denied. */
  onApproval?(request: Approval): Verdict | Promise<Verdict>;
  /** Without it, a question parks the Run. */
  onQuestion?(question: Question): string | Promise<string>;
}

export interface Place {
  /** The current directory by default. */
  workspace?: string;
  /** In place of the process's whole environment: it has the keys, `PATH` and `QI_HOME`. */
  env?: Readonly<Record<string, string | undefined>>;
}

export interface SessionOptions extends Settings, Place {
  /** Goes on in this Session, with its model. The start of its id is enough. */
  id?: string;
  /** In one workspace, the same name is the same Session. */
  name?: string;
}

export interface RunOptions<Output = unknown> extends Settings {
  /** Asked again under its name, a prompt that completed is not run again, and one that did not is resumed. */
  name?: string;
  /** Paths of texts, documents and images. */
  attach?: readonly string[];
  /** A zod schema, or a JSON Schema. */
  output?: Schema<Output> | { readonly [keyword: string]: unknown; readonly "~standard"?: never };
}

export interface ResumeOptions extends Settings {
  /** To the question that parked it. */
  answer?: string;
  /** Accepts what it parked to have reviewed: a plan, or a changed check. */
  accept?: boolean;
}

/** A Standard Schema that can give its JSON Schema, as those of zod 4.2 and later can. */
export interface Schema<Output> {
  readonly "~standard": {
    readonly types?: { readonly output: Output } | undefined;
    validate(value: unknown): Checked<Output> | Promise<Checked<Output>>;
    readonly jsonSchema: { input(options: { target: "draft-2020-12" }): object };
  };
}

type Checked<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly { readonly message: string }[] };

export interface Approval {
  session: string;
  action: string;
  tool: string;
  arguments: Record<string, unknown>;
  /** One line, such as the path or the command. It may be cut short. */
  summary: string;
  /** What a file tool would change. */
  diff: string;
  /** What an approval grants: capabilities, paths outside the workspace, sensitive files, hosts and commands. */
  wants: { allow: Grant[]; mounts: string[]; reveal: string[]; domains: string[]; commands: string[] };
  /** There if a command asks for more than its sandbox gives. An approval grants this too. */
  needs?: Needs;
  /** Aborted when no answer is wanted any more. */
  signal: AbortSignal;
}

export interface Needs {
  reason: string;
  sockets: string[];
  /** Directories outside the workspace. */
  writable: string[];
  /** The command would have all of your rights. This is approved once, whatever the verdict. */
  unsandboxed: boolean;
  /** What it could reach, and what an undo would not cover, in sentences for a person. */
  cautions: string[];
}

/** `true` is "once". A refusal may have a reason, which the model gets. */
export type Verdict = boolean | "once" | "session" | { refuse: string };

export interface Question {
  session: string;
  action: string;
  text: string;
  choices: string[];
  signal: AbortSignal;
}

export interface Usage {
  /** Includes the cached tokens. */
  input: number;
  output: number;
  cached: number;
}

/** The last line of `qi run --json`, with `skipped`. */
export type Result<Output = unknown> = {
  type: "result";
  session: string;
  reason: Reason | null;
  verified: boolean;
  text: string;
  /** Why it did not complete. */
  message: string;
  steps: number;
  usage: Usage;
  costUsd: number | null;
  missing: Grant[];
  /** Flags that would have let a denied call or a stopped command through. */
  wantedFlags: string[];
  openTodos: string[];
  /** The command that a person would type next. */
  next: string | null;
  plan?: { revision: string; text: string };
  /** It had already run under its name, and this is how that ended. */
  skipped: boolean;
} & ({ status: "completed"; output: Output } | { status: Exclude<Status, "completed">; output?: undefined });

/** The fields that most programs want. Each event has all that `qi log --json` prints. */
interface Fields {
  "run.started": { run: string; prompt: string };
  "run.ended": { run: string; status: Status; reason: Reason | null; verified: boolean; text: string };
  "step.started": { step: number };
  "step.completed": { step: number; text: string; usage?: Usage; costUsd: number | null };
  "action.proposed": { action: string; tool: string; arguments: string; by: "model" | "runtime" | "user" | "program" };
  "action.started": { action: string; tool: string };
  "action.settled": {
    action: string;
    tool: string;
    outcome: "completed" | "failed" | "denied" | "cancelled" | "indeterminate";
    code?: string;
    output: string;
    diff: string;
  };
  "evidence.recorded": { command: string; passed: boolean; snapshot: string };
}

type OtherType =
  | `${"session" | "context" | "compaction" | "model" | "workspace" | "secret" | "todos" | "memory"}.${string}`
  | `${"plan" | "goal" | "child" | "attempt"}.${string}`
  | `run.${"resumed" | "steered" | "stopping" | "amended"}`
  | `step.${"retried" | "reminded"}`
  | `action.${"decided" | "asked" | "answered" | "reconciled"}`;

export type Event = { seq: number; session: string; time: string; [field: string]: unknown } & (
  | { [Type in keyof Fields]: { type: Type } & Fields[Type] }[keyof Fields]
  | { type: OtherType }
);

/** Text as it streams. It is not stored, and a slow reader misses some. */
export interface Preview {
  type: "preview";
  kind: "answer" | "thinking" | "output" | "summary";
  text: string;
}

/** It has started. Await it for its result, or iterate over it for its events. */
export interface Run<Output = unknown> extends Promise<Result<Output>>, AsyncIterable<Event | Preview> {
  /** The model gets it at its next Step. False if the Run has ended. */
  steer(text: string): Promise<boolean>;
  cancel(): void;
}

/** Its Runs go one at a time, in the order in which they were asked for. */
export interface Session {
  readonly id: string;
  run<Output = unknown>(prompt: string, options?: RunOptions<Output>): Run<Output>;
  /** Carries on its last Run, with the settings that it had. */
  resume(options?: ResumeOptions): Run;
  /** Replaces the older messages with a summary. */
  compact(focus?: string): Run;
  /** The stored events after that `seq`. */
  events(after?: number): AsyncIterable<Event>;
}

/** One Run, in a Session of its own. */
export function run<Output = unknown>(prompt: string, options?: RunOptions<Output> & Place): Run<Output>;

export function session(options?: SessionOptions): Promise<Session>;

/** `USAGE` is exit code 2 of `qi run`: nothing ran. `OUTPUT` is an answer that only the zod schema's own code refused. */
export class QiError extends Error {
  readonly code: "USAGE" | "OUTPUT" | "FAILED";
}
