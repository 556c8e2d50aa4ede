import { chmodSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { isWithin } from "../../proto/sys/paths.ts";
import { ToolFailure } from "../base/results.ts";
import type { Cover } from "../sandbox/masks.ts";
import { moved } from "./places.ts";

const PATHS_A_CALL = 500;

/**
 * Copies the whole workspace, ignored files too, but leaves the `emptied` directories empty. What cannot be read is
 * left out, as a command could not read it either. For a hidden file the copy gets its cover, so that Qi's home never
 * holds it.
 */
export async function copyWorkspace(
  workspace: string,
  destination: string,
  { origin, covers, emptied = [] }: { origin: string; covers: readonly Cover[]; emptied?: readonly string[] },
  signal?: AbortSignal,
): Promise<void> {
  const hidden = new Map(
    covers
      .filter(({ target, flag, locked }) => (flag || locked) && isWithin(origin, target))
      .map((cover) => [moved(cover.target, origin, workspace), cover]),
  );
  const apart = [...hidden.keys(), ...emptied];
  const holdsHidden = (path: string): boolean => apart.some((each) => isWithin(path, each));
  const copy = async (from: string, to: string): Promise<void> => {
    const cover = hidden.get(from);
    if (cover?.content) return writeFileSync(to, cover.content);
    mkdirSync(to);
    if (cover) return;
    const names = emptied.includes(from) ? [] : readdirSync(from);
    const plain = names.map((name) => join(from, name)).filter((path) => !holdsHidden(path));
    while (plain.length > 0) await copyTree(plain.splice(0, PATHS_A_CALL), to, signal);
    for (const name of names) if (holdsHidden(join(from, name))) await copy(join(from, name), join(to, name));
    chmodSync(to, statSync(from).mode);
  };
  await (apart.length > 0 ? copy(workspace, destination) : copyTree([workspace], destination, signal));
}

export async function copyTree(sources: string[], destination: string, signal?: AbortSignal): Promise<void> {
  const share = process.platform === "linux" ? ["--reflink=auto"] : [];
  const { stderr } = await execa("cp", ["-a", ...share, ...sources, destination], {
    reject: false,
    cancelSignal: signal,
  });
  const problem = stderr.split("\n").find((line) => line && !line.endsWith("Permission denied"));
  if (signal?.aborted) throw new ToolFailure("CANCELLED", "[cancelled]", { outcome: "cancelled" });
  if (problem) throw new ToolFailure("SCRATCH_COPY_FAILED", `The workspace could not be copied: ${problem}`);
}
