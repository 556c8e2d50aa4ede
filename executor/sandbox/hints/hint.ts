// Hints tell the model and the user that a sandbox restriction is the likely reason why a command failed.
import { relative } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import type { CommandOutcome } from "../running-sandbox.ts";

export interface Hint {
  text: string;
  /** The flag that would lift the restriction. It is absent where no flag is known to help. */
  flag?: string;
  /** The command only came across the restriction, and did not fail because of it. */
  isIncidental?: boolean;
}

/** The facts about a finished command from which hints are guessed. */
export interface Symptoms {
  outcome: CommandOutcome;
  commandLine: string;
  output: string;
  failed: boolean;
  /** The output's lines, to search for error messages. This is empty if the command clearly succeeded. */
  failureLines: string[];
  sandbox: Sandbox;
  scope: Scope;
}

/** Matches how common tools report EROFS, and EBUSY, which comes from renaming or removing a mount point. */
export const READ_ONLY: RegExp =
  /: read-only file system|\] read-only file system|\(read-only file system|\bEROFS\b|readonly database|resource busy|\bEBUSY\b/i;
export const DENIED: RegExp = /permission denied|operation not permitted|\bEACCES\b/i;
export const WITHOUT_SANDBOX_FLAG = "--sandbox host";

export function formatHint({ text, flag }: Hint): string {
  return `[sandbox: ${text}${flag ? `. Only the user can allow it, with ${flag}` : ""}]`;
}

/**
 * Formats a path inside the sandbox for display. It is made relative if it is in the workspace, which commands see at
 * `scope.origin`.
 */
export function displayPath(target: string, { origin }: Scope): string {
  return isWithin(origin, target) ? relative(origin, target) : target;
}
