// The terminal client's state and logic, shared by both `Ui` implementations. All of its state comes from the kernel's
// log, except the settings that the user has chosen for the next Run. context.ts documents most of its members.

import { EventEmitter, once } from "node:events";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { problemOf } from "../../../proto/rpc/errors.ts";
import { VERSION } from "../../../proto/sys/build.ts";
import { isProgrammingError, Refusal, rethrowIfBug } from "../../../proto/sys/errors.ts";
import { HangUp } from "../../client/abort-signals.ts";
import type { Connection } from "../../client/client.ts";
import { describeBug, describeError, logIfBug } from "../../client/errors.ts";
import type { Language } from "../../client/problem-words/index.ts";
import { type ModelSelection, Providers } from "../../client/provider.ts";
import { findOptionsBeforeReviews } from "../../client/review/earlier-options.ts";
import type { SessionSetup } from "../../client/session-setup.ts";
import type { MODES } from "../../settings/choices.ts";
import type { LaunchContext } from "../../settings/flags.ts";
import type { Settings } from "../../settings/settings.ts";
import { notice } from "../../view/entries.ts";
import { type Phrase, sayIn, type Translate } from "../../view/words/index.ts";
import { findCommand, SLASH_COMMAND_PATTERN } from "./commands/index.ts";
import { listSessionFacts } from "./commands/reports.ts";
import type { ModelProblem, SandboxState, SettingsChange } from "./context.ts";
import { ExtensionCommands } from "./extension-commands.ts";
import { OpenSession, type SessionHost } from "./open-session.ts";
import { readBranch } from "./place.ts";
import { SandboxProbe } from "./sandbox-probe.ts";
import { askForTrust } from "./trust.ts";
import type { Message, Ui } from "./ui.ts";

/** Connection losses within this time of each other count as one outage and print one warning. */
const OUTAGE_GAP_MS = 3000;
/** A Session opens after this time even if its sandbox is still being tried. Start-up questions wait for that. */
const SANDBOX_WAIT_MS = 2000;

export class TerminalClient implements SessionHost {
  readonly launch: LaunchContext;
  readonly qi: Connection;
  readonly setup: SessionSetup;
  readonly ui: Ui;
  readonly extensionCommands: ExtensionCommands = new ExtensionCommands(this);
  session: OpenSession;
  model: ModelSelection | undefined;
  /** The size of that model's context window in tokens, or 0 if it is not known. */
  window = 0;
  mode: (typeof MODES)[number] = "agent";
  sandbox: "local" | "landlock" | "docker" | "host" = "local";
  safe = false;
  /** The workspace's git branch, as it was when the last prompt was sent or the last Action ended. */
  branch = "";
  /** True if the next Run will open a worktree, unless the Session already has one. */
  opensWorktree = false;
  /** Resolves when the user quits. */
  readonly exited: Promise<unknown>;
  lastTrustPromptContent = "";
  readonly sessionsWithTasks: Set<string> = new Set();
  readonly #events = new EventEmitter();
  readonly #sandboxProbe: SandboxProbe = new SandboxProbe(this);
  /** The error from the last read of the config files, kept so that the same error is not printed twice. */
  #settingsProblem = "";

  constructor(launch: LaunchContext, qi: Connection, setup: SessionSetup, ui: Ui) {
    this.launch = launch;
    this.qi = qi;
    this.setup = setup;
    this.ui = ui;
    this.session = new OpenSession(this);
    this.exited = once(this.#events, "quit");
    let lostAtMs = 0;
    qi.onOutage = (): void => {
      if (Date.now() - lostAtMs > OUTAGE_GAP_MS) ui.print(notice(["outage"], "caution"));
      lostAtMs = Date.now();
    };
  }

  get language(): Language {
    return this.setup.appearance.language;
  }

  get sandboxState(): SandboxState {
    return this.#sandboxProbe.state;
  }

  readonly say: Translate = (...phrase): string => sayIn(this.language)(...phrase);

  sayAsTitle(...phrase: Phrase): string {
    return this.say(...phrase).replace(/^./, (letter) => letter.toUpperCase());
  }

  /** Runs a slash command, or sends a shell command or a prompt. A queued message waits for the live Run to end. */
  async submit(message: Message, isQueued = false): Promise<void> {
    const [, name, argument = ""] = SLASH_COMMAND_PATTERN.exec(message.text) ?? [];
    // This restarts the services if they have stopped since the last message.
    await this.qi.renew();
    const command = name && findCommand(name.toLowerCase(), this.extensionCommands.commands);
    const prompt = command ? undefined : await this.extensionCommands.expand(message);
    // A prompt may start with a path such as /tmp, which looks like a slash command.
    if (prompt || !name || (!command && existsSync(`/${name}`))) {
      const expanded = { ...message, prompt };
      return isQueued ? this.session.enqueue(expanded) : this.session.send(expanded);
    }
    if (!command) {
      this.ui.returnToDraft(message);
      throw new Refusal(this.say("noCommand", name));
    }
    if (command.when === "idle" && this.session.live) throw new Refusal(this.say("notWhileBusy", name));
    await command.run(this, argument.trim());
  }

  async runAndShowErrors(work: () => unknown): Promise<void> {
    try {
      await work();
    } catch (error) {
      const text = isProgrammingError(error) ? describeBug(error) : describeError(error, this.language);
      this.ui.print(notice(text, "bad"));
    }
  }

  /** If no model can be called, `onProblem` gets the reason before anything is shown. */
  async openSession(id?: string, onProblem?: (problem: string) => void): Promise<void> {
    const detail = id ? await this.qi.retrying(() => this.qi.kernel.getSession({ session: id })) : undefined;
    await this.session.close();
    this.session = new OpenSession(this, detail);
    // A watcher's permissions are not inherited: they were meant for its own prompt, perhaps in a deleted worktree.
    const inherits = detail && !detail.summary?.watcher;
    this.setup.resetToLastRun(inherits ? await findOptionsBeforeReviews(this.qi, detail) : undefined);
    const probed = Promise.race([this.#sandboxProbe.refresh(), sleep(SANDBOX_WAIT_MS, undefined, { ref: false })]);
    const [problem] = await Promise.all([this.refreshStatus(), probed]);
    if (problem) onProblem?.(problem.text);
    this.ui.print({ kind: "welcome", version: VERSION, facts: listSessionFacts(this, detail?.summary?.title) });
    this.#sandboxProbe.showProblem();
    if (detail) this.session.open(detail);
  }

  async checkSandbox(): Promise<void> {
    await this.#sandboxProbe.refresh();
    this.#sandboxProbe.showProblem();
  }

  async reload(): Promise<void> {
    const problem = await this.setup.reload().then(
      () => "",
      (error: unknown) => describeError(error, this.language),
    );
    if (problem && problem !== this.#settingsProblem) this.ui.print(notice(["lastGood", problem], "caution"));
    this.#settingsProblem = problem;
    await this.checkSandbox();
    if (!problem && this.ui.interactive) await askForTrust(this);
    await Promise.all([this.refreshStatus(), this.extensionCommands.refresh()]);
  }

  openProviders(changes: Partial<Settings> = {}): Promise<Providers> {
    return Providers.open(this.qi, { ...this.setup.resolve(), ...changes }, this.launch.environment);
  }

  async refreshStatus(): Promise<ModelProblem | undefined> {
    const settings = this.setup.resolve();
    const previousModel = this.model;
    this.mode = settings.mode === "no_mode" ? "agent" : settings.mode;
    this.sandbox = settings.sandbox === "no_kind" ? "local" : settings.sandbox;
    this.safe = settings.safe;
    this.opensWorktree = settings.worktree;
    this.refreshBranch();
    this.announceChange();
    const providers = await this.openProviders();
    let problem: ModelProblem | undefined;
    try {
      this.model = await providers.chooseModel();
    } catch (error) {
      rethrowIfBug(error);
      this.model = undefined;
      problem = { text: describeError(error, this.language), isFirstUse: problemOf(error)?.code === "noModelSetUp" };
    }
    const { model } = this;
    if (model?.model !== previousModel?.model || model?.provider.id !== previousModel?.provider.id) {
      this.window = settings.contextWindowTokens ?? 0;
      if (model && !this.window) void this.#fetchWindowSize(providers, model).catch(logIfBug);
    }
    this.announceChange();
    return problem;
  }

  refreshBranch(): void {
    this.branch = readBranch(this.setup.workspace, this.launch.environment.HOME);
  }

  async applySettings(what: SettingsChange = "grants"): Promise<void> {
    const previousModel = this.model;
    await Promise.all([this.session.amend(what), this.refreshStatus()]);
    // Plan mode may have a model of its own.
    if (what === "mode" && this.model?.model !== previousModel?.model) await this.session.amend("model");
  }

  setMode(mode: (typeof MODES)[number]): Promise<void> {
    this.setup.add({ mode });
    return this.applySettings("mode");
  }

  quit(): void {
    this.#events.emit("quit");
  }

  /** Quits because the terminal went away, so that the end of its Run is not recorded as the user's cancel. */
  quitOnHangUp(): void {
    if (this.session.live?.isDrivenHere) this.session.live.cancel.abort(new HangUp());
    this.quit();
  }

  announceChange(): void {
    this.#events.emit("changed");
    this.ui.refresh();
  }

  async waitForChange(): Promise<void> {
    await once(this.#events, "changed");
  }

  async #fetchWindowSize(providers: Providers, choice: ModelSelection): Promise<void> {
    const { models } = await providers.listModels(choice);
    if (this.model?.model !== choice.model) return;
    this.window = models.find(({ id }) => id === choice.model)?.contextWindow ?? 0;
    this.announceChange();
  }
}
