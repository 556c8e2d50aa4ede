// Collapses ("folds") reads and searches that follow each other into one line.
import { isWithin } from "../../../../proto/sys/paths.ts";
import type { ActionView } from "../../../client/actions.ts";
import type { Entry } from "../../../view/entries.ts";
import { MARKS } from "../../../view/marks.ts";
import { oneLine } from "../../../view/text.ts";
import { type Formatter, widthOf } from "./formatter.ts";

const FOLDED_TOOLS = ["read", "grep", "find"];
/** No window has room to name more. */
const MAX_NAMED = 50;

/**
 * Returns the entry's Action if it is an ordinary read or search. One that failed, or that reached a sensitive file or
 * left the workspace, keeps its own line.
 */
export function findFoldableRead(entry: Entry): ActionView | undefined {
  if (entry.kind !== "action" || entry.whole) return undefined;
  const { tool, by, result, prepared } = entry.action;
  if (!FOLDED_TOOLS.includes(tool) || by === "program" || result?.outcome !== "completed") return undefined;
  const isOrdinary = prepared?.resources.every(
    ({ kind, name, sensitive }) => !sensitive && (kind !== "file" || isWithin(prepared.workspace, name)),
  );
  return isOrdinary ? entry.action : undefined;
}

/** Names each file and search if they all fit. Otherwise it counts them, and names the first. */
export function drawReads(formatter: Formatter, settled: readonly ActionView[]): string {
  // Reads run side by side and settle in any order. Their ids count up in the order in which they were asked for.
  const reads = settled.toSorted((a, b) => Number(a.action.slice(1)) - Number(b.action.slice(1)));
  const [sign, tone] = MARKS.completed;
  const mark = formatter.paint(tone, sign);
  const separator = formatter.paint("quiet", " · ");
  const tools = [...new Set(reads.map(({ tool }) => tool))];
  const groups = tools.map((tool) => `${formatter.paint("strong", tool)} ${listSubjects(reads, [tool])}`);
  const named = `${mark} ${groups.join(separator)}`;
  if (reads.length === 1 || (reads.length <= MAX_NAMED && widthOf(named) <= formatter.width))
    return formatter.clip(named);
  const counts = formatter.paint("strong", countReads(formatter, reads));
  return formatter.clip(`${mark} ${counts}${separator}${listSubjects(reads, FOLDED_TOOLS)}`);
}

function listSubjects(reads: readonly ActionView[], tools: readonly string[]): string {
  const chosen = reads.filter(({ tool }) => tools.includes(tool)).slice(0, MAX_NAMED);
  return [...new Set(chosen.map(({ prepared }) => oneLine(prepared?.summary ?? "", 500)))].join(", ");
}

function countReads({ say }: Formatter, all: readonly ActionView[]): string {
  const reads = all.filter(({ tool }) => tool === "read").length;
  const searches = all.length - reads;
  const parts: string[] = [];
  if (reads > 0) parts.push(say("readCount", reads));
  if (searches > 0) parts.push(searches === 1 ? say("oneSearch") : say("searchCount", searches));
  return parts.join(say("listSeparator"));
}
