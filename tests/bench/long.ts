// Measures whether Steps slow down, or the services' memory grows, over a Run of 2,000 Steps.
import type { Home } from "../support/home.ts";
import { longRun } from "../support/window.ts";
import { median, pssMib, type Row, timedRun } from "./measure.ts";

const STEPS = 2000;
/** Several compactions fall within so many Steps, so both ends see the context at every size. */
const SPAN = 200;

export async function long(home: Home): Promise<Row[]> {
  home.configure("context_window_tokens = 32000\n");
  await home.qi(["services", "start"]);
  const { supervisor } = await home.pids();
  const { files, turns, seen } = longRun(STEPS);
  const memory: number[] = [];
  const sampling = turns.map((turn) => (request) => {
    if (seen.steps % 20 === 10) memory.push(pssMib(supervisor));
    return typeof turn === "function" ? turn(request) : turn;
  });
  const { steps } = await timedRun(home, home.workspace(files), sampling);
  if (seen.steps !== STEPS || seen.overflows > 0) throw new Error("The Run did not keep to its window.");
  const mean = (some: number[]) => some.reduce((a, b) => a + b) / some.length;
  const early = median(memory.slice(20, 30));
  const late = median(memory.slice(-10));
  return [
    {
      measure: "2,000 Steps: the last 200 over the first 200",
      value: median(steps.slice(-SPAN)) / median(steps.slice(0, SPAN)),
      unit: "times",
      atMost: 1.2,
    },
    {
      measure: "the same by the mean, compactions included",
      value: mean(steps.slice(-SPAN)) / mean(steps.slice(0, SPAN)),
      unit: "times",
      atMost: 1.2,
    },
    { measure: "the services' PSS at Steps 400-600", value: early, unit: "MiB" },
    { measure: "at Steps 1,800-2,000, over that", value: late / early, unit: "times", atMost: 1.1 },
    { measure: "bytes sent that are an unchanged prefix", value: (100 * seen.unchanged) / seen.bytes, unit: "%" },
  ];
}
