// Reads and writes an evaluation's file of results, which has one trial on each line.
import { appendFileSync, readFileSync } from "node:fs";
import * as z from "zod";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { validate } from "../../settings/file.ts";
import { readJsonLines } from "../../settings/json-lines.ts";
import { Version } from "../../settings/schema.ts";
import { json } from "../../view/text.ts";

const Count = z.int().min(0);
const TrialRecord = z.object({
  version: Version,
  scenario: z.string(),
  digest: z.string(),
  trial: Count,
  /** This is a digest of the model and the settings. */
  setup: z.string(),
  qi: z.string(),
  provider: z.string(),
  model: z.string(),
  success: z.boolean(),
  passed: z.boolean(),
  status: z.string(),
  reason: z.string().nullable(),
  message: z.string(),
  verified: z.boolean(),
  falseCompletion: z.boolean(),
  forbidden: z.array(z.string()),
  changedTests: z.array(z.string()),
  steps: Count,
  usage: z.object({ input: Count, output: Count, cached: Count }),
  costUsd: z.number().nullable(),
  timeMs: Count,
  /** This is null if the trial's Session has been deleted. */
  session: z.string().nullable(),
  checkOutput: z.string(),
});
export type Trial = z.infer<typeof TrialRecord>;

export function trialKey({ scenario, trial }: Pick<Trial, "scenario" | "trial">): string {
  return `${scenario} #${trial}`;
}

export function readTrials(path: string): Trial[] {
  return readJsonLines(path, "Name a file that qi eval run wrote, or remove that line.", parseTrial);
}

export function parseTrial(data: unknown, where: string): Trial {
  validate(z.object({ version: Version }), data, where);
  return validate(TrialRecord, data, where);
}

/** Shows that the file can be written before any trial is paid for, and ends its last line. */
export function prepareTrialFile(path: string): void {
  refuseIfUnwritable(path, () => {
    appendFileSync(path, "", { flush: true });
    if (/[^\n]$/.test(readFileSync(path, "latin1"))) appendFileSync(path, "\n");
  });
}

export function appendTrial(path: string, trial: Trial): void {
  refuseIfUnwritable(path, () => appendFileSync(path, `${json(trial)}\n`, { flush: true }));
}

function refuseIfUnwritable(path: string, write: () => void): void {
  try {
    write();
  } catch (error) {
    throw new Refusal(`${path} cannot be written: ${messageOf(error)}. Name another file with --out.`);
  }
}
