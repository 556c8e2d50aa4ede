// A batch of tasks, for people.
import type { RunReason, Usage } from "../../proto/gen/qi/v1/types.ts";
import { abbreviateNumber, count, duration, type Line, money, oneLine, statusOf, table } from "./text.ts";

const BAR_CELLS = 24;

interface Outcome {
  status: string;
  reason: RunReason | null;
  message: string;
  verified: boolean;
  worker: string | null;
  session: string | null;
  changed: number;
  steps: number;
  usage: Usage;
  costUsd: number | null;
  timeMs: number;
}

export function taskLine(id: string, outcome: Outcome): Line {
  const { status, verified, message, worker, session } = outcome;
  const where = status === "indeterminate" && session ? `On ${worker}: qi sessions show ${session}` : "";
  const facts =
    status === "completed"
      ? [verified ? "verified" : "not verified", `${count(outcome.changed, "file")} changed`]
      : [statusIn(outcome), oneLine(message, 400), where];
  const text = oneLine([`${status === "completed" ? "✓" : "✗"} ${id}`, ...facts].filter(Boolean).join(" · "), 800);
  return { tone: status === "completed" ? "good" : status === "failed" ? "bad" : "caution", text };
}

export function progressBar(ended: number, short: number, total: number): string {
  const cells = "█".repeat(Math.floor((BAR_CELLS * ended) / total)).padEnd(BAR_CELLS, "░");
  return `${cells} ${ended}/${total}${short > 0 ? ` · ${short} not completed` : ""}`;
}

export function countByStatus(tasks: readonly { status: string }[]): string {
  const counts = new Map<string, number>();
  for (const { status } of tasks) counts.set(status, (counts.get(status) ?? 0) + 1);
  return `${count(tasks.length, "task")}: ${[...counts].map(([status, number]) => `${number} ${status}`).join(", ")}`;
}

export function resultsTable(tasks: readonly (Outcome & { id: string })[]): string {
  const effort = (some: readonly Outcome[]): string[] => {
    const sum = (of: (each: Outcome) => number): number => some.reduce((total, each) => total + of(each), 0);
    const priced = some.every(({ costUsd, steps }) => costUsd !== null || steps === 0);
    return [
      String(sum(({ changed }) => changed)),
      String(sum(({ steps }) => steps)),
      abbreviateNumber(sum(({ usage }) => usage.input + usage.output)),
      money(priced ? sum(({ costUsd }) => costUsd ?? 0) : undefined).replace("cost ", ""),
      duration(sum(({ timeMs }) => timeMs)),
    ];
  };
  return table([
    ["TASK", "STATUS", "VERIFIED", "FILES", "STEPS", "TOKENS", "COST", "TIME"],
    ...tasks.map((task) => [task.id, statusIn(task), task.verified ? "yes" : "no", ...effort([task])]),
    ["all", "", String(tasks.filter(({ verified }) => verified).length), ...effort(tasks)],
  ]);
}

function statusIn({ status, reason }: Outcome): string {
  return statusOf({ status, reason: reason ?? "no_reason" });
}
