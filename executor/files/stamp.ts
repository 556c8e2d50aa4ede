// Tells a watcher whether its files have changed. Looking again needs no state, so nothing is missed while Qi is down.
import { createHash } from "node:crypto";
import { rgPath } from "@vscode/ripgrep";
import { execa } from "execa";
import { pathTest } from "../../proto/domain/path-patterns.ts";
import type { StampRequest } from "../../proto/gen/qi/v1/executor.ts";
import { SEARCH_TIMEOUT_MS } from "../base/limits.ts";
import { look } from "./places.ts";

/** A log or a build's output is worth watching, and is ignored. */
const FLAGS = ["--files", "--null", "--no-config", "--hidden", "--no-ignore", "--glob=!.git", "--glob=!node_modules"];

export async function stamp({ workspace, globs }: StampRequest): Promise<string> {
  const { stdout, timedOut } = await execa(rgPath, [...FLAGS, "--", workspace], {
    stdin: "ignore",
    reject: false,
    timeout: SEARCH_TIMEOUT_MS,
  });
  if (timedOut) throw new Error(`Listing the workspace's files took over ${SEARCH_TIMEOUT_MS} ms.`);
  const hash = createHash("sha256");
  for (const path of stdout
    .split("\0")
    .filter(pathTest(globs, workspace, "allow"))
    .sort()) {
    const stats = look(path);
    hash.update(`${path}\0${stats?.size} ${stats?.mtimeMs}\0`);
  }
  return hash.digest("hex");
}
