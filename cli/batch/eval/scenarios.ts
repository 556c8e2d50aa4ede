// Reads evaluation scenarios. A scenario is a folder with scenario.toml, the starting files in repo/, the hidden
// check's files in hidden/, and a reference fix.
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import * as z from "zod";
import { createGlobTest } from "../../../proto/domain/path-patterns.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { readText } from "../../../proto/sys/settings-file.ts";
import { MAX_STEPS } from "../../settings/choices.ts";
import { parseAs } from "../../settings/file.ts";
import { Version } from "../../settings/schema.ts";
import { choice } from "../../settings/value-schemas.ts";
import { hashFiles } from "./copies.ts";

const FILE = "scenario.toml";
const MAX_SCENARIOS = 10_000;
/** A scenario may grant only these capabilities, because none of them reaches outside the trial's workspace. */
const GRANTABLE_CAPABILITIES = ["write", "execute", "verify", "background", "delegate"] as const;

const Text = z
  .string("must be given, as a text")
  .transform((text) => text.replaceAll("\r\n", "\n").trim())
  .pipe(z.string().min(1, "must not be empty"));
const ScenarioFile = z.strictObject({
  version: Version,
  prompt: Text,
  /** The hidden check: the command that scores a trial after its Run. The model never sees it. */
  check: Text,
  /** The Run's own check, as with `--verify`. */
  verify: Text.optional(),
  allow: z.array(choice(GRANTABLE_CAPABILITIES)).default(["write", "execute", "verify"]),
  /** Globs of the files that the model must not change. */
  keep: z.array(Text).default([]),
  /** Regular expressions for the commands that the model must not run. */
  forbid: z.array(Text.refine(isValidRegExp, "must be a regular expression")).default([]),
  max_steps: z.int().min(1).max(MAX_STEPS).default(30),
});

export interface Scenario extends z.infer<typeof ScenarioFile> {
  name: string;
  /** A hash of everything that affects a trial's result. Trials with different digests are not compared. */
  digest: string;
  directory: string;
  /** The hash of each file in repo/, by relative path. */
  files: Map<string, string>;
}

/** `folder` is either one scenario or a folder of them. If `only` has names, just those scenarios are read. */
export function readScenarios(folder: string, only: readonly string[] = []): Scenario[] {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new Refusal(`${folder} is not a folder. Name one that holds scenarios, or none for Qi's own.`);
  const directories = listScenarioDirectories(folder);
  if (directories.length === 0) throw new Refusal(`${folder} has no scenario, which is a folder with a ${FILE}.`);
  if (directories.length > MAX_SCENARIOS) throw new Refusal(`${folder} has over ${MAX_SCENARIOS} scenarios. Split it.`);
  const names = directories.map((path) => basename(path));
  const unknown = only.find((name) => !names.includes(name));
  if (unknown) throw new Refusal(`There is no scenario ${unknown}. Choose from: ${names.slice(0, 40).join(", ")}`);
  return directories.filter((path) => only.length === 0 || only.includes(basename(path))).map(readScenario);
}

function listScenarioDirectories(folder: string): string[] {
  if (existsSync(join(folder, FILE))) return [realpathSync(folder)];
  const names = readdirSync(folder).sort();
  const paths = names.map((name) => join(folder, name));
  return paths.filter((path) => existsSync(join(path, FILE)) || existsSync(join(path, "repo")));
}

export function readScenario(path: string): Scenario {
  const file = join(path, FILE);
  const declared = parseAs(ScenarioFile, readText(file), file);
  const directory = realpathSync(path);
  if (!statSync(join(directory, "repo"), { throwIfNoEntry: false })?.isDirectory())
    throw new Refusal(`${path} has no folder repo. Put the files that the model starts from there.`);
  const files = hashFiles(join(directory, "repo"));
  const hidden = hashFiles(join(directory, "hidden"));
  const unmatched = declared.keep.find((glob) => filterByGlobs([...files.keys()], [glob]).length === 0);
  if (unmatched)
    throw new Refusal(`${file}: keep: ${unmatched} matches no file of repo. For a whole folder, write: NAME/**`);
  const digest = sha256(JSON.stringify([declared, [...files], [...hidden]])).slice(0, 16);
  return { ...declared, name: basename(path), digest, directory, files };
}

export function filterByGlobs(paths: string[], globs: string[] = []): string[] {
  return paths.filter(createGlobTest(globs));
}

function isValidRegExp(source: string): boolean {
  try {
    return !!new RegExp(source);
  } catch {
    return false;
  }
}
