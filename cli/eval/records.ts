// The file of results: one trial a line.
import { appendFileSync, readFileSync, statSync } from "node:fs";
import * as z from "zod";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import { checked } from "../config/file.ts";
import { Version } from "../config/schema.ts";
import { json } from "../view/text.ts";

const MAX_FILE_MIB = 256;

const Count = z.int().min(0);
const TrialRecord = z.object({
  version: Version,
  scenario: z.string(),
  digest: z.string(),
  trial: Count,
  /** A digest of the model and the settings. */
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
  /** Null once it has been deleted. */
  session: z.string().nullable(),
  checkOutput: z.string(),
});
export type Trial = z.infer<typeof TrialRecord>;

export function keyOf({ scenario, trial }: Pick<Trial, "scenario" | "trial">): string {
  return `${scenario} #${trial}`;
}

export function readTrials(path: string): Trial[] {
  return readWhole(path)
    .split("\n")
    .flatMap((line, index) => (line.trim() ? parseLine(line, `${path}, line ${index + 1}`) : []));
}

/** With no trial, this only shows that the file can be written, and ends its last line. */
export function appendTrial(path: string, trial?: Trial): void {
  try {
    appendFileSync(path, trial ? `${json(trial)}\n` : "", { flush: true });
    if (!trial && /[^\n]$/.test(readWhole(path))) appendFileSync(path, "\n");
  } catch (error) {
    throw new Refusal(`${path} cannot be written: ${messageOf(error)}. Name another file with --out.`);
  }
}

function readWhole(path: string): string {
  try {
    if (statSync(path).size > MAX_FILE_MIB * 2 ** 20) throw new Error(`it is over ${MAX_FILE_MIB} MiB`);
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new Refusal(`${path} cannot be read: ${messageOf(error)}`);
  }
}

function parseLine(line: string, where: string): Trial {
  let data: unknown;
  try {
    data = JSON.parse(line);
  } catch {
    throw new Refusal(`${where} is not JSON. Name a file that qi eval run wrote, or remove that line.`);
  }
  checked(z.object({ version: Version }), data, where);
  return checked(TrialRecord, data, where);
}
