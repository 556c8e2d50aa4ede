// The `Ui` implementation for when there is no terminal. Each input line is a message, or the answer to the open form.
import { createInterface, type Interface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { type Entry, notice } from "../../view/entries.ts";
import { oneLine } from "../../view/text.ts";
import type { TerminalClient } from "./client.ts";
import type { Renderer } from "./draw/index.ts";
import type { ChoiceForm, TextForm, Ui } from "./ui.ts";

export class LineUi implements Ui {
  readonly interactive = false;
  readonly client: TerminalClient;
  readonly #output: Writable;
  readonly #renderer: Renderer;
  readonly #reader: Interface;
  readonly #lines: AsyncIterator<string>;
  /** The pending read of the next line. If a form closes before the line arrives, the next read reuses it. */
  #nextLine: Promise<string | undefined> | undefined;

  constructor(input: Readable, output: Writable, renderer: Renderer, createClient: (ui: Ui) => TerminalClient) {
    this.#output = output;
    this.#renderer = renderer;
    this.#reader = createInterface({ input, terminal: false, crlfDelay: Number.POSITIVE_INFINITY });
    this.#lines = this.#reader[Symbol.asyncIterator]();
    this.client = createClient(this);
  }

  /** Submits each input line after the previous line's work has finished, until the input ends. */
  async processInput(): Promise<void> {
    const { client } = this;
    let hasQuit = false;
    void client.exited.then(() => {
      hasQuit = true;
    });
    for (;;) {
      await client.session.idle;
      if (hasQuit) return;
      const text = await this.#readLine();
      if (text === undefined) return client.quit();
      if (text) await client.runAndShowErrors(() => client.submit({ text }));
    }
  }

  close(): void {
    this.#reader.close();
  }

  print(...entries: Entry[]): void {
    const style = {
      ...this.client.setup.appearance,
      columns: Number.POSITIVE_INFINITY,
      rows: 24,
      colour: false,
      plain: true,
    };
    const lines = this.#renderer.drawScrollback(entries, style);
    this.#output.write(lines.map((line) => `${line}\n`).join(""));
  }

  /** A line that is not an option number closes the form, and is pushed back to be read as the next input. */
  async choose<T>({ title, body = [], options, signal }: ChoiceForm<T>): Promise<T | undefined> {
    const rows = options.map(({ label, detail = "" }, index) => [`${index + 1}.`, oneLine(label), detail]);
    this.print(notice(title, "strong"), ...body, { kind: "table", rows }, notice(["typeNumber"]));
    const line = await this.#readLine(signal);
    const option = /^\d+$/.test(line ?? "") ? options[Number(line) - 1] : undefined;
    if (line && !option) this.#nextLine = Promise.resolve(line);
    return option?.value;
  }

  askForText({ title, body = [], signal }: TextForm): Promise<string | undefined> {
    this.print(notice(title, "strong"), ...body);
    return this.#readLine(signal);
  }

  /** Does nothing, because this `Ui` has no input box to put the message back in. */
  returnToDraft(): void {}

  refresh(): void {}

  alert(): void {}

  async #readLine(signal?: AbortSignal): Promise<string | undefined> {
    this.#nextLine ??= this.#lines.next().then(({ value }) => value?.trim());
    const aborted = new Promise<undefined>((resolve) => signal?.addEventListener("abort", () => resolve(undefined)));
    const line = await Promise.race([this.#nextLine, aborted]);
    if (signal?.aborted) return undefined;
    this.#nextLine = undefined;
    return line;
  }
}
