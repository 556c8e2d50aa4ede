// The client where there is no terminal: a line in is a message, and a form is answered by the next line.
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
  /** The line that is being waited for. A form that closes first leaves it for the next reader. */
  #next: Promise<string | undefined> | undefined;

  constructor(input: Readable, output: Writable, renderer: Renderer, connect: (ui: Ui) => TerminalClient) {
    this.#output = output;
    this.#renderer = renderer;
    this.#reader = createInterface({ input, terminal: false, crlfDelay: Number.POSITIVE_INFINITY });
    this.#lines = this.#reader[Symbol.asyncIterator]();
    this.client = connect(this);
  }

  /** Takes each line once the one before it is done with, until the input ends. */
  async serve(): Promise<void> {
    const { client } = this;
    let left = false;
    void client.left.then(() => {
      left = true;
    });
    for (;;) {
      await client.session.idle;
      if (left) return;
      const text = await this.#read();
      if (text === undefined) return client.leave();
      if (text) await client.showingErrors(() => client.submit({ text }));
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
    this.#output.write(
      this.#renderer
        .entries(entries, style)
        .map((line) => `${line}\n`)
        .join(""),
    );
  }

  /** Any line but one of its numbers closes it, and is not used up. */
  async choose<T>({ title, body = [], options, signal }: ChoiceForm<T>): Promise<T | undefined> {
    const rows = options.map(({ label, detail = "" }, index) => [`${index + 1}.`, oneLine(label), detail]);
    this.print(notice(title, "strong"), ...body, { kind: "table", rows }, notice(["typeNumber"]));
    const line = await this.#read(signal);
    const option = /^\d+$/.test(line ?? "") ? options[Number(line) - 1] : undefined;
    if (line && !option) this.#next = Promise.resolve(line);
    return option?.value;
  }

  enter({ title, body = [], signal }: TextForm): Promise<string | undefined> {
    this.print(notice(title, "strong"), ...body);
    return this.#read(signal);
  }

  /** The line is still in the input, or on the screen. */
  returnToDraft(): void {}

  refresh(): void {}

  alert(): void {}

  async #read(signal?: AbortSignal): Promise<string | undefined> {
    this.#next ??= this.#lines.next().then(({ value }) => value?.trim());
    const aborted = new Promise<undefined>((resolve) => signal?.addEventListener("abort", () => resolve(undefined)));
    const line = await Promise.race([this.#next, aborted]);
    if (signal?.aborted) return undefined;
    this.#next = undefined;
    return line;
  }
}
