// Reads a code review's answer, and checks that each finding's file and line exist, since a model can invent them.
import { readFileSync, realpathSync, statSync } from "node:fs";
import { relative, resolve } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";

/** The most severe comes first. */
export const SEVERITIES = ["high", "medium", "low"] as const;
const MAX_COUNTED_BYTES: number = 2 ** 26;

interface ClaimedFinding {
  file: string;
  line: number;
  severity: (typeof SEVERITIES)[number];
  title: string;
  explanation: string;
}

export interface Finding extends Omit<ClaimedFinding, "file" | "line"> {
  /** It is relative to the workspace, and null if that has no such file. */
  file: string | null;
  /** It is null if the file has no such line. */
  line: number | null;
  /** The place that the model named, as FILE:LINE, if that does not exist. */
  claimed: string | null;
}

/** The answer must fit the review's schema. Findings with a real place come first, by severity, file and line. */
export function readFindings(answer: string, workspace: string): Finding[] {
  const { findings } = JSON.parse(answer) as { findings: ClaimedFinding[] };
  return findings.map((finding) => locateFinding(finding, workspace)).sort(compareFindings);
}

function locateFinding({ file, line, severity, title, explanation }: ClaimedFinding, workspace: string): Finding {
  const found = listPossiblePaths(file, workspace)
    .map((path) => ({ path, lines: countLines(path, workspace) }))
    .find(({ lines }) => lines !== undefined);
  const hasLine = line >= 1 && line <= (found?.lines ?? 0);
  return {
    file: found ? relative(workspace, found.path) : null,
    line: hasLine ? line : null,
    severity,
    title,
    explanation,
    claimed: hasLine ? null : `${file}:${line}`,
  };
}

/** git's patches name files from the top of the repository, which may be any directory above the workspace. */
function listPossiblePaths(file: string, workspace: string): string[] {
  const parts = workspace.split("/");
  return parts.map((_, up) => resolve(`${parts.slice(0, parts.length - up).join("/")}/`, file));
}

/** Returns undefined unless the path is a file in the workspace. One that is too large to count has no lines. */
function countLines(path: string, workspace: string): number | undefined {
  if (path.includes("\0") || !isWithin(workspace, path)) return undefined;
  try {
    const stats = statSync(path);
    if (!stats.isFile() || !isWithin(workspace, realpathSync(path))) return undefined;
    if (stats.size > MAX_COUNTED_BYTES) return 0;
    const lines = readFileSync(path, "latin1").split("\n");
    return lines.at(-1) === "" ? lines.length - 1 : lines.length;
  } catch (error) {
    rethrowIfBug(error);
    return undefined;
  }
}

function compareFindings(a: Finding, b: Finding): number {
  return (
    Number(a.claimed !== null) - Number(b.claimed !== null) ||
    SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) ||
    (a.file ?? "").localeCompare(b.file ?? "", "en") ||
    (a.line ?? 0) - (b.line ?? 0)
  );
}
