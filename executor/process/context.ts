import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import type { Artifacts } from "../base/artifacts.ts";
import type { Sandboxes } from "../sandbox/sandboxes.ts";
import type { CallSecrets } from "../secrets/secrets.ts";

/** What a granted tool call needs in order to run a process and report its output. */
export interface CommandContext {
  scope: Scope;
  /** The sandbox that the broker granted. */
  sandbox: Sandbox;
  sandboxes: Sandboxes;
  artifacts: Artifacts;
  secrets: CallSecrets;
  signal: AbortSignal;
  /** Receives the output as it comes, for previews and for recovery after a crash. */
  onOutput(chunk: Buffer): void;
}
