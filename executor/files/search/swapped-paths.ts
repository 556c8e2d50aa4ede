// ripgrep follows no link that it sees. But it opens a file some time after it has seen it, and a command could put a
// link there in between. Replacing an entry sets the change time of that entry and of its directory, even if the entry
// is put back, and no program can set that time back. A path is "settled" if those times show that no part of it was
// replaced during the search.
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isWithin } from "../../../proto/sys/paths.ts";
import { FILE_CLOCK_TICK_MS, listAncestors, tryLstat } from "../path-info.ts";
import { encodePath } from "../tree/encoded-paths.ts";
import type { PrintedLine } from "./printed-lines.ts";
import { type RipgrepOutput, type RipgrepRequest, runRipgrep } from "./ripgrep.ts";

const MAX_ATTEMPTS = 3;

type PathState = "unchanged" | "changed" | "link";

export interface SettledOutput extends RipgrepOutput {
  /** Files may have been left out, because a link may have stood for them. */
  mayLackFiles: boolean;
}

/** Works like `runRipgrep`, but returns no line that may have come through a link. `cwd` itself cannot be replaced. */
export async function runSettledRipgrep(request: RipgrepRequest): Promise<SettledOutput> {
  for (let attempt = 1; ; attempt += 1) {
    const output = await searchSettledFiles(request);
    if (!output.mayLackFiles || attempt === MAX_ATTEMPTS) return output;
    await sleep(FILE_CLOCK_TICK_MS);
  }
}

/**
 * Works like `runSettledRipgrep`, while the model has a background task running that could swap a link in on purpose. A
 * second attempt, or a note on what was left out, would then tell it whether the link's target has matched.
 */
export async function runRipgrepBesideWriter(request: RipgrepRequest): Promise<SettledOutput> {
  // A file that a tool has just written must not look as if it were being swapped.
  await sleep(2 * FILE_CLOCK_TICK_MS);
  return { ...(await searchSettledFiles(request)), mayLackFiles: false };
}

/** Each file is judged at its first line, when ripgrep has it open, so that no other line counts towards the limit. */
async function searchSettledFiles(request: RipgrepRequest): Promise<SettledOutput> {
  const startMs = Date.now();
  const root = encodePath(request.cwd);
  const verdicts = new Map<string, boolean>();
  const isWanted = (line: PrintedLine): boolean => {
    if (!request.isWanted(line)) return false;
    const verdict = verdicts.get(line.encodedPath) ?? isSettled(root, line.encodedPath, startMs);
    verdicts.set(line.encodedPath, verdict);
    return verdict;
  };
  const output = await runRipgrep({ ...request, isWanted, onRestart: () => verdicts.clear() });
  return { ...output, mayLackFiles: [...verdicts.values()].includes(false) };
}

/** Both paths are encoded. */
function isSettled(root: string, path: string, sinceMs: number): boolean {
  const full = resolve(root, path);
  const parts = [...listAncestors(full), full].filter((part) => !isWithin(part, root));
  // A directory is looked at after its entries, so that it cannot be swapped unnoticed while they are looked at.
  return parts.toReversed().every((part) => {
    const state = readState(part, sinceMs);
    return state === "unchanged" || (state === "changed" && readState(dirname(part), sinceMs) === "unchanged");
  });
}

/** A time in the future is from another machine's clock, and tells nothing. */
function readState(encodedPath: string, sinceMs: number): PathState {
  const stats = tryLstat(Buffer.from(encodedPath, "latin1"));
  if (!stats) return "changed";
  if (stats.isSymbolicLink()) return "link";
  const isRecent = stats.ctimeMs >= sinceMs - FILE_CLOCK_TICK_MS && stats.ctimeMs <= Date.now() + FILE_CLOCK_TICK_MS;
  return isRecent ? "changed" : "unchanged";
}
