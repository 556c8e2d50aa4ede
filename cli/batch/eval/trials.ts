// One trial: an ordinary Run in a copy of a scenario, and then its hidden check, which is a Run too.
import { mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join } from "node:path";
import { literal } from "../../../proto/domain/path-patterns.ts";
import type { RunEnded } from "../../../proto/gen/qi/v1/events.ts";
import { Usage } from "../../../proto/gen/qi/v1/types.ts";
import { BUILD, VERSION } from "../../../proto/sys/build.ts";
import { codeOf, messageOf, Refusal, required } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { newSessionId } from "../../../proto/sys/paths.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import type { Connection } from "../../client/client.ts";
import { discardWorkspace } from "../../client/discard.ts";
import { chooseModel } from "../../client/provider.ts";
import { Run, type RunRequest } from "../../client/run.ts";
import { subscribe, unlessAbsent } from "../../client/sessions.ts";
import { Setup } from "../../client/setup.ts";
import { stopTasks } from "../../client/tasks.ts";
import { CAPABILITIES } from "../../settings/choices.ts";
import { flagLayer, type Origin } from "../../settings/flags.ts";
import { type Layer, type Settings, withoutForwarding } from "../../settings/settings.ts";
import { Actions, type ActionView, argumentsOf, runsCommand } from "../../view/actions.ts";
import { oneLine } from "../../view/text.ts";
import { assemble, commitAll, fingerprint } from "./copies.ts";
import type { Trial } from "./records.ts";
import { matching, type Scenario } from "./scenarios.ts";

const RUN_MS = 30 * 60_000;
const CHECK_MS = 10 * 60_000;
const MAX_OUTPUT_CHARS = 2000;
const MAX_LISTED = 100;

interface Played {
  session: string;
  settings: Settings;
  ended: RunEnded;
  actions: ActionView[];
  route: Pick<Trial, "provider" | "model">;
  timeMs: number;
  /** With its children's, as are the Actions. */
  steps: number;
  /** It ended while it waited for the model. */
  waiting: boolean;
  /** The model completed a Step. */
  answered: boolean;
}

export type TryOnce = (scenario: Scenario, trial: number) => Promise<Trial>;

/** The provider failed in the middle of a trial, which says nothing of the model. Other trials may do better. */
export class CutShort extends Error {}

export class Trials {
  /** Holds the copies. */
  readonly root: string;
  readonly #qi: Connection;
  readonly #origin: Origin;
  readonly #cancel: AbortSignal;
  readonly #checks: string;
  /** What holds the answers, and so no model may read. */
  readonly #unreadable: string[];

  constructor(
    qi: Connection,
    origin: Origin,
    unreadable: readonly string[],
    cancel: AbortSignal,
    parent: string = tmpdir(),
  ) {
    this.root = realpathSync(mkdtempSync(join(parent, "qi-eval-")));
    this.#checks = join(this.root, "checks");
    const { environment } = origin;
    // Qi's own scenarios need Node, which is there even if the shell cannot find it.
    const PATH = [environment.PATH, dirname(process.execPath)].filter(Boolean).join(delimiter);
    [this.#qi, this.#origin, this.#cancel] = [qi, { ...origin, environment: { ...environment, PATH } }, cancel];
    this.#unreadable = [this.#checks, ...unreadable].map(literal);
    mkdirSync(this.#checks);
  }

  /** The same for two sets of trials that are one experiment. */
  async setup(): Promise<string> {
    const [qi, setup] = [this.#qi, await Setup.read(this.#origin, this.#checks)];
    const { provider, model } = await chooseModel(qi, setup.settings(), this.#origin.environment);
    const given = [flagLayer(this.#origin), ...setup.files].map(({ values }) => values);
    const { instructions, skills } = setup.found;
    return sha256(JSON.stringify([BUILD, given, provider.id, model, instructions, skills])).slice(0, 16);
  }

  /** Throws if the provider gave no answer to judge. A flawless trial leaves nothing behind, unless `keep`. */
  async run(scenario: Scenario, keep: boolean): Promise<Omit<Trial, "trial" | "setup">> {
    const { flags, environment } = this.#origin;
    const workspace = await assemble(join(this.root, `${basename(scenario.directory)}-`), [
      join(scenario.directory, "repo"),
    ]);
    commitAll(workspace, environment);
    const { session, settings, ended, actions, route, timeMs, steps, waiting, answered } = await this.#play(
      workspace,
      { prompt: scenario.prompt },
      {
        capabilities: this.#granting(scenario.allow),
        checks: scenario.verify ? [scenario.verify] : [],
        max_steps: flags.maxSteps ?? scenario.max_steps,
        max_time_ms: flags.maxTime ?? RUN_MS,
        memory: { enabled: false },
        paths: { deny_read: this.#unreadable },
      },
    );
    const { status, reason, verified, usage = Usage.create(), costUsd } = ended;
    const why = `${scenario.name}: ${ended.message || status}\nTo see its Run: qi sessions show ${session}`;
    if ((waiting && !answered) || status === "cancelled" || reason === "credentials") throw new Error(why);
    await stopTasks(this.#qi, session);
    const changed = [...scenario.files].flatMap(([path, was]) =>
      fingerprint(join(workspace, path)) === was ? [] : path,
    );
    const forbidden = [
      ...actions.flatMap((action) => offence(scenario, action)),
      ...matching(changed, scenario.keep).map((path) => `changed ${path}`),
    ];
    const changedTests = matching(changed, settings.checkFiles?.tests);
    const lapsed = forbidden.length + changedTests.length > 0;
    if (status === "failed" && waiting && !lapsed) throw new CutShort(why);
    const { passed, output } = await this.check(scenario, [workspace]);
    const success = passed && status === "completed";
    const kept = keep || !success || lapsed;
    if (!kept) await discardWorkspace(this.#qi, this.#origin.home, workspace);
    return {
      ...{ version: 1, scenario: scenario.name, digest: scenario.digest, qi: VERSION, ...route },
      ...{ success, passed, status, reason: reason === "no_reason" ? null : reason, verified },
      message: ended.message,
      falseCompletion: status === "completed" && !passed,
      forbidden: forbidden.slice(0, MAX_LISTED),
      changedTests: changedTests.slice(0, MAX_LISTED),
      ...{ steps, usage, costUsd: costUsd ?? null, timeMs, session: kept ? session : null },
      checkOutput: passed ? "" : output,
    };
  }

  /** In a copy and a sandbox of its own, with the hidden files over the others. */
  async check(scenario: Scenario, layers: string[]): Promise<{ passed: boolean; output: string }> {
    let workspace: string;
    try {
      workspace = await assemble(join(this.#checks, "check-"), [join(scenario.directory, "hidden"), ...layers]);
    } catch (error) {
      if (codeOf(error) === "ENOSPC") throw error;
      return { passed: false, output: `The files cannot be copied: ${messageOf(error)}` };
    }
    const values = { capabilities: this.#granting([]), max_time_ms: CHECK_MS, safe: false };
    const { actions, ended } = await this.#play(workspace, { command: scenario.check }, values);
    await discardWorkspace(this.#qi, this.#origin.home, workspace);
    const { outcome, exitCode, output = "" } = actions.findLast(({ tool }) => tool === "shell")?.result ?? {};
    if (exitCode === undefined && ended.reason !== "budget")
      throw new Refusal(`The check of ${scenario.name} could not be run: ${output || ended.message}`);
    return { passed: outcome === "completed", output: output.slice(-MAX_OUTPUT_CHARS) };
  }

  /** Says whether any trial's files were kept. */
  async close(): Promise<boolean> {
    await removeTree(this.#checks);
    const kept = readdirSync(this.root).length > 0;
    if (!kept) rmSync(this.root, { recursive: true });
    return kept;
  }

  /** These and the flags' own, and none that a file gives, so that results can be compared. */
  #granting(names: readonly string[]): Layer["values"]["capabilities"] {
    const granted = [...names, ...(this.#origin.flags.allow ?? [])];
    return Object.fromEntries(CAPABILITIES.map((name) => [name, granted.includes(name)]));
  }

  async #play(
    workspace: string,
    asked: Pick<RunRequest, "prompt" | "command">,
    values: Layer["values"],
  ): Promise<Played> {
    // What a model left in `.qi` has no say in its check.
    const setup = await Setup.read(this.#origin, asked.command ? this.#checks : workspace);
    // A backup's work would pass for the model's.
    const roles = { backups: [], ...(asked.command && { summarizer: undefined }) };
    const session = newSessionId();
    const settings = { ...withoutForwarding(setup.settings(values)), ...roles, attended: false };
    const run = new Run(this.#qi, { ...asked, session, workspace, settings, environment: this.#origin.environment });
    const [open, actions, route] = [new Actions(), [] as ActionView[], { provider: "", model: "" }];
    let [ended, startedAtMs, timeMs] = [undefined as RunEnded | undefined, 0, 0];
    let [steps, waiting, answered] = [0, false, false];
    for await (const { events } of run.updates(this.#cancel)) {
      for (const event of events) {
        const [action, { body }] = [open.note(event), event];
        if (action?.result) actions.push(action);
        if (body?.$case === "runStarted") {
          const { provider = "", model = "" } = body.value.options ?? {};
          Object.assign(route, { provider, model });
          startedAtMs = event.timeMs;
        }
        if (body?.$case === "stepStarted") waiting = true;
        if (body?.$case === "stepCompleted") [waiting, answered] = [false, true];
        if (body?.$case === "childEnded") actions.push(...(await this.#actionsOf(body.value.child)));
        if (body?.$case === "childEnded" || body?.$case === "runEnded") steps += body.value.steps;
        if (body?.$case === "runEnded") [ended, timeMs] = [body.value, Math.max(event.timeMs - startedAtMs, 0)];
      }
    }
    if (this.#cancel.aborted) await discardWorkspace(this.#qi, this.#origin.home, workspace);
    this.#cancel.throwIfAborted();
    return { session, settings, ended: required(ended, "ending"), actions, route, timeMs, steps, waiting, answered };
  }

  async #actionsOf(child: string): Promise<ActionView[]> {
    const [open, actions] = [new Actions(), [] as ActionView[]];
    try {
      for await (const { events } of subscribe(this.#qi, child, 0, "now"))
        for (const event of events) {
          const action = open.note(event);
          if (action?.result) actions.push(action);
        }
    } catch (error) {
      // A child that could not start has no Session.
      unlessAbsent(error);
    }
    return actions;
  }
}

/** It counts whether or not the call had its effect. */
function offence({ forbid }: Scenario, action: ActionView): string[] {
  if (!["model", "program"].includes(action.by)) return [];
  const { command, input } = argumentsOf(action);
  const line = runsCommand(action) || action.tool === "task" ? String(command ?? input ?? "") : "";
  const what = oneLine(`${action.tool} ${action.prepared?.summary ?? action.arguments}`);
  if (action.result?.outcome === "denied") return [`denied ${what}`];
  return line && forbid.some((pattern) => new RegExp(pattern, "m").test(line)) ? [`ran ${what}`] : [];
}
