// Computes a "stamp", such as the one that a file watcher polls: a hash of files' names, sizes and mtimes. Comparing two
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
import { MAX_STAMPED_FILES, QUICK_TEXT_BYTES, SEARCH_TIMEOUT_MS } from "../base/limits.ts";

/** By a file's absolute path, what `describeState` gives for it. Undefined stands for no file. */
export type FileStates = Map<string, string | undefined>;

interface StampInput {
  listing: string;
  workspace: string;
  globs: string[];
  assumed: FileStates;
}

const QUICK_LISTING_MS = 5000;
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
  const listing = await listFiles([workspace], SEARCH_TIMEOUT_MS);
  return (await runJob(STAMP_FILES, { listing, workspace, globs, assumed }, listing.length)).stamp;
}

/** Stamps all files at or below the paths, except those in the directory `excluded`. Throws if that would take long. */
export async function stampPaths(paths: readonly string[], excluded: string): Promise<string> {
  const listing = await listFiles(paths, QUICK_LISTING_MS);
  const files = listing.split("\0").filter((file) => !file.startsWith(`${excluded}/`));
  if (files.length > MAX_STAMPED_FILES) throw new Error("There are too many files to stamp.");
  const input = { listing: files.join("\0"), workspace: "/", globs: ["**"], assumed: new Map() };
  return (await runJob(STAMP_FILES, input, input.listing.length)).stamp;
}

/** Returns the paths with a NUL after each. */
async function listFiles(roots: readonly string[], timeoutMs: number): Promise<string> {
  const options = { stdin: "ignore", reject: false, timeout: timeoutMs } as const;
  const { stdout, timedOut, isMaxBuffer } = await execa(rgPath, [...FLAGS, "--", ...roots], options);
  if (timedOut) throw new Error(`Listing the workspace's files took over ${timeoutMs} ms.`);
  if (isMaxBuffer) throw new Error("There are too many files to list.");
  return stdout;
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
