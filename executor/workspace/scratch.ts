import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { execa } from "execa";
import { isWithin } from "../../proto/runtime/paths.ts";
import { Feedback } from "../feedback.ts";
import type { Cover } from "../sandbox/covers.ts";
import { moved, resolved } from "./places.ts";

/**
 * Copies the whole workspace, ignored files too: a real check needs its node_modules or .venv.
 * What cannot be read is left out, as the check could not read it either. A withheld file is
 * replaced by its cover, so that Qi's home keeps no copy of it.
 */
export async function copyWorkspace(
  workspace: string,
  destination: string,
  { origin, covers }: { origin: string; covers: readonly Cover[] },
  signal?: AbortSignal,
): Promise<void> {
  await copyTree(workspace, destination, signal);
  for (const { target, content } of covers.filter((cover) => cover.flag && isWithin(origin, cover.target))) {
    const path = moved(target, origin, destination);
    if (resolved(path) !== path) continue;
    rmSync(path, { recursive: true });
    if (content) writeFileSync(path, content);
    else mkdirSync(path);
  }
}

export async function copyTree(source: string, destination: string, signal?: AbortSignal): Promise<void> {
  const share = process.platform === "linux" ? ["--reflink=auto"] : [];
  const { stderr } = await execa("cp", ["-a", ...share, source, destination], { reject: false, cancelSignal: signal });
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
