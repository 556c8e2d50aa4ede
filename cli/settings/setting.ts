// What one entry of the table of a Run's settings (table.ts) says.
import type { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { Environment } from "../supervisor/home.ts";

/**
 * The type of a setting's value, as data. The flag's parser, the schemas for files and for the SDK, and the SDK's
 * published type are each made from it. It holds no schema itself, so that a command with no file to read need not
 * load zod.
 */
export type ValueType =
  | { kind: "choice"; choices: readonly [string, ...string[]] }
  | { kind: "count"; max: number }
  | { kind: keyof ValueOfKind };

interface ValueOfKind {
  switch: boolean;
  text: string;
  /** A text whose letter case does not matter. */
  name: string;
  systemPrompt: string;
  address: string;
  dollars: number;
  /** It is in milliseconds. A flag gives it with a unit. */
  duration: number;
  grants: string[];
  checks: string[];
  commandRules: string[];
  paths: string[];
  hosts: string[];
  variables: string[];
}

export type ValueOf<Type extends ValueType> = Type extends { choices: readonly (infer Choice)[] }
  ? Choice
  : Type["kind"] extends keyof ValueOfKind
    ? ValueOfKind[Type["kind"]]
    : number;

/** Later work that can take a setting over from where it was given. */
export type Inheritor =
  /** `qi resume`, a plan's review, a compaction, and a Session that a terminal or an editor opens again. */
  | "resumedRun"
  /** A new prompt in a stored Session, as with `qi run --continue`. */
  | "continuedRun"
  /** A goal that goes on in the terminal client, where its own value replaces the terminal's. */
  | "resumedGoal"
  /** Each Run of a watcher, from the flag of `qi watch add`. */
  | "watcher"
  /** Each task of a fleet, from the flag of `qi fleet worker`. */
  | "fleetTask"
  /** Each trial of an evaluation, from the flag of `qi eval run`. */
  | "evalTrial";

/** Every command that starts Runs takes both groups. `qi policy` takes only "access", and `qi compact` only "model". */
export type FlagGroup = "access" | "model";

export interface Flag {
  /** As `--help` shows it. The entry's name in the table is this name in camel case. */
  usage: string;
  help: string;
  /** A flag without a group is on the commands that ask for it by name. */
  group?: FlagGroup;
  /** Other keys that the flag sets, unless their own flags do. */
  implies?: Record<string, unknown>;
  /** The flag's paths start at the current directory, whereas a file's start at the workspace. */
  isRelativeToCwd?: boolean;
  /** Returns why the flag cannot be used as it was given, if there is a reason. */
  findProblem?(flags: { [name: string]: unknown }, environment: Environment): string | undefined;
}

export interface Setting {
  type: ValueType;
  flag?: Flag;
  /** The name of its option in the SDK. */
  sdkOption?: string;
  /** Its dotted name in a layer of settings. */
  key?: string;
  /** Configuration files can set it, under that key. A repository's own file must be trusted for that. */
  inFiles?: boolean;
  /** The field of `RunOptions` in which the kernel gets it. The first layer that sets the key decides the value. */
  field?: keyof RunOptions | `extensions.${keyof Extensions}`;
  /** Without this, the default is the field's zero value. */
  default?: unknown;
  /**
   * The lists of all layers add up in the Run's policy (policy.ts). The field then records only what was typed for
   * the Run, because a resumed Run reads the files again for the rest.
   */
  addsUp?: boolean;
  inheritedBy: readonly Inheritor[];
  /** Returns the value that an earlier Run passes on, where that is not simply its field's. */
  inherit?(earlier: RunOptions): unknown;
  /**
   * A fleet task can lower this budget, under the SDK's name for it. The number is its place among a task's budgets.
   * A task's id is a digest of its JSON, so a new budget takes the next number.
   */
  taskBudget?: number;
}
