// Reads and writes an evaluation's results file. It is JSON Lines, with one record for each trial (one attempt at one
// scenario).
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
  /** The digest of the scenario's content. */
  digest: z.string(),
  /** The trial's number within its scenario. */
  trial: Count,
  /** A digest of the build, the model and the settings. */
  setup: z.string(),
  /** Qi's version. */
  qi: z.string(),
  provider: z.string(),
  model: z.string(),
  /** The Run completed, and the hidden check passed. */
  success: z.boolean(),
  /** The scenario's hidden check passed. */
  passed: z.boolean(),
  status: z.string(),
  reason: z.string().nullable(),
  message: z.string(),
  verified: z.boolean(),
  /** The Run completed, but the hidden check failed. */
  falseCompletion: z.boolean(),
  /** The calls that were denied or that the scenario forbids, and the protected files that were changed. */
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

/** Checks that the file is writable before any trial costs money, and adds a final newline if it is missing. */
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
