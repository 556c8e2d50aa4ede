// The types of one entry in table.ts, the table of a Run's settings.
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
  /** A boolean flag that takes no value. */
  switch: boolean;
  text: string;
  /** A case-insensitive string. */
  name: string;
  systemPrompt: string;
  address: string;
  dollars: number;
  /** In milliseconds. A flag gives it with a unit, such as 90s. */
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

/** The kinds of later Run that can inherit a setting. */
export type Inheritor =
  /** `qi resume`, a plan's review, a compaction, and a Session that a terminal or an editor opens again. */
  | "resumedRun"
  /** A new prompt in a stored Session, as with `qi run --continue`. */
  | "continuedRun"
  /** A goal that is resumed in the terminal client. The goal's value overrides the terminal's. */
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
  /** Other config keys that this flag sets, unless their own flags are given too. */
  implies?: Record<string, unknown>;
  /** The flag's paths are relative to the current directory, whereas a config file's are relative to the workspace. */
  isRelativeToCwd?: boolean;
  /** Returns an error message if the flag is invalid with these other flags or this environment. */
  findProblem?(flags: { [name: string]: unknown }, environment: Environment): string | undefined;
}

export interface Setting {
  type: ValueType;
  flag?: Flag;
  /** The name of its option in the SDK. */
  sdkOption?: string;
  /** Its dotted config key, under which a layer (see layers.ts) holds it. */
  key?: string;
  /** Config files can set it. A repository's own file must be trusted first. */
  inFiles?: boolean;
  /** The field of `RunOptions` that passes it to the kernel. The highest-precedence layer that sets it wins. */
  field?: keyof RunOptions | `extensions.${keyof Extensions}`;
  /** Without this, the default is the field's zero value. */
  default?: unknown;
  /**
   * The lists from all layers are merged into the Run's policy (policy.ts). `field` then records only the entries from
   * flags and the user's choices, because a resumed Run reads the config files again.
   */
  isMerged?: boolean;
  inheritedBy: readonly Inheritor[];
  /** Computes the inherited value, for a setting where that is not simply the earlier Run's `field`. */
  inherit?(earlier: RunOptions): unknown;
  /**
   * Marks a budget that a fleet task can lower, under its `sdkOption` name. The number is the field's position in the
   * task's JSON. The task id hashes that JSON, so never renumber, and give a new budget the next number.
   */
  fleetBudgetOrder?: number;
}
