import { readFileSync } from "node:fs";
import type { Home, Workspace } from "../support/home.ts";
import { startModel, type Turn } from "../support/model.ts";

export interface Row {
  measure: string;
  value: number;
  unit: string;
  atMost?: number;
}

export function median(values: number[]) {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

export async function repeat<T>(times: number, measure: () => Promise<T>) {
  const results: T[] = [];
  while (results.length < times) results.push(await measure());
  return results;
}

/** A Step is timed from the end of one model reply to the arrival of the next request. */
export async function timedRun(
  home: Home,
  workspace: Workspace,
  turns: Turn[],
  args = ["run", "go", "--allow", "write,execute,verify"],
) {
  const model = await startModel(turns);
  const spawnedAt = performance.now();
  const exit = await home.qi([...args, "--max-steps", "10000", "--base-url", model.url, "--model", "m"], {
    cwd: workspace.path,
  });
  model.close();
  if (exit.code !== 0) throw new Error(`The Run failed:\n${exit.stderr}`);
  const { requests } = model;
  const steps = requests.slice(1).map(({ arrivedAt }, index) => arrivedAt - (requests[index].answeredAt ?? Number.NaN));
  return { startMs: requests[0].arrivedAt - spawnedAt, steps, model };
}

/** Proportional set size of a process and its descendants. Linux only. */
export function pssMib(pid: number): number {
  const own = Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1]) / 1024;
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
  return children.reduce((sum, child) => sum + pssMib(Number(child)), own);
}
