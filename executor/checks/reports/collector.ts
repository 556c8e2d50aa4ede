// Gets each test's result from one run of a check: it asks the runners for reports before the command, and reads those
// and the command's output afterwards.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECK_TOOLS, type CheckTool } from "../../../proto/domain/check-tools.ts";
import { createGlobTest } from "../../../proto/domain/path-patterns.ts";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { Check } from "../../../proto/gen/qi/v1/types.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { tryJob } from "../../base/jobs/run.ts";
import { MAX_REPORT_BYTES } from "../../base/limits.ts";
import type { TestCase } from "../../base/test-case.ts";
import { CheckCommand } from "../../changes/check-files/command.ts";
import { readWorkspaceText } from "../../changes/check-files/views.ts";
import { formatSize } from "../../changes/store/recording.ts";
import { FileTree } from "../../files/tree/file-tree.ts";
import type { CheckPlacement } from "../../sandbox/sandboxes.ts";
import { listRequestedReports } from "./files.ts";
import { NODE_HOOK, PYTHON_HOOK } from "./hooks.ts";
import { READ_RESULTS, REPORTS_DIRECTORY, type TestResults } from "./read-results.ts";
import type { TestReport } from "./report.ts";

export class ReportCollector {
  readonly #check: Check;
  readonly #scope: Scope;
  readonly #tools: CheckTool[];
  readonly #mayStopEarly: boolean;
  #chunks: Buffer[] = [];
  #bytes = 0;
  #startMs = 0;
  #found: TestResults = { foundNoTests: false, problem: "" };

  constructor(check: Check, scope: Scope) {
    this.#check = check;
    this.#scope = scope;
    const tree = new FileTree(scope.workspace);
    const command = new CheckCommand(check.command, scope.origin, (name) => readWorkspaceText({ tree }, name));
    this.#tools = findLikelyTools(command, tree.list("."));
    this.#mayStopEarly = command.mayStopAtFailedTest;
  }

  readonly addOutput = (chunk: Buffer): void => {
    this.#bytes += chunk.length;
    if (this.#bytes <= MAX_REPORT_BYTES) this.#chunks.push(Buffer.from(chunk));
    else this.#chunks = [];
  };

  readonly begin: CheckPlacement["begin"] = (tmp) => {
    this.#startMs = Date.now();
    const variables = new Map(this.#tools.flatMap((tool) => Object.entries(tool.variables ?? {})));
    if (variables.size === 0) return "";
    mkdirSync(join(tmp.outside, REPORTS_DIRECTORY, "python"), { recursive: true });
    writeFileSync(join(tmp.outside, REPORTS_DIRECTORY, "hook.cjs"), NODE_HOOK);
    writeFileSync(join(tmp.outside, REPORTS_DIRECTORY, "python/sitecustomize.py"), PYTHON_HOOK);
    const directory = join(tmp.inside, REPORTS_DIRECTORY);
    return [...variables]
      .map(([name, text]) =>
        extendVariable(
          name,
          text.replace("{reports}", () => directory),
        ),
      )
      .join("");
  };

  readonly end: CheckPlacement["end"] = async (files, tmp) => {
    if (this.#bytes > MAX_REPORT_BYTES) {
      this.#found = { foundNoTests: false, problem: `its output is over ${formatSize(MAX_REPORT_BYTES)}` };
      return;
    }
    const command = {
      output: Buffer.concat(this.#chunks.splice(0)),
      files,
      tmp,
      origin: this.#scope.origin,
      startMs: this.#startMs,
      globs: [...this.#check.reports, ...(this.#scope.checkFiles?.reports ?? [])],
      hasBuildTool: this.#tools.some(({ report }) => report === "surefire" || report === "gradle"),
      hasRunner: this.#tools.some(({ report }) => report),
    };
    const requested = listRequestedReports(new FileTree(tmp), REPORTS_DIRECTORY);
    // A search of the workspace for reports may read any amount.
    const searchesWorkspace = command.hasBuildTool || command.globs.length > 0;
    const bytes = searchesWorkspace ? Infinity : requested.reduce((sum, file) => sum + file.bytes, this.#bytes);
    const found = await tryJob(READ_RESULTS, command, bytes);
    this.#found = found ?? { foundNoTests: false, problem: "its results take too much time or memory to read" };
  };

  /** A command may hide its runner's exit code, so a failed test counts too, unless a retry of it passed. */
  finish(hasExitedWithZero: boolean): TestReport {
    const all = this.#found.tests;
    const passing = new Set(all?.flatMap(({ name, status }) => (status === "passed" ? name : [])));
    const wasRetried = ({ name, status }: TestCase): boolean =>
      hasExitedWithZero && status === "failed" && passing.has(name);
    const tests = all?.filter((test) => !wasRetried(test));
    const passed = hasExitedWithZero && !tests?.some(({ status }) => status === "failed");
    const stoppedEarly = this.#found.stoppedEarly || (this.#mayStopEarly && !hasExitedWithZero);
    return { ...this.#found, tests, passed, stoppedEarly };
  }
}

/** `names` are those at the top of the workspace. */
function findLikelyTools(command: CheckCommand, names: readonly string[]): CheckTool[] {
  return CHECK_TOOLS.filter(
    (tool) =>
      command.tools.has(tool) ||
      (command.runsPython && (tool.name === "unittest" || tool.name === "pytest")) ||
      (tool.projectFiles !== undefined && names.some(createGlobTest(tool.projectFiles))),
  );
}

/** Returns a shell statement that adds to a variable, and keeps what the user has in it. */
function extendVariable(name: string, text: string): string {
  const value = quote(text);
  switch (name) {
    case "PYTHONPATH":
      return `export ${name}=${value}"\${${name}:+:$${name}}"; `;
    case "GOFLAGS":
      // The variable takes the place of what `go env -w` has stored.
      return `export ${name}="\${${name}:-$(go env ${name} 2>/dev/null)} "${value}; `;
    case "NODE_OPTIONS":
    case "PYTEST_ADDOPTS":
      return `export ${name}="\${${name}:+$${name} }"${value}; `;
    default:
      return `[ -n "$${name}" ] || export ${name}=${value}; `;
  }
}
