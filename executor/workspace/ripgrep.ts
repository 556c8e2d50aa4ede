import { statSync } from "node:fs";
import { relative } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { execa } from "execa";
import picomatch from "picomatch";
import { Feedback } from "../feedback.ts";
import { MAX_MATCHES, SEARCH_TIMEOUT_MS } from "../limits.ts";
import type { Context } from "../tools/tool.ts";
import { notFound, type Source } from "./paths.ts";

// Links are not followed, so a search stays inside the place that was granted.
const FLAGS = ["--no-config", "--hidden", "--no-require-git", "--no-messages", "--color=never", "--no-heading"];
const byPathAndLine: Intl.Collator["compare"] = (a, b) => a.localeCompare(b, "en", { numeric: true });

/** The first lines that ripgrep prints for the files that match `glob`, sorted. */
export async function ripgrep(
  flags: string[],
  source: Source,
  { scope, artifacts, signal }: Context,
  glob?: string,
): Promise<string> {
  const place = source.locate(artifacts);
  const stats = statSync(place, { throwIfNoEntry: false });
  if (!stats) throw notFound(source.shown);
  if (!stats.isFile() && !stats.isDirectory())
    throw new Feedback("NOT_A_FILE", `${source.shown} is a pipe, socket or device.`);
  const search = execa(rgPath, [...FLAGS, ...flags, "--glob=!.git", "--", `./${relative(scope.workspace, place)}`], {
    cwd: scope.workspace,
    stdin: "ignore",
    buffer: { stdout: false },
    timeout: SEARCH_TIMEOUT_MS,
    cancelSignal: signal,
    reject: false,
  });
  // Matched here, because a glob given to ripgrep overrides the ignore files.
  const matches = picomatch(glob || "*", { dot: true, basename: !glob?.includes("/") });
  const wanted = (file: string): boolean =>
    !glob || matches(file) || (source.shown !== "." && matches(relative(source.shown, file)));
  const lines: string[] = [];
  for await (const printed of search) {
    const line = printed.replace(/^\.\//, "");
    if (wanted(line.split("\0")[0] ?? "") && lines.push(line.replace("\0", ":")) > MAX_MATCHES) {
      search.kill();
      break;
    }
  }
  const { stderr, exitCode, timedOut, shortMessage } = await search;
  if (timedOut) throw new Feedback("TIMEOUT", `The search took over ${SEARCH_TIMEOUT_MS} ms. Narrow its path.`);
  if (lines.length === 0 && exitCode === undefined) throw new Error(shortMessage);
  if (lines.length === 0 && exitCode === 2 && /regex|glob/.test(stderr))
    throw new Feedback("INVALID_ARGUMENTS", stderr);
  const more = lines.length > MAX_MATCHES ? [`[stopped at ${MAX_MATCHES}; narrow the search]`] : [];
  return [...lines.slice(0, MAX_MATCHES).sort(byPathAndLine), ...more].join("\n");
}
