// Measures heavy load: many Sessions on one set of services, and a search of a large repository.
import { spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { rgPath } from "@vscode/ripgrep";
import type { Home } from "../support/home.ts";
import { call, read, sh } from "../support/model.ts";
import { expectAll, FILES, median, pssMib, type Row, repeat, timedRun } from "./measure.ts";

const SESSIONS = 32;
const STEPS = 100;
const SETTLE_MS = 60_000;

/** Every other Step is an effect that leaves a line, so one that is lost or done twice shows. */
export async function concurrent(home: Home): Promise<Row[]> {
  const turns = Array.from({ length: STEPS }, (_, n) =>
    n % 2 ? sh(`echo marker${n} . | tee -a done`) : read(`src/f${n}.js`),
  );
  const lines = Array.from({ length: STEPS / 2 }, (_, n) => `marker${2 * n + 1} .\n`).join("");
  const measureStepsPerSecond = async (count: number) => {
    const workspaces = Array.from({ length: count }, () => home.workspace(FILES));
    const runs = await Promise.all(workspaces.map((workspace) => timedRun(home, workspace, [...turns, "done"])));
    for (const { model } of runs) expectAll(model.results(), STEPS, (n) => `marker${n} `);
    if (workspaces.some((workspace) => workspace.read("done") !== lines))
      throw new Error("An effect was lost or repeated.");
    const times = runs.flatMap(({ model }) => [model.requests[0].arrivedAt, model.requests[STEPS].arrivedAt]);
    return (1000 * count * STEPS) / (Math.max(...times) - Math.min(...times));
  };
  const measureSettledMemory = async () => {
    await sleep(SETTLE_MS);
    const { supervisor } = await home.pids();
    return pssMib(supervisor);
  };
  // The first three Runs only warm the services up.
  const alone = median((await repeat(8, () => measureStepsPerSecond(1))).slice(3));
  const pids = await home.pids();
  const before = await measureSettledMemory();
  const all = await measureStepsPerSecond(SESSIONS);
  const after = await measureSettledMemory();
  await measureStepsPerSecond(SESSIONS);
  const afterTwice = await measureSettledMemory();
  if (!isDeepStrictEqual(await home.pids(), pids)) throw new Error("A service was restarted.");
  const sessions = await home.json(["sessions", "list", "--all"]);
  if (sessions.length !== 8 + 2 * SESSIONS) throw new Error("A Session was lost.");
  for (const { id } of sessions)
    if ((await home.qi(["audit", id])).code !== 0) throw new Error(`Session ${id} fails its audit.`);
  return [
    { measure: "one Session", value: alone, unit: "Steps/s" },
    { measure: `${SESSIONS} Sessions at once`, value: all, unit: "Steps/s" },
    { measure: "one against those", value: alone / all, unit: "×", atMost: 1 },
    { measure: "the services' memory before", value: before, unit: "MiB" },
    { measure: "and afterwards, against that", value: after / before, unit: "×", atMost: 1.2 },
    { measure: "after as many again, against the first time", value: afterTwice / after, unit: "×", atMost: 1.1 },
  ];
}

/** Times a whole grep Step against ripgrep alone with its own defaults. The two take turns. */
export async function grep(home: Home): Promise<Row[]> {
  const files = Array.from({ length: 50_000 }, (_, n) => [
    `p${n % 50}/d${n % 1000}/f${n}.js`,
    `export const n${n} = ${n};\n`.repeat(40) + (n % 1000 ? "" : "// needle\n"),
  ]);
  const workspace = home.workspace(Object.fromEntries(files)).commit();
  const bare: number[] = [];
  const turn = () => {
    const startedAt = performance.now();
    const { stdout } = spawnSync(rgPath, ["-n", "needle", "."], { cwd: workspace.path, encoding: "utf8" });
    bare.push(performance.now() - startedAt);
    if (stdout.split("\n").length !== 51) throw new Error("ripgrep missed a match.");
    return call("grep", { pattern: "needle" });
  };
  const runs = await repeat(15, () => timedRun(home, workspace, [turn, "done"]));
  for (const { model } of runs) expectAll(model.results()[0].split("\n"), 50, () => "needle");
  const step = median(runs.flatMap(({ steps }) => steps));
  return [
    { measure: "ripgrep over 50,000 files", value: median(bare), unit: "ms" },
    { measure: "a grep Step, against that", value: step / median(bare), unit: "×", atMost: 1.3 },
  ];
}
