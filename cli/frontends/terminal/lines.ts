// The client where there is no terminal: a line in is a message, and a form is answered by the next line.
import { createInterface, type Interface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { oneLine } from "../../view/text.ts";
import { type Entry, notice } from "../../view/timeline.ts";
import type { Client } from "./client.ts";
import type { Drawing } from "./draw/index.ts";
import type { Choice, Field, Surface } from "./surface.ts";

export class Lines implements Surface {
  readonly interactive = false;
  readonly client: Client;
  readonly #output: Writable;
  readonly #drawing: Drawing;
  readonly #reader: Interface;
  readonly #lines: AsyncIterator<string>;
  /** The line that is being waited for. A form that closes first leaves it for the next reader. */
  #next: Promise<string | undefined> | undefined;

  constructor(input: Readable, output: Writable, drawing: Drawing, connect: (surface: Surface) => Client) {
    this.#output = output;
    this.#drawing = drawing;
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
      await client.thread.idle;
      if (left) return;
      const text = await this.#read();
      if (text === undefined) return client.leave();
      if (text) await client.guard(() => client.submit({ text }));
    }
  }

  close(): void {
    this.#reader.close();
  }

  print(...entries: Entry[]): void {
    const style = {
      ...this.client.setup.look,
      columns: Number.POSITIVE_INFINITY,
      rows: 24,
      colour: false,
      plain: true,
    };
    this.#output.write(
      this.#drawing
        .entries(entries, style)
        .map((line) => `${line}\n`)
        .join(""),
    );
  }

  /** Any line but one of its numbers closes it, and is not used up. */
  async choose<T>({ title, body = [], options, signal }: Choice<T>): Promise<T | undefined> {
    const rows = options.map(({ label, detail = "" }, index) => [`${index + 1}.`, oneLine(label), detail]);
    this.print(notice(title, "strong"), ...body, { kind: "table", rows }, notice(["typeNumber"]));
    const line = await this.#read(signal);
    const option = /^\d+$/.test(line ?? "") ? options[Number(line) - 1] : undefined;
    if (line && !option) this.#next = Promise.resolve(line);
    return option?.value;
  }

  enter({ title, body = [], signal }: Field): Promise<string | undefined> {
    this.print(notice(title, "strong"), ...body);
    return this.#read(signal);
  }

  /** The line is still in the input, or on the screen. */
  offer(): void {}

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
