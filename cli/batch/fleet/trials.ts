// An evaluation's trials as tasks: a scenario travels to a worker, and its record comes back.
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { Refusal } from "../../../proto/sys/errors.ts";
import { Setup } from "../../client/setup.ts";
import { json } from "../../view/text.ts";
import { readScenario, type Scenario } from "../eval/scenarios.ts";
import { CutShort, Trials } from "../eval/trials.ts";
import { checkWithin, isConfined, narrowed } from "./ceiling.ts";
import { reportOf, type TrialTask } from "./orders.ts";
import { MAX_TASK_BYTES } from "./tasks.ts";
import { type Bench, type Done, logOf } from "./work.ts";

/** The reference fix stays behind. */
export async function packScenario({ directory, name }: Scenario): Promise<string> {
  const { create } = await import("../../settings/packages/tar.ts");
  const parts = ["scenario.toml", "repo", "hidden"].filter((part) => existsSync(join(directory, part)));
  const filter = (path: string): boolean => !/(^|\/)\.git(\/|$)/.test(path);
  const archive = create({ cwd: directory, gzip: true, portable: true, noMtime: true, filter }, parts);
  const packed = (await buffer(archive)).toString("base64");
  if (packed.length <= MAX_TASK_BYTES) return packed;
  throw new Refusal(
    `For a fleet, ${name} must compress to ${(MAX_TASK_BYTES * 3) / 4096} KiB. Make it smaller, or leave out --address.`,
  );
}

/** Like `workOn`. Its report says whether the trial was made, and its record how that went. */
export async function tryOut(task: TrialTask, bench: Bench): Promise<Done | undefined> {
  const { qi, directory, once, cancel } = bench;
  const [cwd, { extract }] = [join(directory, "scenario"), await import("../../settings/packages/tar.ts")];
  mkdirSync(cwd);
  await pipeline(Readable.from(Buffer.from(task.scenario, "base64")), extract({ cwd, strict: true }));
  const scenario = { ...readScenario(cwd), name: task.name };
  const ceiling = (await Setup.read(bench.origin, directory)).settings();
  const allow = [...scenario.allow, ...(task.allow ?? [])];
  // The hidden check is a command too.
  checkWithin(ceiling, [...allow, "execute"]);
  const confined = isConfined(narrowed(ceiling, allow));
  if (!once && !confined) return undefined;

  bench.started();
  const origin = { ...bench.origin, flags: { ...bench.origin.flags, allow: task.allow } };
  const trials = new Trials(qi, origin, [cwd, ...bench.secretFiles], cancel, directory);
  const setup = await trials.setup();
  try {
    const { session, ...trial } = await trials.run(scenario, false);
    const record = Buffer.from(json({ ...trial, setup, session: null }));
    const files = { "trial.json": record, ...(session && { "log.jsonl": await logOf(qi, session) }) };
    return { report: reportOf("completed", "", { confined }), files };
  } catch (error) {
    if (!(error instanceof CutShort)) throw error;
    return { report: reportOf("failed", error.message.replace(/\n.*/s, ""), { confined }), files: {} };
  }
}
