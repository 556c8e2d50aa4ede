// The client on a real terminal: it hands out the keys, and keeps the screen up to date.

import { setTimeout as sleep } from "node:timers/promises";
import type { ReadStream, WriteStream } from "node:tty";
import { MODES } from "../../settings/choices.ts";
import { type Entry, notice } from "../../view/entries.ts";
import type { TerminalClient } from "./client.ts";
import { showAction } from "./commands/changes.ts";
import { rewindCommand } from "./commands/undo.ts";
import { Composer } from "./composer.ts";
import { editInEditor } from "./desktop.ts";
import type { Renderer, Style } from "./draw/index.ts";
import { type Key, keyReader } from "./keys.ts";
import { Panel } from "./panel.ts";
import { Screen } from "./screen.ts";
import { describeStatus } from "./status.ts";
import type { ChoiceForm, Message, TextForm, Ui } from "./ui.ts";

const SPIN_MS = 120;
/** A form that Qi opens takes no key for this long, nor while there is a draft, until an arrow turns to it. */
const NOTICE_MS = 500;
/** A terminal may tell of a new size late, and lines drawn meanwhile could be left behind. So streaming text waits. */
const RESIZE_MS = 400;
const QUIT_MS = 2000;
/** A second Esc within this time opens the list for a rewind. */
const SECOND_ESCAPE_MS = 1000;
/** What a form needs beside its body and its options. */
const FORM_ROWS = 7;
const SHOWN_ABOVE: Entry[] = [notice(["shownAbove"])];

export class TtyUi implements Ui {
  readonly interactive = true;
  readonly #screen: Screen;
  readonly #renderer: Renderer;
  readonly client: TerminalClient;
  readonly #composer: Composer;
  readonly #panels: Panel[] = [];
  #waiting: Entry[] = [];
  #scheduled = false;
  #spinner: NodeJS.Timeout | undefined;
  #resizing: NodeJS.Timeout | undefined;
  /**
   * A terminal that rewraps pushes rows into its scrollback, where they cannot be erased. Each resize leaves fewer
   * rows above the strip to be pushed first, so an answer that has met one is not shown again until it is whole.
   */
  #answerResized = false;
  #quitting: NodeJS.Timeout | undefined;
  /** A number that is pressed again and again is for the next form, and is dropped until that takes keys. */
  #answeredAtMs = 0;
  #lastKey = "";
  /** When the last key was pressed, if that was an Esc with nothing to close or cancel. */
  #idleEscapeAtMs = 0;

  constructor(input: ReadStream, output: WriteStream, renderer: Renderer, connect: (ui: Ui) => TerminalClient) {
    this.#screen = new Screen(input, output);
    this.#renderer = renderer;
    this.client = connect(this);
    this.#composer = new Composer(this.client);
  }

  /** Takes the terminal. Keys that were typed before this are still waiting to be read. */
  start(): void {
    const read = keyReader((key) => {
      void this.client.showingErrors(() => this.#press(key)).then(() => this.refresh());
      this.refresh();
    });
    this.#screen.take();
    this.#screen.input
      .setEncoding("utf8")
      .on("data", read)
      .on("end", () => this.client.leave());
    this.#screen.output.on("resize", () => {
      this.#answerResized = true;
      clearTimeout(this.#resizing);
      this.#resizing = this.#later(RESIZE_MS, () => {
        this.#resizing = undefined;
      });
      for (const panel of this.#panels) panel.form = this.#fitted(panel.form);
      this.#paint();
    });
    // A shell puts its own modes back while a job is stopped.
    process.on("SIGCONT", () => {
      if (!this.#screen.held) return;
      this.#screen.release();
      this.#screen.take();
      this.#paint();
    });
    this.#paint();
  }

  close(): void {
    this.#paint();
    clearInterval(this.#spinner);
    this.#screen.release();
  }

  print(...entries: Entry[]): void {
    this.#waiting = this.#waiting.concat(entries);
    this.refresh();
  }

  choose<T>(choice: ChoiceForm<T>): Promise<T | undefined> {
    return this.#open(choice) as Promise<T | undefined>;
  }

  enter(field: TextForm): Promise<string | undefined> {
    return this.#open(field) as Promise<string | undefined>;
  }

  returnToDraft(message: Message): void {
    this.#composer.returnToDraft(message);
    this.refresh();
  }

  alert(): void {
    const { notify } = this.client.setup.appearance;
    if (notify !== "off")
      this.#screen.signal(notify === "desktop" ? `\x1b]9;${this.client.say("needsYou")}\x07` : "\x07");
  }

  refresh(): void {
    if (!this.#scheduled) setImmediate(() => this.#paint());
    this.#scheduled = true;
  }

  get #style(): Style {
    const { setup, launch } = this.client;
    return { ...setup.appearance, ...this.#screen.size, colour: !launch.environment.NO_COLOR, plain: false };
  }

  #later(ms: number, then: () => void): NodeJS.Timeout {
    return setTimeout(() => {
      then();
      this.refresh();
    }, ms).unref();
  }

  async #open(given: ChoiceForm | TextForm): Promise<unknown> {
    const { signal, unprompted } = given;
    while (unprompted && !signal?.aborted && this.#panels.length > 0) await sleep(NOTICE_MS / 4);
    if (signal?.aborted) return undefined;
    const form = this.#fitted(given);
    return new Promise((resolve) => {
      const abort = (): void => panel.close();
      const panel = new Panel(form, (value) => {
        signal?.removeEventListener("abort", abort);
        this.#panels.splice(this.#panels.indexOf(panel), 1);
        this.refresh();
        resolve(value);
      });
      signal?.addEventListener("abort", abort);
      this.#panels.push(panel);
      if (unprompted) this.#later(NOTICE_MS + 1, () => {});
      this.refresh();
    });
  }

  /** Nothing of what is to be approved may be cut off, so what does not fit goes into the scrollback. */
  #fitted(form: ChoiceForm | TextForm): ChoiceForm | TextForm {
    const { body = [] } = form;
    const rows = FORM_ROWS + Math.min("options" in form ? form.options.length : 1, FORM_ROWS);
    if (body.length === 0 || body === SHOWN_ABOVE) return form;
    if (this.#renderer.body(body, this.#style).length + rows <= this.#screen.size.rows) return form;
    this.print(notice(form.title, "strong"), ...body);
    return { ...form, body: SHOWN_ABOVE };
  }

  #press(key: Key): Promise<unknown> | undefined {
    const client = this.client;
    const composer = this.#composer;
    const { name } = key;
    const panel = this.#panels.at(-1);
    const chord = `${this.#lastKey} ${name}`;
    this.#lastKey = name;
    if (this.#isSecondEscape(key)) return rewindCommand(client, "");
    if (name === "ctrl+z") return void this.#suspend();
    if (name === "shift+tab") return client.setMode(MODES[(MODES.indexOf(client.mode) + 1) % MODES.length] ?? "agent");
    if (panel && this.#takes(panel, key)) {
      this.#answeredAtMs = Date.now();
      return void panel.press(key);
    }
    if (panel && composer.empty && Date.now() - this.#answeredAtMs < 2 * NOTICE_MS && /^[1-9]$/.test(key.text))
      return undefined;
    if (panel && !composer.menu && (name === "up" || name === "down")) {
      panel.passive = false;
      return undefined;
    }
    if (name === "escape" && composer.menu) composer.menu = undefined;
    else if (name === "escape") client.session.cancel();
    else if (name === "ctrl+c") this.#interrupt();
    else if (name === "ctrl+d" && composer.empty) client.leave();
    else if (name === "ctrl+o") return showAction(client, "");
    else if (name === "ctrl+g" || chord === "ctrl+x ctrl+e") return this.#edit();
    else return composer.press(key);
    return undefined;
  }

  /** An Esc that closes a form or a menu, or cancels a Run, is neither the first nor the second. */
  #isSecondEscape({ name }: Key): boolean {
    const { session } = this.client;
    const isIdle = session.isStored && !session.live && this.#panels.length === 0 && this.#composer.empty;
    const counts = name === "escape" && isIdle;
    const isSecond = counts && Date.now() - this.#idleEscapeAtMs < SECOND_ESCAPE_MS;
    this.#idleEscapeAtMs = counts && !isSecond ? Date.now() : 0;
    return isSecond;
  }

  #listening({ passive, openedAtMs }: Panel): boolean {
    return !passive || (this.#composer.empty && Date.now() - openedAtMs >= NOTICE_MS);
  }

  /** Words that are typed at a form of Qi's start a draft. */
  #takes(panel: Panel, { name, text }: Key): boolean {
    if (name === "escape") return !this.#composer.menu || !panel.passive;
    return this.#listening(panel) && !(panel.passive && text !== "" && !/^[1-9]$/.test(text));
  }

  /** Clears the draft, else cancels the Run, else asks to be pressed again. */
  #interrupt(): void {
    const { session } = this.client;
    if (this.#quitting) this.client.leave();
    else if (!this.#composer.empty) this.#composer.clear();
    else if (session.live?.canCancel && !session.live.cancel.signal.aborted) session.cancel();
    else
      this.#quitting = this.#later(QUIT_MS, () => {
        this.#quitting = undefined;
      });
  }

  #suspend(): void {
    this.#screen.release();
    process.kill(0, "SIGTSTP");
    // This goes on when the shell continues the job.
    this.#screen.take();
  }

  async #edit(): Promise<void> {
    const { draft } = this.#composer;
    this.#screen.release();
    // Whatever comes back to the draft meanwhile is kept too.
    const before = draft.text;
    draft.set("");
    const text = await editInEditor(before, this.client.launch.environment).catch(() => undefined);
    this.#screen.take();
    if (text === undefined) this.print(notice(["editorFailed"], "bad"));
    this.returnToDraft({ text: text ?? before });
  }

  #paint(): void {
    this.#scheduled = false;
    if (!this.#screen.held) return;
    const { live, timeline, queue } = this.client.session;
    const composer = this.#composer;
    const style = this.#style;
    const panel = this.#panels.at(-1);
    this.#answerResized &&= timeline.preview?.kind === "answer";
    const frame = this.#renderer.frame(
      {
        live: live && {
          timeline,
          elapsedMs: Date.now() - live.sinceMs,
          spin: Math.floor(Date.now() / SPIN_MS),
          stopping: live.cancel.signal.aborted,
          canCancel: live.canCancel,
          previews: !this.#resizing && !this.#answerResized,
        },
        queue,
        panel,
        listening: !panel || this.#listening(panel),
        composer,
        status: describeStatus(this.client),
        quitting: Boolean(this.#quitting),
      },
      style,
    );
    this.#screen.paint(this.#renderer.entries(this.#waiting.splice(0), style), frame);
    // No timer runs while nothing moves.
    if (live && !panel) this.#spinner ??= setInterval(() => this.refresh(), SPIN_MS);
    else this.#spinner = void clearInterval(this.#spinner);
  }
}
