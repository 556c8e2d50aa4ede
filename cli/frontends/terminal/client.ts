// The terminal client, apart from its terminal. It keeps nothing that the kernel's log does not have,
// except what the person has chosen for the next Run.

import { EventEmitter, once } from "node:events";
import { existsSync } from "node:fs";
import { problemOf } from "../../../proto/rpc/errors.ts";
import { VERSION } from "../../../proto/sys/build.ts";
import { isProgrammingError, Refusal } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { describeBug, describeError, logIfBug } from "../../client/errors.ts";
import type { Language } from "../../client/problem-words/index.ts";
import { type Choice, Providers } from "../../client/provider.ts";
import type { SessionSetup } from "../../client/session-setup.ts";
import type { MODES } from "../../settings/choices.ts";
import type { LaunchContext } from "../../settings/flags.ts";
import type { Settings } from "../../settings/settings.ts";
import { notice } from "../../view/entries.ts";
import { type Phrase, type Say, sayIn } from "../../view/words/index.ts";
import { COMMAND_LINE, findCommand } from "./commands/index.ts";
import { listSessionFacts } from "./commands/reports.ts";
import type { ModelProblem, SettingsChange } from "./context.ts";
import { ExtensionCommands } from "./extension-commands.ts";
import { askForTrust } from "./follow-up.ts";
import { OpenSession, type SessionHost } from "./open-session.ts";
import type { Message, Ui } from "./ui.ts";

/** Services that are lost together are one outage. */
const OUTAGE_GAP_MS = 3000;

export class TerminalClient implements SessionHost {
  readonly launch: LaunchContext;
  readonly qi: Connection;
  readonly setup: SessionSetup;
  readonly ui: Ui;
  readonly extensionCommands: ExtensionCommands = new ExtensionCommands(this);
  session: OpenSession;
  /** Who the next Run would call, and its window if that is known. */
  model: Choice | undefined;
  window = 0;
  mode: (typeof MODES)[number] = "agent";
  sandbox: "local" | "docker" | "host" = "local";
  safe = false;
  /** The next Run opens a worktree, unless the Session has one. */
  opensWorktree = false;
  /** Resolves when the person leaves. */
  readonly left: Promise<unknown>;
  declinedTrust = "";
  readonly withTasks: Set<string> = new Set();
  readonly #events = new EventEmitter();
  #problem = "";

  constructor(launch: LaunchContext, qi: Connection, setup: SessionSetup, ui: Ui) {
    this.launch = launch;
    this.qi = qi;
    this.setup = setup;
    this.ui = ui;
    this.session = new OpenSession(this);
    this.left = once(this.#events, "left");
    let lostAtMs = 0;
    qi.onOutage = (): void => {
      if (Date.now() - lostAtMs > OUTAGE_GAP_MS) ui.print(notice(["outage"], "caution"));
      lostAtMs = Date.now();
    };
  }

  get language(): Language {
    return this.setup.appearance.language;
  }

  readonly say: Say = (...phrase): string => sayIn(this.language)(...phrase);

  heading(...phrase: Phrase): string {
    return this.say(...phrase).replace(/^./, (letter) => letter.toUpperCase());
  }

  /** A slash command, a shell command or a prompt. */
  async submit(message: Message, queued = false): Promise<void> {
    const [, name, argument = ""] = COMMAND_LINE.exec(message.text) ?? [];
    await this.qi.renew();
    const command = name && findCommand(name.toLowerCase());
    const prompt = command ? undefined : await this.extensionCommands.expand(message);
    // A prompt may start with a path such as /tmp.
    if (prompt || !name || (!command && existsSync(`/${name}`)))
      return queued ? this.session.enqueue({ ...message, prompt }) : this.session.send({ ...message, prompt });
    if (!command) {
      this.ui.returnToDraft(message);
      throw new Refusal(this.say("noCommand", name));
    }
    if (command.when === "idle" && this.session.live) throw new Refusal(this.say("notWhileBusy", name));
    await command.run(this, argument.trim());
  }

  async showingErrors(work: () => unknown): Promise<void> {
    try {
      await work();
    } catch (error) {
      const text = isProgrammingError(error) ? describeBug(error) : describeError(error, this.language);
      this.ui.print(notice(text, "bad"));
    }
  }

  /** `onProblem` hears why no model can be called. */
  async openSession(id?: string, onProblem?: (problem: string) => void): Promise<void> {
    const detail = id ? await this.qi.retrying(() => this.qi.kernel.getSession({ session: id })) : undefined;
    await this.session.close();
    this.session = new OpenSession(this, detail);
    // A watcher's grants were for its own prompt, perhaps in a worktree that is gone.
    this.setup.resetToLastRun(detail?.summary?.watcher ? undefined : detail?.options);
    const problem = await this.refreshStatus();
    if (problem) onProblem?.(problem.text);
    this.ui.print({ kind: "welcome", version: VERSION, facts: listSessionFacts(this, detail?.summary?.title) });
    if (detail) this.session.open(detail);
  }

  async reload(): Promise<void> {
    const problem = await this.setup.reload().then(
      () => "",
      (error: unknown) => describeError(error, this.language),
    );
    if (problem && problem !== this.#problem) this.ui.print(notice(["lastGood", problem], "caution"));
    this.#problem = problem;
    if (!problem && this.ui.interactive) await askForTrust(this);
    await Promise.all([this.refreshStatus(), this.extensionCommands.refresh()]);
  }

  providers(changes: Partial<Settings> = {}): Promise<Providers> {
    return Providers.open(this.qi, { ...this.setup.resolve(), ...changes }, this.launch.environment);
  }

  async refreshStatus(): Promise<ModelProblem | undefined> {
    const settings = this.setup.resolve();
    const before = this.model;
    this.mode = settings.mode === "no_mode" ? "agent" : settings.mode;
    this.sandbox = settings.sandbox === "no_kind" ? "local" : settings.sandbox;
    this.safe = settings.safe;
    this.opensWorktree = settings.worktree;
    this.changed();
    const providers = await this.providers();
    let problem: ModelProblem | undefined;
    try {
      this.model = await providers.chooseModel();
    } catch (error) {
      this.model = undefined;
      problem = { text: describeError(error, this.language), isFirstUse: problemOf(error)?.code === "noModelSetUp" };
    }
    const { model } = this;
    if (model?.model !== before?.model || model?.provider.id !== before?.provider.id) {
      this.window = settings.contextWindowTokens ?? 0;
      if (model && !this.window) void this.#learnWindow(providers, model).catch(logIfBug);
    }
    this.changed();
    return problem;
  }

  async applySettings(what: SettingsChange = "grants"): Promise<void> {
    const before = this.model;
    await Promise.all([this.session.amend(what), this.refreshStatus()]);
    // Plan mode may have a model of its own.
    if (what === "mode" && this.model?.model !== before?.model) await this.session.amend("model");
  }

  setMode(mode: (typeof MODES)[number]): Promise<void> {
    this.setup.add({ mode });
    return this.applySettings("mode");
  }

  leave(): void {
    this.#events.emit("left");
  }

  changed(): void {
    this.#events.emit("changed");
    this.ui.refresh();
  }

  async waitForChange(): Promise<void> {
    await once(this.#events, "changed");
  }

  async #learnWindow(providers: Providers, choice: Choice): Promise<void> {
    const { models } = await providers.listModels(choice);
    if (this.model?.model !== choice.model) return;
    this.window = models.find(({ id }) => id === choice.model)?.contextWindow ?? 0;
    this.changed();
  }
}
