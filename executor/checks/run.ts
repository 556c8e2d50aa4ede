// Runs a check on one of its four sets of files, or finds that result among those known, and compares it with the check's
// other runs.
import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import { hasMounts } from "../../proto/domain/sandboxes.ts";
import { CheckOutcome } from "../../proto/gen/qi/v1/checks.ts";
import { type Check, Result } from "../../proto/gen/qi/v1/types.ts";
import { ARTIFACT_SCHEME } from "../base/artifacts.ts";
import { ToolFailure } from "../base/results.ts";
import { findProjectRepository } from "../files/git/repository.ts";
import { runCommand } from "../process/command.ts";
import { formatHint } from "../sandbox/hints/hint.ts";
import type { CheckPlacement } from "../sandbox/sandboxes.ts";
import type { ToolContext } from "../tools/tool.ts";
import { findBlocker } from "./blockers.ts";
import { describeFailures } from "./describe-failure.ts";
import { compareRuns, countTests, type Reports } from "./findings.ts";
import { type KnownResult, KnownResults } from "./known-results.ts";
import { ReportCollector } from "./reports/collector.ts";
import type { TestReport } from "./reports/report.ts";
import { summariseTests } from "./test-summary.ts";
import { clearUnstarted, markUnstarted } from "./unstarted.ts";

const Files = z.enum(["final", "original", "baseline", "proof"]);

/** What the kernel asks of one run of a check. */
export const RunRequest = z.strictObject({
  files: Files,
  /** A known result for the same files will do. */
  reuses: z.boolean(),
  /** The run can change nothing beyond its throwaway view, so it is safe to repeat. */
  isContained: z.boolean(),
  /** The snapshots of the final files and of the baseline's, as last seen. Each is empty if it is not known. */
  snapshot: z.string(),
  baselineSnapshot: z.string(),
  /** The artifacts that have the other runs' reports. */
  reports: z.partialRecord(Files, z.hash("sha256").or(z.literal(""))),
});
export type RunRequest = z.infer<typeof RunRequest>;

interface FinishedRun {
  result: Result;
  /** It is absent if the command did not come to an end of its own. */
  known?: KnownResult;
  /** It is empty for the final files. */
  snapshot: string;
  /** It ran on other packages than those that are installed now. */
  hadEarlierPackages?: boolean;
}

/** Runs the check for the model, whose runs prove nothing and are not compared. */
export async function tryCheck(check: Check, context: ToolContext): Promise<Result> {
  return (await execute(check, "final", context)).result;
}

/** Runs the check on a commit's files, in a throwaway view. */
export async function checkCommit(check: Check, commit: string, context: ToolContext): Promise<Result> {
  const { result, known } = await execute(check, { commit }, context);
  if (!known) return result;
  return {
    ...result,
    check: { ...describeOutcome(known, "", context), findings: compareRuns({ final: known.report }) },
  };
}

export async function runCheck(check: Check, request: RunRequest, context: ToolContext): Promise<Result> {
  const { scope, changes } = context;
  const { files, reuses } = request;
  const results = await KnownResults.open(check, context);
  const takeSnapshot = (): Promise<string> => changes.call(scope, "snapshotOfRun", [scope, check, files]);
  const knownSnapshot = reuses ? await takeSnapshot() : "";
  // Known results are looked up by snapshot, which leaves out installed packages. Once a Run has altered those, a
  // result on them could be mistaken for the baseline's, so none is reused or kept.
  const hasUsersPackages = async (): Promise<boolean> => !(await changes.call(scope, "hasAlteredPackages", [scope]));
  const knownRun = reuses ? await results.find(knownSnapshot, files) : undefined;
  // The check may install dependencies, so the baseline is looked up first.
  const wantsBaseline = files === "final" && !request.reports.baseline;
  const knownBaseline = wantsBaseline ? await results.find(request.baselineSnapshot, "baseline") : undefined;
  const trustsKnown = (knownRun || knownBaseline) && (await hasUsersPackages());
  const reused = trustsKnown ? knownRun : undefined;
  const baseline = trustsKnown ? knownBaseline : undefined;
  const run = reused
    ? await reuse(check, request, reused, knownSnapshot, context)
    : await (files === "baseline" ? executeBaseline(check, context) : execute(check, files, context));
  const { result, known } = run;
  if (!known) return result;
  if (await failsOnEveryCopy(check, request, known, context)) {
    const cause = "This sandbox shows a copy of the workspace at another path, and the check fails on any such copy.";
    return failureResult("failed", "FAILS_ON_A_COPY", `${cause}\n${result.output}`);
  }
  const snapshot = run.snapshot || request.snapshot;
  const isWorthKeeping = !reused && files !== "proof" && !run.hadEarlierPackages && (await hasUsersPackages());
  if (isWorthKeeping && snapshot && snapshot === (await takeSnapshot().catch(() => "")))
    await results.keep(snapshot, files, known);

  const reports: Reports = { baseline: baseline?.report, ...loadReports(request, context), [files]: known.report };
  const outcome = {
    ...describeOutcome(known, snapshot, context),
    reused: reused !== undefined,
    findings: compareRuns(reports),
    knownBaseline: baseline && { ...describeOutcome(baseline, request.baselineSnapshot, context), reused: true },
  };
  return { ...result, check: outcome };
}

/**
 * In a sandbox without mounts, a copy of the workspace has another path, at which some tools find no virtualenv or
 * build. So before an original run in which no test ran counts against the Run, the final files, which have passed in
 * place, are tried on a copy too.
 */
async function failsOnEveryCopy(
  check: Check,
  { files, isContained }: RunRequest,
  { report }: KnownResult,
  context: ToolContext,
): Promise<boolean> {
  const { sandbox } = context;
  const isSuspect = files === "original" && !report.passed && !report.tests?.length && !report.foundNoTests;
  if (!isSuspect || !isContained || !sandbox.writable || hasMounts(sandbox.kind)) return false;
  const { known } = await execute(check, "final", { ...context, sandbox: { ...sandbox, writable: false } });
  return known?.report.passed === false && !known.report.tests?.length;
}

async function reuse(
  check: Check,
  { files }: RunRequest,
  known: KnownResult,
  snapshot: string,
  { scope, changes }: ToolContext,
): Promise<FinishedRun> {
  const diff = files === "original" ? await changes.call(scope, "diffCheckFiles", [scope, check]) : "";
  const output = `${known.result.output}\n[not run again: the result for these files was known]`.trimStart();
  return { result: Result.create({ ...known.result, output, diff }), known, snapshot };
}

/**
 * Takes the baseline on the packages that were installed before a Run altered them. If no test passes on those, the Run
 * may have mended them, so the baseline is taken again on the present ones.
 */
async function executeBaseline(check: Check, context: ToolContext): Promise<FinishedRun> {
  const { scope, changes } = context;
  let hadEarlierPackages = false;
  const restorePackages = async (directory: string): Promise<void> => {
    hadEarlierPackages = await changes.call(scope, "restorePackages", [scope, directory]);
  };
  const run = await execute(check, "baseline", context, restorePackages);
  const report = run.known?.report;
  const hasNothingPassed = report?.passed === false && !report.tests?.some(({ status }) => status === "passed");
  return hadEarlierPackages && hasNothingPassed ? execute(check, "baseline", context) : { ...run, hadEarlierPackages };
}

/** `alterView` changes a throwaway view further, once it has the files. */
async function execute(
  check: Check,
  files: RunRequest["files"] | { commit: string },
  context: ToolContext,
  alterView?: (directory: string) => Promise<void>,
): Promise<FinishedRun> {
  const { scope, sandbox, changes, secrets, artifacts } = context;
  const collector = new ReportCollector(check, scope);
  let snapshot = "";
  const prepareView = async (directory: string): Promise<void> => {
    if (typeof files !== "string") await changes.call(scope, "prepareCommitView", [scope, files.commit, directory]);
    else if (files !== "final") snapshot = await changes.call(scope, "prepareView", [scope, check, files, directory]);
    await alterView?.(directory);
  };
  // Test runners write caches and reports, so without the write grant even the final run gets a throwaway view.
  const isThrowaway = files !== "final" || !sandbox.writable;
  if (isThrowaway) markUnstarted(scope, context.action);
  const begin: CheckPlacement["begin"] = (tmp) => {
    if (isThrowaway) clearUnstarted(scope);
    return collector.begin(tmp);
  };
  const repository = typeof files === "string" ? undefined : planRepositoryView(files.commit, context);
  const placement = { prepareView: isThrowaway ? prepareView : undefined, repository, begin, end: collector.end };
  const onOutput = (chunk: Buffer): void => {
    collector.addOutput(chunk);
    context.onOutput(chunk);
  };
  const ran = await runCommand(check.command, check.timeoutMs, placement, { ...context, onOutput });
  if (ran.exitCode === undefined && ran.code !== "TIMEOUT") return { result: ran, snapshot };

  const unmasked = collector.finish(ran.outcome === "completed");
  const report: TestReport = await secrets.maskData(unmasked);
  const blocker = await findBlocker(ran, report, context);
  const hidesFailure = ran.outcome === "completed" && !report.passed;
  const failures = describeFailures(report.tests ?? []);
  const fullOutput = (): string => ran.artifact || ARTIFACT_SCHEME + artifacts.putMasked(Buffer.from(ran.output));
  const noteLines = ran.output.split("\n").filter((line) => /^\[(sandbox: |exit code |timed out )/.test(line));
  const lines = failures
    ? [failures, `[for all of its output, read or grep ${fullOutput()}]`, ...noteLines]
    : [ran.output];
  if (hidesFailure) lines.push("[the command exited with 0, although its runner reported a failure]");
  if (report.problem) lines.push(`[only the exit code counts, because ${report.problem}]`);
  if (report.passed && blocker) lines.push(formatHint({ text: blocker.cause, flag: blocker.flag }));
  const status = hidesFailure ? ({ outcome: "failed", code: "TESTS_FAILED" } as const) : ran;
  const summary = {
    outcome: status.outcome,
    code: status.code,
    exitCode: ran.exitCode,
    output: lines.join("\n"),
    tests: summariseTests(report.tests ?? [], scope.origin),
  };
  const diff =
    files === "original" && !report.passed ? await changes.call(scope, "diffCheckFiles", [scope, check]) : "";
  const wantedFlags = [...new Set([...ran.wantedFlags, ...(blocker?.flag ? [blocker.flag] : [])])];
  // The reasons for skips and failures have served their purpose, and are not stored.
  const tests = report.tests?.map(({ message: _, ...test }) => test);
  const known = { result: summary, blocker, report: { ...report, tests, isBlocked: blocker !== undefined } };
  return { result: { ...ran, ...summary, diff, wantedFlags: files === "final" ? wantedFlags : [] }, known, snapshot };
}

/** Returns undefined unless the workspace is a subdirectory of its repository. */
function planRepositoryView(commit: string, { home, scope, changes }: ToolContext): CheckPlacement["repository"] {
  const top = findProjectRepository(home, scope)?.top ?? scope.origin;
  const prepare = (directory: string): Promise<void> =>
    changes.call(scope, "prepareRepositoryView", [scope, commit, directory]);
  return top === scope.origin ? undefined : { top, prepare };
}

function describeOutcome({ report, blocker }: KnownResult, snapshot: string, { artifacts }: ToolContext): CheckOutcome {
  return CheckOutcome.create({
    passed: report.passed,
    tests: report.tests && countTests(report.tests),
    foundNoTests: report.foundNoTests,
    stoppedEarly: report.stoppedEarly,
    reportProblem: report.problem,
    report: artifacts.putDurably(Buffer.from(JSON.stringify(report))),
    snapshot,
    blocker,
  });
}

/** Throws if one is lost, since a comparison without it could pass what it should not. */
function loadReports({ reports }: RunRequest, { artifacts }: ToolContext): Reports {
  const named = Object.entries(reports).filter(([, hash]) => hash);
  return Object.fromEntries(
    named.map(([files, hash]) => {
      const bytes = artifacts.get(hash);
      if (!bytes) throw new ToolFailure("NOT_FOUND", `The report of the check's ${files} run is lost.`);
      return [files, JSON.parse(bytes.toString())];
    }),
  );
}
