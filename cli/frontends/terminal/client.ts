// The terminal client, apart from its terminal. It keeps nothing that the kernel's log does not have,
// except what the person has chosen for the next Run.
import { EventEmitter, once } from "node:events";
import { existsSync } from "node:fs";
import { VERSION } from "../../../proto/sys/build.ts";
import { Refusal, required } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { describeError } from "../../client/errors.ts";
import { type Choice, Providers } from "../../client/provider.ts";
import type { Setup } from "../../client/setup.ts";
import type { MODES } from "../../settings/choices.ts";
import type { Settings } from "../../settings/settings.ts";
import { notice } from "../../view/timeline.ts";
import { type Phrase, type Say, speaking } from "../../view/words.ts";
import type { Invocation } from "../commands/invocation.ts";
import { COMMAND, findCommand } from "./commands/index.ts";
import { facts } from "./commands/reports.ts";
import { Additions } from "./extension-commands.ts";
import { askForTrust } from "./follow-up.ts";
import type { Message, Surface } from "./surface.ts";
import { type Change, Thread } from "./thread.ts";

/** Services that are lost together are one outage. */
const OUTAGE_GAP_MS = 3000;

export class Client {
  readonly invocation: Invocation;
  readonly qi: Connection;
  readonly setup: Setup;
  readonly surface: Surface;
  readonly additions: Additions = new Additions(this);
  thread: Thread;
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
  /** The repository's declarations that the person last declined to trust. */
  declined = "";
  /** The Sessions in which this terminal's Runs have started tasks, which stop when the person leaves. */
  readonly withTasks: Set<string> = new Set();
  readonly #events = new EventEmitter();
  #problem = "";

  constructor(invocation: Invocation, qi: Connection, setup: Setup, surface: Surface) {
    this.invocation = invocation;
    this.qi = qi;
    this.setup = setup;
    this.surface = surface;
    this.thread = new Thread(this);
    this.left = once(this.#events, "left");
    let lostAtMs = 0;
    qi.onOutage = (): void => {
      if (Date.now() - lostAtMs > OUTAGE_GAP_MS) surface.print(notice(["outage"], "caution"));
      lostAtMs = Date.now();
    };
  }

  readonly say: Say = (...phrase): string => speaking(this.setup.look.language)(...phrase);

  /** A command's line of help, as the title of its form. */
  heading(...phrase: Phrase): string {
    return this.say(...phrase).replace(/^./, (letter) => letter.toUpperCase());
  }

  /** A slash command, a shell command or a prompt. */
  async submit(message: Message, queued = false): Promise<void> {
    const [, name, argument = ""] = COMMAND.exec(message.text) ?? [];
    await this.qi.renew();
    const command = name && findCommand(name.toLowerCase());
    const prompt = command ? undefined : await this.additions.expand(message);
    // A prompt may start with a path such as /tmp.
    if (prompt || !name || (!command && existsSync(`/${name}`)))
      return queued ? this.thread.enqueue({ ...message, prompt }) : this.thread.send({ ...message, prompt });
    if (!command) this.surface.offer(message);
    if (!command) throw new Refusal(this.say("noCommand", name));
    if (command.when === "idle" && this.thread.live) throw new Refusal(this.say("notWhileBusy", name));
    await command.run(this, argument.trim());
  }

  /** Whatever goes wrong is shown, and the client goes on. */
  async guard(work: () => Promise<unknown> | unknown): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.surface.print(notice(describeError(error), "bad"));
    }
  }

  /** Shows a stored Session, or with no id a new one. `onProblem` hears why no model can be called. */
  async show(id?: string, onProblem?: (problem: string) => void): Promise<void> {
    const detail = id ? await this.qi.retrying(() => this.qi.kernel.getSession({ session: id })) : undefined;
    await this.thread.close();
    this.thread = new Thread(this, detail && required(detail.summary, "summary").id);
    // A watcher's grants were for its own prompt, perhaps in a worktree that is gone.
    this.setup.adopt(detail?.summary?.watcher ? undefined : detail?.options);
    this.thread.worktree = detail?.summary?.worktree ?? "";
    const problem = await this.review();
    if (problem) onProblem?.(problem);
    this.surface.print({ kind: "welcome", version: VERSION, facts: facts(this, detail?.summary?.title) });
    if (detail) await this.thread.open(detail);
  }

  /** Reads the files again. A mistake in one leaves the last good settings in force. */
  async reload(): Promise<void> {
    const problem = await this.setup.reload().then(
      () => "",
      (error: unknown) => describeError(error),
    );
    if (problem && problem !== this.#problem) this.surface.print(notice(["lastGood", problem], "caution"));
    this.#problem = problem;
    if (!problem && this.surface.interactive) await askForTrust(this);
    await Promise.all([this.review(), this.additions.notice()]);
  }

  /** `changes` are settings to try, which are not kept. */
  providers(changes: Partial<Settings> = {}): Promise<Providers> {
    return Providers.open(this.qi, { ...this.setup.settings(), ...changes }, this.invocation.environment);
  }

  /** Works out what the status line shows. Returns why no model can be called, if so. */
  async review(): Promise<string | undefined> {
    const settings = this.setup.settings();
    const before = this.model;
    this.mode = settings.mode === "no_mode" ? "agent" : settings.mode;
    this.sandbox = settings.sandbox === "no_kind" ? "local" : settings.sandbox;
    [this.safe, this.opensWorktree] = [settings.safe, settings.worktree];
    this.changed();
    const providers = await this.providers();
    let problem: string | undefined;
    try {
      this.model = await providers.chooseModel();
    } catch (error) {
      [this.model, problem] = [undefined, describeError(error)];
    }
    const { model } = this;
    if (model?.model !== before?.model || model?.provider.id !== before?.provider.id) {
      this.window = settings.contextWindowTokens ?? 0;
      if (model && !this.window) void this.#learnWindow(providers, model).catch(() => {});
    }
    this.changed();
    return problem;
  }

  /** After a change of settings: a live Run gets them at once. */
  async apply(what: Change = "grants"): Promise<void> {
    const before = this.model;
    await Promise.all([this.thread.amend(what), this.review()]);
    // Plan mode may have a model of its own.
    if (what === "mode" && this.model?.model !== before?.model) await this.thread.amend("model");
  }

  setMode(mode: (typeof MODES)[number]): Promise<void> {
    this.setup.add({ mode });
    return this.apply("mode");
  }

  leave(): void {
    this.#events.emit("left");
  }

  changed(): void {
    this.#events.emit("changed");
    this.surface.refresh();
  }

  async news(): Promise<void> {
    await once(this.#events, "changed");
  }

  async #learnWindow(providers: Providers, choice: Choice): Promise<void> {
    const { models } = await providers.listModels(choice);
    if (this.model?.model !== choice.model) return;
    this.window = models.find(({ id }) => id === choice.model)?.contextWindow ?? 0;
    this.changed();
  }
}
