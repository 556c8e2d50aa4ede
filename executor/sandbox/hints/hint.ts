// What the model and the user are told when the sandbox seems to be why a command failed.
import { relative } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import type { CommandOutcome } from "../running-sandbox.ts";

export interface Hint {
  text: string;
  /** The flag that would lift the restriction. It is absent where no flag is known to help. */
  flag?: string;
}

/** What is known of a command that has ended. */
export interface Symptoms {
  outcome: CommandOutcome;
  /** The command line. */
  line: string;
  output: string;
  failed: boolean;
  /** The lines of its output that may tell of a failure. There are none if it plainly succeeded. */
  lines: string[];
  sandbox: Sandbox;
  scope: Scope;
}

export const READ_ONLY: RegExp =
  /: read-only file system|\] read-only file system|\(read-only file system|\bEROFS\b|readonly database|resource busy|\bEBUSY\b/i;
export const DENIED: RegExp = /permission denied|operation not permitted|\bEACCES\b/i;
export const WITHOUT_SANDBOX_FLAG = "--sandbox host";

export function formatHint({ text, flag }: Hint): string {
  return `[sandbox: ${text}${flag ? `. Only the user can allow it, with ${flag}` : ""}]`;
}

export function shownPath(target: string, { origin }: Scope): string {
  return isWithin(origin, target) ? relative(origin, target) : target;
}
