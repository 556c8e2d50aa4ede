// The messages between fleet clients, workers and the Temporal workflow. Temporal stores them, so they are versioned
// and must never contain an API key.

import type { RunReason, Usage } from "../../../proto/gen/qi/v1/types.ts";
import type { TaskBudgets } from "./budgets.ts";

export interface TaskLimits extends TaskBudgets {
  /** The capabilities that the task asks for. By default it gets all that its worker grants. */
  allow?: string[];
}

/** A prompt to run in a fresh clone of a repository. */
export interface RepositoryTask extends TaskLimits {
  id: string;
  repo: string;
  ref?: string;
  prompt: string;
  verify: string[];
  /** Where its changes are pushed once it has completed. */
  delivery?: TaskDelivery;
}

export interface TaskDelivery {
  /** A branch that the task's repository does not have yet. */
  branch: string;
  pullRequest: boolean;
}

/** This is the `delivery` of `qi run --json`. */
export interface ReportedDelivery {
  branch: string;
  commit: string;
  tree: string;
  remote: string;
  pullRequest: string | null;
  omitted: string[];
}

/**
 * One trial of an evaluation: an attempt at a scenario, which is a prompt with its starting files and a check that
 * scores the result. Its `allow` is added to the scenario's own.
 */
export interface TrialTask extends TaskLimits {
  id: string;
  name: string;
  /** This is the scenario's folder, as a gzipped tar in base64. */
  scenario: string;
}

export interface WorkflowInput {
  /** A task with a delivery is of version 2, so that a worker that would ignore the delivery refuses it. */
  version: 1 | 2;
  task: RepositoryTask | TrialTask;
}

export const RESULT_FILES = ["changes.patch", "evidence.json", "answer.md", "log.jsonl", "trial.json"] as const;
export type ResultFileName = (typeof RESULT_FILES)[number];

/** A gzipped file: in base64 if it is small, and otherwise as the ids of the workflows that hold its pieces. */
export type PackedFile = string | string[];

/** The worker that has taken a task, and the Session that it runs in. */
export interface TaskLocation {
  worker: string | null;
  session: string | null;
}

export interface TaskReport extends TaskLocation {
  version: 1;
  status: "completed" | "failed" | "parked" | "cancelled" | "indeterminate";
  reason: RunReason | null;
  message: string;
  verified: boolean;
  /** True if the task cannot have had an effect outside its clone, so it is safe to retry. */
  confined: boolean;
  attempts: number;
  /** The patch applies to this commit. */
  commit: string | null;
  /** The number of changed files. */
  changed: number;
  /** It is null unless the changes were pushed. */
  delivery: ReportedDelivery | null;
  steps: number;
  usage: Usage;
  costUsd: number | null;
  timeMs: number;
  files: Partial<Record<ResultFileName, PackedFile>>;
}

export interface Activities {
  /**
   * Runs one attempt at the task. If the task could act outside its clone and `isOnlyAttempt` is false, it returns null
   * without starting the task, and the workflow calls it again with `isOnlyAttempt` set.
   */
  perform(input: WorkflowInput, isOnlyAttempt: boolean): Promise<TaskReport | null>;
}

/** A worker that sends no heartbeat for this long is treated as dead. */
export const HEARTBEAT_TIMEOUT_MS = 15_000;

export function createReport(
  status: TaskReport["status"],
  message: string,
  overrides: Partial<TaskReport> = {},
): TaskReport {
  return {
    version: 1,
    status,
    reason: status === "indeterminate" ? status : null,
    message,
    verified: false,
    confined: status !== "indeterminate",
    attempts: 0,
    worker: null,
    session: null,
    commit: null,
    changed: 0,
    delivery: null,
    steps: 0,
    usage: { input: 0, output: 0, cached: 0 },
    costUsd: null,
    timeMs: 0,
    files: {},
    ...overrides,
  };
}
