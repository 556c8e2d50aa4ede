// What the kinds of sandbox have in common, for the services that have to agree on it.
import type { SandboxKind } from "../gen/qi/v1/types.ts";
import { platform } from "../sys/platform.ts";

/**
 * Whether the sandbox can put a directory at another path. Without mounts, $TMPDIR stands in for /tmp, and a copy of
 * the workspace is used where it lies. The kind `local` is bubblewrap on Linux, and sandbox-exec on macOS.
 */
export function hasMounts(kind: SandboxKind): boolean {
  return kind === "docker" || (kind === "local" && platform.hasNamespaces);
}

/** Whether the sandbox shows the machine's own system directories and toolchains. */
export function showsView(kind: SandboxKind): boolean {
  return kind === "local" || kind === "landlock";
}
