// Chooses a Run's checks. They are chosen once, when it starts, so the model cannot swap them.

import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { DescribeRequest } from "../../proto/gen/qi/v1/executor.ts";
import type { Check } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { quote } from "../../proto/sys/shell.ts";
import { DEFAULT_CHECK_TIMEOUT_MS, MAX_CHECKS, MAX_SMALL_FILE_BYTES, MAX_TIMEOUT_MS } from "../base/limits.ts";

const PROFILES_FILE = ".qi/qi.verify.json";
/** The schema of PROFILES_FILE. Each "profile" is one named check. */
const Profiles = z.strictObject({
  version: z.literal(1, "must be 1; a later version needs a newer Qi"),
  profiles: z.record(
    z.string().regex(/^[\w.:-]{1,64}$/),
    z.strictObject({
      command: z.string().trim().min(1),
      args: z.array(z.string()).optional(),
      description: z.string().optional(),
      workdir: z.string().optional(),
      timeoutMs: z.int().min(1).max(MAX_TIMEOUT_MS).optional(),
    }),
  ),
});
const PackageJson = z.object({ scripts: z.object({ test: z.string() }) });

type FoundCheck = Pick<Check, "name" | "command" | "source"> & { timeoutMs?: number };

/** Checks that the user gave take precedence over PROFILES_FILE, which takes precedence over inferred ones. */
export function chooseChecks({ workspace, verify, discoverChecks }: DescribeRequest): Check[] {
  const given = verify.map((command, index) => ({
    name: `check${index ? index + 1 : ""}`,
    command,
    source: "--verify",
  }));
  const isDiscovered = given.length === 0 && discoverChecks;
  const found: FoundCheck[] = isDiscovered ? (readDeclaredChecks(workspace) ?? inferChecks(workspace)) : given;
  if (found.length > MAX_CHECKS) throw new Refusal(`A Run takes at most ${MAX_CHECKS} checks, not ${found.length}.`);
  return found.map((check) => ({
    ...check,
    always: given.length > 0,
    onRequest: false,
    timeoutMs: check.timeoutMs ?? DEFAULT_CHECK_TIMEOUT_MS,
    call: { id: "", tool: "verify", arguments: JSON.stringify({ name: check.name }) },
    // This runs the same check with its own files, such as the tests, restored to their original versions.
    originalCall: { id: "", tool: "verify", arguments: JSON.stringify({ name: check.name, original: true }) },
  }));
}

function readDeclaredChecks(workspace: string): FoundCheck[] | undefined {
  if (!existsSync(join(workspace, PROFILES_FILE))) return undefined;
  const parsed = Profiles.safeParse(readJson(workspace, PROFILES_FILE));
  if (!parsed.success) throw new Refusal(`${PROFILES_FILE} is not valid:\n${z.prettifyError(parsed.error)}`);
  return Object.entries(parsed.data.profiles).map(([name, { command, args, workdir = ".", timeoutMs }]) => {
    const line = args ? [command, ...args].map(quote).join(" ") : command;
    return {
      name,
      command: workdir === "." ? line : `cd ${quote(workdir)} || exit; ${line}`,
      source: PROFILES_FILE,
      timeoutMs,
    };
  });
}

function inferChecks(workspace: string): FoundCheck[] {
  const has = (file: string): boolean => existsSync(join(workspace, file));
  const found: FoundCheck[] = [];
  const script = has("package.json") && PackageJson.safeParse(readJson(workspace, "package.json")).data?.scripts.test;
  // "no test specified" is the placeholder script that `npm init` writes.
  if (script && !script.includes("no test specified")) {
    found.push({ name: "npm", command: "npm test", source: "package.json" });
  }
  const pytestFile = findPytestIndicator(workspace);
  if (pytestFile) {
    const interpreter = [".venv/bin/python", "venv/bin/python"].find(has) ?? "python3";
    found.push({ name: "pytest", command: `${interpreter} -m pytest`, source: pytestFile });
  }
  if (has("Cargo.toml")) found.push({ name: "cargo", command: "cargo test", source: "Cargo.toml" });
  if (has("go.mod")) found.push({ name: "go", command: "go test ./...", source: "go.mod" });
  if (found.length > 0) return found;
  // The Makefile is only a fallback, since its test target nearly always just calls one of the tools above.
  const source = ["GNUmakefile", "makefile", "Makefile"].find(has);
  if (!source) return [];
  const makefile = readText(workspace, source);
  const target = ["test", "check"].find((name) => new RegExp(`^${name}\\s*:(?!=)`, "m").test(makefile));
  return target ? [{ name: "make", command: `make ${target}`, source }] : [];
}

/** Returns a config file or test file that indicates that the project uses pytest. */
function findPytestIndicator(workspace: string): string | undefined {
  const configured = ["pytest.ini", "conftest.py", "pyproject.toml", "setup.cfg", "tox.ini"].find(
    (file) => existsSync(join(workspace, file)) && /pytest|conftest/.test(file + readText(workspace, file)),
  );
  const tests = [".", "tests", "test"]
    .filter((directory) => statSync(join(workspace, directory), { throwIfNoEntry: false })?.isDirectory())
    .flatMap((directory) => readdirSync(join(workspace, directory)).map((name) => join(directory, name)));
  const isPytestFile = (file: string): boolean =>
    /(^|\/)test_[^/]*\.py$|_test\.py$/.test(file) && /\bdef test/.test(readText(workspace, file));
  return configured ?? tests.find(isPytestFile);
}

function readText(workspace: string, file: string): string {
  const path = join(workspace, file);
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > MAX_SMALL_FILE_BYTES) {
    throw refusal("manifestUnreadable", { file, most: MAX_SMALL_FILE_BYTES });
  }
  return new TextDecoder().decode(readFileSync(path));
}

function readJson(workspace: string, file: string): unknown {
  const text = readText(workspace, file);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw refusal("manifestNotJson", { file, cause: messageOf(error) });
  }
}
