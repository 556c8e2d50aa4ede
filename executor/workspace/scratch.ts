import { execa } from "execa";
import { Feedback } from "../feedback.ts";

/**
 * Copies the whole workspace, ignored files too: a real check needs its node_modules or .venv.
 * What cannot be read is left out, as the check could not read it either.
 */
export async function copyWorkspace(workspace: string, destination: string, signal?: AbortSignal): Promise<void> {
  const share = process.platform === "linux" ? ["--reflink=auto"] : [];
  const { stderr } = await execa("cp", ["-a", ...share, workspace, destination], {
    reject: false,
    cancelSignal: signal,
  });
  const problem = stderr.split("\n").find((line) => line && !line.endsWith("Permission denied"));
  if (signal?.aborted) throw new Feedback("CANCELLED", "[cancelled]", { outcome: "cancelled" });
  if (problem) throw new Feedback("SCRATCH_COPY_FAILED", `The workspace could not be copied: ${problem}`);
}

/** Some tools, such as Go's module cache, leave directories that their owner may not write in. */
export async function removeTree(directory: string): Promise<void> {
  await execa("sh", ["-c", 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwx "$0"; rm -rf "$0"; }', directory], {
    reject: false,
  });
}
