// Which checks a Run has. They are chosen once, when it starts, so the model cannot swap them.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import type { DescribeRequest } from "../../proto/gen/qi/v1/executor.ts";
import type { Check } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { quote } from "../../proto/sys/shell.ts";
import { DEFAULT_CHECK_TIMEOUT_MS, MAX_CHECKS, MAX_MANIFEST_BYTES, MAX_TIMEOUT_MS } from "../base/limits.ts";

const PROFILES_FILE = ".qi/qi.verify.json";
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
const Manifest = z.object({ scripts: z.object({ test: z.string() }) });

type Found = Pick<Check, "name" | "command" | "source"> & { timeoutMs?: number };

export function chooseChecks({ workspace, verify, discoverChecks }: DescribeRequest): Check[] {
  const given = verify.map((command, index) => ({
    name: `check${index ? index + 1 : ""}`,
    command,
    source: "--verify",
  }));
  const found: Found[] = given.length > 0 || !discoverChecks ? given : (declared(workspace) ?? inferred(workspace));
  if (found.length > MAX_CHECKS) throw new Refusal(`A Run takes at most ${MAX_CHECKS} checks, not ${found.length}.`);
  return found.map((check) => ({
    ...check,
    always: given.length > 0,
    onRequest: false,
    timeoutMs: check.timeoutMs ?? DEFAULT_CHECK_TIMEOUT_MS,
    call: { id: "", tool: "verify", arguments: JSON.stringify({ name: check.name }) },
    originalCall: { id: "", tool: "verify", arguments: JSON.stringify({ name: check.name, original: true }) },
  }));
}

function declared(workspace: string): Found[] | undefined {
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

function inferred(workspace: string): Found[] {
  const has = (file: string): boolean => existsSync(join(workspace, file));
  const found: Found[] = [];
  const script = has("package.json") && Manifest.safeParse(readJson(workspace, "package.json")).data?.scripts.test;
  if (script && !script.includes("no test specified"))
    found.push({ name: "npm", command: "npm test", source: "package.json" });
  const python = pytestSign(workspace);
  if (python) {
    const interpreter = [".venv/bin/python", "venv/bin/python"].find(has) ?? "python3";
    found.push({ name: "pytest", command: `${interpreter} -m pytest`, source: python });
  }
  if (has("Cargo.toml")) found.push({ name: "cargo", command: "cargo test", source: "Cargo.toml" });
  if (has("go.mod")) found.push({ name: "go", command: "go test ./...", source: "go.mod" });
  if (found.length > 0) return found;
  // Beside another tool, a Makefile's target nearly always just calls that one.
  const source = ["GNUmakefile", "makefile", "Makefile"].find(has);
  const target =
    source && ["test", "check"].find((name) => new RegExp(`^${name}\\s*:(?!=)`, "m").test(readText(workspace, source)));
  return source && target ? [{ name: "make", command: `make ${target}`, source }] : [];
}

function pytestSign(workspace: string): string | undefined {
  const configured = ["pytest.ini", "conftest.py", "pyproject.toml", "setup.cfg", "tox.ini"].find(
    (file) => existsSync(join(workspace, file)) && /pytest|conftest/.test(file + readText(workspace, file)),
  );
  const tests = [".", "tests", "test"]
    .filter((directory) => statSync(join(workspace, directory), { throwIfNoEntry: false })?.isDirectory())
    .flatMap((directory) => readdirSync(join(workspace, directory)).map((name) => join(directory, name)));
  return (
    configured ??
    tests.find((file) => /(^|\/)test_[^/]*\.py$|_test\.py$/.test(file) && /\bdef test/.test(readText(workspace, file)))
  );
}

function readText(workspace: string, file: string): string {
  const path = join(workspace, file);
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > MAX_MANIFEST_BYTES) {
    throw new Refusal(
      `${file} must be a file of at most ${MAX_MANIFEST_BYTES} bytes. Or name the check with --verify.`,
    );
  }
  return new TextDecoder().decode(readFileSync(path));
}

function readJson(workspace: string, file: string): unknown {
  const text = readText(workspace, file);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Refusal(
      `${file} is not valid JSON in UTF-8: ${messageOf(error)}. Mend it, or name the check with --verify.`,
    );
  }
}
