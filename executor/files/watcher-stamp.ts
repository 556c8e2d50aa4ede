// Computes the "stamp" that a file watcher polls: a hash of the names, sizes and mtimes of its files. Comparing two
// stamps needs no other state, so no change is missed while Qi is down.
import { createHash } from "node:crypto";
import { lstatSync } from "node:fs";
import { relative } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { execa } from "execa";
import { createPathTest } from "../../proto/domain/path-patterns.ts";
import type { StampRequest } from "../../proto/gen/qi/v1/executor.ts";
import type { Job } from "../base/jobs/job.ts";
import { runJob } from "../base/jobs/run.ts";
import { QUICK_TEXT_BYTES, SEARCH_TIMEOUT_MS } from "../base/limits.ts";

/** By a file's absolute path, what `describeState` gives for it. Undefined stands for no file. */
export type FileStates = Map<string, string | undefined>;

interface StampInput {
  listing: string;
  workspace: string;
  globs: string[];
  assumed: FileStates;
}

const UNWATCHED_NAMES = [".git", "node_modules"];
/** Ignored files are included, because a log or a build's output is worth watching. */
const FLAGS = [
  "--files",
  "--null",
  "--no-config",
  "--hidden",
  "--no-ignore",
  ...UNWATCHED_NAMES.map((name) => `--glob=!${name}`),
];

export const STAMP_FILES: Job<StampInput, { stamp: string }> = {
  name: "Looking at the watched files",
  timeoutMs: SEARCH_TIMEOUT_MS,
  quickBytes: QUICK_TEXT_BYTES,
  run({ listing, workspace, globs, assumed }): { stamp: string } {
    const isListed = (path: string): boolean =>
      !relative(workspace, path)
        .split("/")
        .some((name) => name === ".." || UNWATCHED_NAMES.includes(name));
    const all = new Set([...listing.split("\0"), ...[...assumed.keys()].filter(isListed)]);
    const hash = createHash("sha256");
    for (const path of [...all].filter(createPathTest(globs, workspace, "allow")).sort()) {
      const state = assumed.has(path) ? assumed.get(path) : readState(path);
      if (state) hash.update(`${path}\0${state}\0`);
    }
    return { stamp: hash.digest("hex") };
  },
};

export function describeState(size: number, mtimeMicroseconds: number): string {
  return `${size} ${mtimeMicroseconds}`;
}

/**
 * The files in `assumed` count with the states given there, and not as they are on disk. That is how a Run's own
 * changes are left out of a stamp.
 */
export async function stampFiles({ workspace, globs }: StampRequest, assumed: FileStates = new Map()): Promise<string> {
  const { stdout, timedOut } = await execa(rgPath, [...FLAGS, "--", workspace], {
    stdin: "ignore",
    reject: false,
    timeout: SEARCH_TIMEOUT_MS,
  });
  if (timedOut) throw new Error(`Listing the workspace's files took over ${SEARCH_TIMEOUT_MS} ms.`);
  return (await runJob(STAMP_FILES, { listing: stdout, workspace, globs, assumed }, stdout.length)).stamp;
}

function readState(path: string): string | undefined {
  try {
    const { size, mtimeNs } = lstatSync(path, { bigint: true });
    return describeState(Number(size), Number(mtimeNs / 1000n));
  } catch {
    // The file has just gone.
    return undefined;
  }
}
