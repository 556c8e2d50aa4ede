// The package's public types. As published they import nothing, so that a program needs no other package to use them.
// The build (scripts/build/sdk-types.mjs) replaces `TableOptions` with the options that settings/table.ts defines.
import type { TableOptions } from "../settings/table.ts";

export type Grant = "write" | "verify" | "network" | "execute" | "background" | "delegate";
export type Status = "completed" | "failed" | "parked" | "cancelled";
/** Why a Run is parked. */
export type Reason =
  /** A crash has left it unknown whether an effect happened. */
  | "indeterminate"
  /** A check still fails, or cannot run. */
  | "unverified"
  /** A plan, a goal or a change to a check's own files waits for the user to accept it. */
  | "review"
  /** The Run lacked a grant. */
  | "denied"
  /** The model has asked the user something. */
  | "question"
  /** A budget is spent, or the prompt does not fit the model. */
  | "budget"
  /** The model was going in circles. */
  | "stagnation"
  /** The work is done, but its branch, push or pull request failed. */
  | "delivery"
  /** The provider refused the key, or the client that held the key is gone. */
  | "credentials"
  /** The user paused the Run's goal, or resumed the Run from another client while it waited for its provider. */
  | "paused";

/** Each option means the same as the flag of `qi run` with that name. */
export interface Settings extends TableOptions {
  /** Cancels the Run. A Run that has not started yet rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Approves or refuses a tool call that `allow` does not cover. Without this callback, such a call is denied. */
  onApproval?(request: Approval): Verdict | Promise<Verdict>;
  /** Answers the model's question. Without this callback, a question parks the Run. */
  onQuestion?(question: Question): string | Promise<string>;
}

/** Where a Session runs. */
export interface Place {
  /** The default is the current directory. */
  workspace?: string;
  /** Replaces the process's whole environment, so it must include the API keys, `PATH` and `QI_HOME`. */
  env?: Readonly<Record<string, string | undefined>>;
}

export interface SessionOptions extends Settings, Place {
  /** Continues the Session that has this id, with its model. A prefix of the id is enough. */
  id?: string;
  /** Within a workspace, the same name always opens the same Session. */
  name?: string;
}

export interface RunOptions<Output = unknown> extends Settings {
  /** Makes the prompt idempotent. A repeat with the same name is skipped if the first completed, and resumed if not. */
  name?: string;
  /** Attaches the texts, documents and images at these paths. */
  attach?: readonly string[];
  /** The answer must match this zod schema or JSON Schema. */
  output?: Schema<Output> | { readonly [keyword: string]: unknown; readonly "~standard"?: never };
}

export interface ResumeOptions extends Settings {
  /** Answers the question that parked the Run. */
  answer?: string;
  /** Accepts the plan, or the changes to the check's own files, that the Run parked for review. */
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
  /** Describes the call in one line, such as its path or its command. The line may be cut short. */
  summary: string;
  /** Shows what a file tool would change. */
  diff: string;
  /** An approval grants these capabilities, paths outside the workspace, sensitive files, hosts and commands. */
  wants: { allow: Grant[]; mounts: string[]; reveal: string[]; domains: string[]; commands: string[] };
  /** Present if a command asks for access beyond its sandbox. An approval grants this too. */
  needs?: Needs;
  /** The signal is aborted when an answer is no longer wanted. */
  signal: AbortSignal;
}

export interface Needs {
  reason: string;
  sockets: string[];
  /** The command could write to these directories outside the workspace. */
  writable: string[];
  /** The command would run outside the sandbox, with your permissions. Any approval of this applies only once. */
  unsandboxed: boolean;
  /** These sentences tell a person what the command could reach, and what an undo would not cover. */
  cautions: string[];
}

/**
 * "once", or `true`, approves this call, and "session" also approves such calls for the rest of the Session. A refusal
 * may have a reason, which the model is told.
 */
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

/** What one check showed. Each list has the names of up to 1,000 tests. */
export interface Check {
  name: string;
  command: string;
  passed: boolean;
  /** How the check stood before the Run. It is null if that was not learned. */
  baseline: "passed" | "failed" | "skipped" | null;
  /** It is null for an unknown runner, and for a report that could not be read. */
  tests: { passed: number; failed: number; skipped: number } | null;
  failing: string[];
  fixed: string[];
  broken: string[];
  alreadyFailing: string[];
  /** These pass now, and fail without the change to the product's code. */
  proving: string[];
  /** These fail on the new code once the Run's changes to the tests are taken away. */
  disagreeing: string[];
  /** These ran before the Run, and no longer do. */
  missing: string[];
  /** The Run has deleted, skipped or renamed these. */
  removed: string[];
  /** The Run changed no file, so the check ran on the files as the user had them. */
  nothingChanged: boolean;
  /** Why the runner's report could not be read. */
  reportProblem: string | null;
  /** For a review: the check's own files that were changed, and a diff of those changes. */
  altered: string[];
  diff: string;
}

export interface Delivery {
  branch: string;
  commit: string;
  tree: string;
  /** The remote's name, if the branch was pushed. */
  remote: string | null;
  /** The pull request's address. */
  pullRequest: string | null;
  /** These sensitive files changed, and are not in the commit. */
  omitted: string[];
}

/** A result has the fields of the last line of `qi run --json`, and `skipped`. */
export type Result<Output = unknown> = {
  type: "result";
  session: string;
  reason: Reason | null;
  verified: boolean;
  text: string;
  /** Explains why the Run did not complete. */
  message: string;
  steps: number;
  usage: Usage;
  costUsd: number | null;
  /** The capabilities that denied calls needed. */
  missing: Grant[];
  /** The command-line flags that would have allowed a call that was denied, or that the sandbox blocked. */
  wantedFlags: string[];
  openTodos: string[];
  checks: Check[];
  /** It is null unless a branch got a commit. */
  delivery: Delivery | null;
  /** The suggested next command, such as `qi resume ID`. */
  next: string | null;
  plan?: { revision: string; text: string };
  /** The prompt had already run under its name, and this result is that of the earlier Run. */
  skipped: boolean;
} & ({ status: "completed"; output: Output } | { status: Exclude<Status, "completed">; output?: undefined });

/** These are the fields that most programs want. Each event also has all that `qi log --json` prints. */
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
  | "step.resumed"
  | "branch.switched"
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

/** A started or queued Run. Await it for its result, or iterate over it for its events. */
export interface Run<Output = unknown> extends Promise<Result<Output>>, AsyncIterable<Event | Preview> {
  /** The model gets the text at its next Step. Resolves to false if the Run has ended. */
  steer(text: string): Promise<boolean>;
  cancel(): void;
}

/** A Session runs one Run at a time, in the order of the calls. */
export interface Session {
  readonly id: string;
  run<Output = unknown>(prompt: string, options?: RunOptions<Output>): Run<Output>;
  /** Resumes the Session's last Run, with the settings that it had. */
  resume(options?: ResumeOptions): Run;
  /** Replaces the older messages with a summary. */
  compact(focus?: string): Run;
  /** Yields the stored events whose `seq` is greater than `after`. */
  events(after?: number): AsyncIterable<Event>;
}

/** Starts one Run, in a Session of its own. */
export function run<Output = unknown>(prompt: string, options?: RunOptions<Output> & Place): Run<Output>;

export function session(options?: SessionOptions): Promise<Session>;

/**
 * `USAGE` means that nothing ran, like exit code 2 of `qi run`. `OUTPUT` means that the answer matched the JSON Schema,
 * but the zod schema's own code refused it.
 */
export class QiError extends Error {
  readonly code: "USAGE" | "OUTPUT" | "FAILED";
}
