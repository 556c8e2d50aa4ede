// Measures what the write barrier adds to a real install and a real build, and how long their undo takes.

import { execFileSync, spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { developerHome, removeDeveloperHome, runOutside } from "../projects/developer.ts";
import { withFailpoints } from "../support/failpoints.ts";
import type { Home, Workspace } from "../support/home.ts";
import { sh } from "../support/model.ts";
import { CARGO } from "./checks.ts";
import { median, type Row, timed, timedRun } from "./measure.ts";

const ROUNDS = Number(process.env.QI_ROUNDS ?? 5);

interface Job {
  name: string;
  files: Record<string, string>;
  setUp: string;
  command: string;
  /** The directory that the command fills, which is removed before each round unless it `replaces` it. */
  output: string;
  replaces?: boolean;
}

const NPM: Job = {
  name: "npm ci",
  files: { ".gitignore": "node_modules\n", "package.json": '{ "name": "app", "private": true }' },
  setUp:
    "npm install --no-audit --no-fund typescript@5 eslint@9 jest@29 webpack@5 react@18 react-dom@18 lodash@4 rxjs@7 && npm ci",
  command: "npm ci --offline --no-audit --no-fund",
  output: "node_modules",
};
const JOBS: Job[] = [
  NPM,
  { ...NPM, name: "npm ci over an install", replaces: true },
  { name: "cargo build", files: CARGO.files, setUp: "cargo fetch", command: "cargo build --offline", output: "target" },
];

export async function barrier({ variables }: Home): Promise<Row[]> {
  const home = developerHome();
  Object.assign(home.variables, variables);
  const rows: Row[] = [];
  try {
    const unfiltered = await withFailpoints(home, { "system calls that the barrier stops": () => ({}) });
    Object.assign(unfiltered.variables, home.env);
    for (const job of JOBS) {
      const [tool] = job.command.split(" ");
      if (spawnSync(tool, ["--version"]).status === 0) rows.push(...(await compare(home, unfiltered, job)));
      else console.log(`${job.name} is skipped: it needs ${tool}.`);
    }
  } finally {
    await removeDeveloperHome(home);
  }
  return rows;
}

/** The same Qi and sandbox take turns with the barrier and with a filter that stops no call. */
async function compare(home: Home, unfiltered: Home, job: Job): Promise<Row[]> {
  const workspace = home.workspace(job.files);
  await runOutside(home, workspace, job.setUp);
  workspace.commit();
  const withoutBarrier: number[] = [];
  const withBarrier: number[] = [];
  const undos: number[] = [];
  let files = 0;
  for (let round = 0; round < ROUNDS; round += 1) {
    withoutBarrier.push(await timeStep(unfiltered, workspace, job));
    await unfiltered.qi(["services", "stop"]);
    withBarrier.push(await timeStep(home, workspace, job));
    files = execFileSync("find", [job.output, "-type", "f", "-printf", "."], { cwd: workspace.path }).length;
    const [{ id }] = await home.json(["sessions", "list"], { cwd: workspace.path });
    undos.push(await timed(() => undo(home, id)));
    await home.qi(["services", "stop"]);
  }
  return [
    { measure: `${job.name}, ${files} files, without the barrier`, value: median(withoutBarrier), unit: "ms" },
    {
      measure: "with the barrier, against that",
      value: median(withBarrier) / median(withoutBarrier),
      unit: "×",
      atMost: 1.25,
    },
    { measure: "its undo", value: median(undos), unit: "ms" },
  ];
}

/** The time is that of the whole Step, so it includes recording the results. An earlier Step starts the sandbox. */
async function timeStep(home: Home, workspace: Workspace, { command, output, replaces }: Job) {
  if (!replaces) rmSync(workspace.at(output), { recursive: true, force: true });
  execFileSync("sync");
  const { steps, model } = await timedRun(home, workspace, [sh("true"), sh(`${command} && echo finished`), "done"]);
  if (!model.results()[1].endsWith("finished")) throw new Error(`${command} failed:\n${model.results()[1]}`);
  return steps[1];
}

async function undo(home: Home, session: string) {
  const { code, stderr } = await home.qi(["undo", session]);
  if (code !== 0) throw new Error(`The undo failed:\n${stderr}`);
}
