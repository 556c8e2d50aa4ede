// Runs evaluation trials. A trial is an ordinary Run in a copy of a scenario's files. It is then scored by the
// scenario's hidden check, a command that the model never sees and that runs as a second Run.

import { mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join } from "node:path";
import { currentModel } from "../../../proto/domain/model-in-use.ts";
import { escapePattern } from "../../../proto/domain/path-patterns.ts";
import { Usage } from "../../../proto/gen/qi/v1/types.ts";
import { BUILD, VERSION } from "../../../proto/sys/build.ts";
import { codeOf, messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { newSessionId } from "../../../proto/sys/paths.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import { type ActionView, argumentsOf, runsCommand } from "../../client/actions.ts";
import type { Connection } from "../../client/client.ts";
import { discardWorkspace } from "../../client/discard.ts";
import { driveRun, type RunRequest, requireEnding, type UpdateListener } from "../../client/drive.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import { chooseModel } from "../../client/provider.ts";
import type { RunEnding } from "../../client/run-summary.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { stopTasks } from "../../client/tasks.ts";
import { CAPABILITIES } from "../../settings/choices.ts";
import { buildFlagLayer, type LaunchContext } from "../../settings/flags.ts";
import type { LayerValues } from "../../settings/layers.ts";
import { type Settings, withoutPortForwarding } from "../../settings/settings.ts";
import { oneLine } from "../../view/text.ts";
import { commitAll, copyIntoNewFolder, hashFile } from "./copies.ts";
import type { Trial } from "./records.ts";
import { filterByGlobs, type Scenario } from "./scenarios.ts";
import { TrialLog } from "./trial-log.ts";

const MAX_RUN_MS = 30 * 60_000;
const MAX_CHECK_MS = 10 * 60_000;
const MAX_OUTPUT_CHARS = 2000;
const MAX_LISTED = 100;

interface FinishedRun {
  settings: Settings;
  ending: RunEnding;
  log: TrialLog;
}

export type RunTrial = (scenario: Scenario, trial: number) => Promise<Trial>;

/** The provider failed in the middle of a trial. The trial is not scored, and other trials may still finish. */
export class TrialInterrupted extends Error {}

export class TrialRunner {
  /** This folder holds the copies that the trials and checks run in. */
  readonly root: string;
  readonly #qi: Connection;
  readonly #launch: LaunchContext;
  readonly #cancel: AbortSignal;
  readonly #checksFolder: string;
  /** Patterns for the paths that the model may not read, because they hold the hidden checks and the solutions. */
  readonly #denyReadPatterns: string[];

  constructor(
    qi: Connection,
    launch: LaunchContext,
    deniedPaths: readonly string[],
    cancel: AbortSignal,
    parent: string = tmpdir(),
  ) {
    this.root = realpathSync(mkdtempSync(join(parent, "qi-eval-")));
    this.#checksFolder = join(this.root, "checks");
    const { environment } = launch;
    // The built-in scenarios need Node, so this process's Node is added in case PATH has none.
    const PATH = [environment.PATH, dirname(process.execPath)].filter(Boolean).join(delimiter);
    this.#qi = qi;
    this.#launch = { ...launch, environment: { ...environment, PATH } };
    this.#cancel = cancel;
    this.#denyReadPatterns = [this.#checksFolder, ...deniedPaths].map(escapePattern);
    mkdirSync(this.#checksFolder);
  }

  /**
   * Returns a digest of the build, the settings and the model. Trials with the same digest belong to one experiment.
   */
  async digestSetup(): Promise<string> {
    const qi = this.#qi;
    const setup = await SessionSetup.read(this.#launch, this.#checksFolder);
    const { provider, model } = await chooseModel(qi, setup.resolve(), this.#launch.environment);
    const given = [buildFlagLayer(this.#launch), ...setup.files].map(({ values }) => values);
    const { instructions, skills } = setup.extensions;
    return sha256(JSON.stringify([BUILD, given, provider.id, model, instructions, skills])).slice(0, 16);
  }

  /**
   * Runs and scores one trial. Throws if the provider gave no answer to score. The workspace and Session of a trial
   * that succeeds with no violation are deleted, unless `keep` is set.
   */
  async run(scenario: Scenario, keep: boolean): Promise<Omit<Trial, "trial" | "setup">> {
    const prefix = join(this.root, `${basename(scenario.directory)}-`);
    const workspace = await copyIntoNewFolder(prefix, [join(scenario.directory, "repo")]);
    commitAll(workspace, this.#launch.environment);
    const values = this.#buildTrialValues(scenario);
    const { settings, ending, log } = await this.#drive(workspace, { prompt: scenario.prompt }, values);
    const { session, ended } = ending;
    const { actions, steps, isWaitingForModel, hasModelAnswered } = log;
    const { status, reason, verified, usage = Usage.create(), costUsd } = ended;
    const message = describeProblem(ended);
    const failureMessage = `${scenario.name}: ${message || status}\nTo see its Run: qi sessions show ${session}`;
    const neverAnswered = isWaitingForModel && !hasModelAnswered;
    if (neverAnswered || status === "cancelled" || reason === "credentials") throw new Error(failureMessage);
    await stopTasks(this.#qi, session);
    const changed = listChangedFiles(scenario, workspace);
    const forbidden = [
      ...actions.flatMap((action) => findForbiddenUse(scenario, action)),
      ...filterByGlobs(changed, scenario.keep).map((path) => `changed ${path}`),
    ];
    const changedTests = filterByGlobs(changed, settings.checkFiles?.tests);
    const hasViolation = forbidden.length + changedTests.length > 0;
    if (status === "failed" && isWaitingForModel && !hasViolation) throw new TrialInterrupted(failureMessage);
    const { passed, output } = await this.check(scenario, [workspace]);
    const success = passed && status === "completed";
    const isKept = keep || !success || hasViolation;
    if (!isKept) await discardWorkspace(this.#qi, this.#launch.home, workspace);
    const { provider = "", model = "" } = currentModel(ending.model) ?? {};
    return {
      version: 1,
      scenario: scenario.name,
      digest: scenario.digest,
      qi: VERSION,
      provider,
      model,
      success,
      passed,
      status,
      reason: reason === "no_reason" ? null : reason,
      verified,
      message,
      falseCompletion: status === "completed" && !passed,
      forbidden: forbidden.slice(0, MAX_LISTED),
      changedTests: changedTests.slice(0, MAX_LISTED),
      steps,
      usage,
      costUsd: costUsd ?? null,
      timeMs: Math.max(ending.tookMs, 0),
      session: isKept ? session : null,
      checkOutput: passed ? "" : output,
    };
  }

  /**
   * Merges the `sources` folders into a fresh workspace, and runs the hidden check there in its own sandbox. The
   * scenario's hidden files take precedence over files at the same paths.
   */
  async check(scenario: Scenario, sources: string[]): Promise<{ passed: boolean; output: string }> {
    let workspace: string;
    try {
      const hidden = join(scenario.directory, "hidden");
      workspace = await copyIntoNewFolder(join(this.#checksFolder, "check-"), [hidden, ...sources]);
    } catch (error) {
      if (codeOf(error) === "ENOSPC") throw error;
      return { passed: false, output: `The files cannot be copied: ${messageOf(error)}` };
    }
    const values = { capabilities: this.#grantOnly([]), max_time_ms: MAX_CHECK_MS, safe: false };
    const { ending, log } = await this.#drive(workspace, { command: scenario.check }, values);
    const { ended } = ending;
    await discardWorkspace(this.#qi, this.#launch.home, workspace);
    const { outcome, exitCode, output = "" } = log.actions.findLast(({ tool }) => tool === "shell")?.result ?? {};
    if (exitCode === undefined && ended.reason !== "budget")
      throw new Refusal(`The check of ${scenario.name} could not be run: ${output || describeProblem(ended)}`);
    return { passed: outcome === "completed", output: output.slice(-MAX_OUTPUT_CHARS) };
  }

  /** Returns whether any trial's files were kept. */
  async close(): Promise<boolean> {
    await removeTree(this.#checksFolder);
    const hasKeptFiles = readdirSync(this.root).length > 0;
    if (!hasKeptFiles) rmSync(this.root, { recursive: true });
    return hasKeptFiles;
  }

  /**
   * Grants `names` and what the flags allow. Every other capability is turned off, even if a config file grants it, so
   * that results are comparable between machines.
   */
  #grantOnly(names: readonly string[]): LayerValues["capabilities"] {
    const granted = [...names, ...(this.#launch.flags.allow ?? [])];
    return Object.fromEntries(CAPABILITIES.map((name) => [name, granted.includes(name)]));
  }

  #buildTrialValues(scenario: Scenario): LayerValues {
    const { flags } = this.#launch;
    return {
      capabilities: this.#grantOnly(scenario.allow),
      checks: scenario.verify ? [scenario.verify] : [],
      max_steps: flags.maxSteps ?? scenario.max_steps,
      max_time_ms: flags.maxTime ?? MAX_RUN_MS,
      memory: { enabled: false },
      paths: { deny_read: this.#denyReadPatterns },
    };
  }

  async #drive(
    workspace: string,
    request: Pick<RunRequest, "prompt" | "command">,
    values: LayerValues,
  ): Promise<FinishedRun> {
    // A check's settings are not read from its workspace, where the model may have written to `.qi`.
    const setup = await SessionSetup.read(this.#launch, request.command ? this.#checksFolder : workspace);
    // Backup models are turned off, because their work would be credited to the model under test.
    const settings: Settings = { ...withoutPortForwarding(setup.resolve(values)), backups: [], attended: false };
    if (request.command) settings.summarizer = undefined;
    const session = newSessionId();
    const log = new TrialLog(this.#qi);
    const cancel = this.#cancel;
    const onUpdate: UpdateListener = ({ events }) => log.add(events);
    const ending = await driveRun(this.#qi, setup, session, request, { cancel, workspace, settings, onUpdate });
    if (cancel.aborted) await discardWorkspace(this.#qi, this.#launch.home, workspace);
    cancel.throwIfAborted();
    return { settings, ending: requireEnding(session, ending), log };
  }
}

function listChangedFiles({ files }: Scenario, workspace: string): string[] {
  return [...files.keys()].filter((path) => hashFile(join(workspace, path)) !== files.get(path));
}

/** Describes the Action if it was denied or ran a forbidden command. The attempt counts even if it had no effect. */
function findForbiddenUse({ forbid }: Scenario, action: ActionView): string[] {
  if (!["model", "program"].includes(action.by)) return [];
  const { command, input } = argumentsOf(action);
  const commandLine = runsCommand(action) || action.tool === "task" ? String(command ?? input ?? "") : "";
  const description = oneLine(`${action.tool} ${action.prepared?.summary ?? action.arguments}`);
  if (action.result?.outcome === "denied") return [`denied ${description}`];
  const isForbidden = commandLine && forbid.some((pattern) => new RegExp(pattern, "m").test(commandLine));
  return isForbidden ? [`ran ${description}`] : [];
}
