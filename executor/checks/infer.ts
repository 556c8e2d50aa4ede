// Infers a project's own command for its tests from its manifests and lock files.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { Check } from "../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import { MAX_SMALL_FILE_BYTES } from "../base/limits.ts";
import { findProgram } from "../base/programs.ts";
import { MAKEFILES } from "../changes/check-files/makefile.ts";

export type FoundCheck = Pick<Check, "name" | "command" | "source"> & Partial<Pick<Check, "timeoutMs" | "reports">>;

type IsInstalled = (program: string) => boolean;

const PackageJson = z.object({ scripts: z.object({ test: z.string() }), packageManager: z.string().optional() });
const LOCK_FILES = { pnpm: ["pnpm-lock.yaml"], yarn: ["yarn.lock"], bun: ["bun.lock", "bun.lockb"] };
const GRADLE_FILES = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
const CMAKE_COMMAND = "cmake -S . -B build && cmake --build build && ctest --test-dir build";

/** `path` is the Run's PATH. */
export function inferChecks(workspace: string, path: string | undefined): FoundCheck[] {
  const isInstalled = (program: string): boolean => findProgram(program, path, workspace) !== undefined;
  const inferrers = [inferNode, inferPython, inferCargo, inferGo, inferJvm];
  const found = inferrers.flatMap((infer) => infer(workspace, isInstalled) ?? []);
  // These two are only fallbacks, since they mostly call one of the tools above, or build a part of such a project.
  return found.length > 0 ? found : [inferCmake(workspace) ?? inferMake(workspace) ?? []].flat();
}

function inferNode(workspace: string, isInstalled: IsInstalled): FoundCheck | undefined {
  if (!findFile(workspace, ["package.json"])) return undefined;
  const { scripts, packageManager = "" } = PackageJson.safeParse(readJson(workspace, "package.json")).data ?? {};
  // "no test specified" is the placeholder script that `npm init` writes.
  if (!scripts?.test || scripts.test.includes("no test specified")) return undefined;
  const locked = Object.entries(LOCK_FILES).find(([, files]) => findFile(workspace, files))?.[0];
  const preferred = /^(npm|pnpm|yarn|bun)@/.exec(packageManager)?.[1] ?? locked ?? "npm";
  // A user who lacks the project's package manager has installed its dependencies with npm.
  const name = !isInstalled(preferred) && findFile(workspace, ["node_modules"]) ? "npm" : preferred;
  // `bun test` is Bun's own runner, and not the script.
  return { name, command: name === "bun" ? "bun run test" : `${name} test`, source: "package.json" };
}

function inferPython(workspace: string, isInstalled: IsInstalled): FoundCheck | undefined {
  const source = findPytestIndicator(workspace);
  if (!source) return undefined;
  const manifest = findFile(workspace, ["pyproject.toml"]) ? readText(workspace, "pyproject.toml") : "";
  const ownPython = findFile(workspace, [".venv/bin/python", "venv/bin/python"]);
  const usesPoetry = findFile(workspace, ["poetry.lock"]) || (!ownPython && /^\[tool\.poetry/m.test(manifest));
  const manager = findFile(workspace, ["uv.lock"]) ? "uv" : usesPoetry && "poetry";
  // A user who lacks the project's package manager has made its virtual environment with pip.
  if (manager && (isInstalled(manager) || !ownPython))
    return { name: "pytest", command: `${manager} run pytest`, source };
  const python = ownPython ?? "python3";
  const hasPytest = ownPython ? findFile(workspace, [join(ownPython, "../pytest")]) : isInstalled("pytest");
  if (hasPytest || !source.endsWith(".py") || !/\bTestCase\b/.test(readText(workspace, source)))
    return { name: "pytest", command: `${python} -m pytest`, source };
  // unittest looks for tests only in packages, unless it is told where they are.
  const directory = dirname(source);
  const isFound = directory === "." || findFile(workspace, [join(directory, "__init__.py")]);
  return { name: "unittest", command: `${python} -m unittest${isFound ? "" : ` discover -s ${directory}`}`, source };
}

function inferCargo(workspace: string): FoundCheck | undefined {
  if (!findFile(workspace, ["Cargo.toml"])) return undefined;
  return { name: "cargo", command: "cargo test", source: "Cargo.toml" };
}

function inferGo(workspace: string): FoundCheck | undefined {
  if (!findFile(workspace, ["go.mod"])) return undefined;
  return { name: "go", command: "go test ./...", source: "go.mod" };
}

function inferJvm(workspace: string): FoundCheck | undefined {
  const programOf = (wrapper: string, installed: string): string => {
    const mode = statSync(join(workspace, wrapper), { throwIfNoEntry: false })?.mode;
    if (mode === undefined) return installed;
    return mode & 0o100 ? `./${wrapper}` : `sh ${wrapper}`;
  };
  if (findFile(workspace, ["pom.xml"]))
    return { name: "maven", command: `${programOf("mvnw", "mvn")} test`, source: "pom.xml" };
  const source = findFile(workspace, GRADLE_FILES);
  return source ? { name: "gradle", command: `${programOf("gradlew", "gradle")} test`, source } : undefined;
}

function inferCmake(workspace: string): FoundCheck | undefined {
  const source = findFile(workspace, ["CMakeLists.txt"]);
  const hasTests = source && /\benable_testing\s*\(|\binclude\s*\(\s*CTest/i.test(readText(workspace, source));
  return hasTests ? { name: "ctest", command: CMAKE_COMMAND, source } : undefined;
}

function inferMake(workspace: string): FoundCheck | undefined {
  const source = findFile(workspace, MAKEFILES);
  if (!source) return undefined;
  const makefile = readText(workspace, source);
  const target = ["test", "check"].find((name) => new RegExp(`^${name}\\s*:(?!=)`, "m").test(makefile));
  return target ? { name: "make", command: `make ${target}`, source } : undefined;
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

function findFile(workspace: string, files: readonly string[]): string | undefined {
  return files.find((file) => existsSync(join(workspace, file)));
}

function readText(workspace: string, file: string): string {
  const path = join(workspace, file);
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > MAX_SMALL_FILE_BYTES) {
    throw refusal("manifestUnreadable", { file, most: MAX_SMALL_FILE_BYTES });
  }
  return new TextDecoder().decode(readFileSync(path));
}

export function readJson(workspace: string, file: string): unknown {
  const text = readText(workspace, file);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw refusal("manifestNotJson", { file, cause: messageOf(error) });
  }
}
