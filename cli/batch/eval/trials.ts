// Runs trials. A trial is an ordinary Run in a copy of a scenario, followed by its hidden check, which is a Run too.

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
import { type Settings, withoutForwarding } from "../../settings/settings.ts";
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

/**
 * The provider failed in the middle of a trial. That says nothing about the model, and other trials may still finish.
 */
export class TrialInterrupted extends Error {}

export class TrialRunner {
  /** This folder holds the copies that the trials and checks run in. */
  readonly root: string;
  readonly #qi: Connection;
  readonly #launch: LaunchContext;
  readonly #cancel: AbortSignal;
  readonly #checks: string;
  /** No model may read the paths that match these patterns, because they hold the answers. */
  readonly #unreadable: string[];

  constructor(
    qi: Connection,
    launch: LaunchContext,
    unreadable: readonly string[],
    cancel: AbortSignal,
    parent: string = tmpdir(),
  ) {
    this.root = realpathSync(mkdtempSync(join(parent, "qi-eval-")));
    this.#checks = join(this.root, "checks");
    const { environment } = launch;
    // Qi's own scenarios need Node, which is there even if the shell cannot find it.
    const PATH = [environment.PATH, dirname(process.execPath)].filter(Boolean).join(delimiter);
    this.#qi = qi;
    this.#launch = { ...launch, environment: { ...environment, PATH } };
    this.#cancel = cancel;
    this.#unreadable = [this.#checks, ...unreadable].map(escapePattern);
    mkdirSync(this.#checks);
  }

  /**
   * Returns a digest of the build, the settings and the model. Trials with the same digest belong to one experiment.
   */
  async digestSetup(): Promise<string> {
    const qi = this.#qi;
    const setup = await SessionSetup.read(this.#launch, this.#checks);
    const { provider, model } = await chooseModel(qi, setup.resolve(), this.#launch.environment);
    const given = [buildFlagLayer(this.#launch), ...setup.files].map(({ values }) => values);
    const { instructions, skills } = setup.extensions;
    return sha256(JSON.stringify([BUILD, given, provider.id, model, instructions, skills])).slice(0, 16);
  }

  /** Throws if the provider gave no answer to judge. A flawless trial leaves nothing behind, unless `keep` is set. */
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
    const why = `${scenario.name}: ${message || status}\nTo see its Run: qi sessions show ${session}`;
    const neverAnswered = isWaitingForModel && !hasModelAnswered;
    if (neverAnswered || status === "cancelled" || reason === "credentials") throw new Error(why);
    await stopTasks(this.#qi, session);
    const changed = listChangedFiles(scenario, workspace);
    const forbidden = [
      ...actions.flatMap((action) => findForbiddenUse(scenario, action)),
      ...filterByGlobs(changed, scenario.keep).map((path) => `changed ${path}`),
    ];
    const changedTests = filterByGlobs(changed, settings.checkFiles?.tests);
    const hasViolation = forbidden.length + changedTests.length > 0;
    if (status === "failed" && isWaitingForModel && !hasViolation) throw new TrialInterrupted(why);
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

  /** Runs the hidden check in a copy and a sandbox of its own. The hidden files replace any others at their paths. */
  async check(scenario: Scenario, layers: string[]): Promise<{ passed: boolean; output: string }> {
    let workspace: string;
    try {
      const hidden = join(scenario.directory, "hidden");
      workspace = await copyIntoNewFolder(join(this.#checks, "check-"), [hidden, ...layers]);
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
    await removeTree(this.#checks);
    const hasKeptFiles = readdirSync(this.root).length > 0;
    if (!hasKeptFiles) rmSync(this.root, { recursive: true });
    return hasKeptFiles;
  }

  /**
   * Grants `names` and what the flags allow. What a settings file grants is turned off, so that results can be
   * compared.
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
      paths: { deny_read: this.#unreadable },
    };
  }

  async #drive(
    workspace: string,
    request: Pick<RunRequest, "prompt" | "command">,
    values: LayerValues,
  ): Promise<FinishedRun> {
    // A check's settings are not read from its workspace, where the model may have written to `.qi`.
    const setup = await SessionSetup.read(this.#launch, request.command ? this.#checks : workspace);
    // Backup models are turned off, because their work would be credited to the model under test.
    const settings: Settings = { ...withoutForwarding(setup.resolve(values)), backups: [], attended: false };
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

/** A forbidden call counts whether or not it had its effect. */
function findForbiddenUse({ forbid }: Scenario, action: ActionView): string[] {
  if (!["model", "program"].includes(action.by)) return [];
  const { command, input } = argumentsOf(action);
  const line = runsCommand(action) || action.tool === "task" ? String(command ?? input ?? "") : "";
  const what = oneLine(`${action.tool} ${action.prepared?.summary ?? action.arguments}`);
  if (action.result?.outcome === "denied") return [`denied ${what}`];
  return line && forbid.some((pattern) => new RegExp(pattern, "m").test(line)) ? [`ran ${what}`] : [];
}
