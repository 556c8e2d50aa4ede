// Where the person types: the draft, its images, its menu and the earlier prompts.

import { readAttachments } from "../../client/attachments.ts";
import { listSessions } from "../../client/sessions.ts";
import { MAX_PROMPT_BYTES } from "../../settings/choices.ts";
import { notice } from "../../view/entries.ts";
import { sayIn } from "../../view/words/index.ts";
import type { TerminalClient } from "./client.ts";
import { COMMAND_LINE, findCommand } from "./commands/index.ts";
import { Completion, type Menu } from "./completion.ts";
import { findDroppedImages, readClipboardImage } from "./desktop.ts";
import { Draft } from "./draft.ts";
import type { Key } from "./keys.ts";
import type { Message } from "./ui.ts";

/** The earlier prompts are read from this many of the workspace's latest Sessions. */
const RECALLED_SESSIONS = 20;
/** Keys that mean the same as an arrow here. */
const ALIASES: Record<string, string> = { "ctrl+p": "up", "ctrl+n": "down" };

export class Composer {
  readonly draft: Draft = new Draft();
  images: NonNullable<Message["images"]> = [];
  menu: Menu | undefined;
  readonly #client: TerminalClient;
  readonly #completion: Completion;
  /** Newest first. */
  readonly #sent: string[] = [];
  #stored: Promise<string[]> | undefined;
  /** While the arrows walk through the earlier prompts: how far back, and what was being typed. */
  #walk: { index: number; left: string } | undefined;
  /** Images that are still being read, which Enter waits for. */
  #attaching: Promise<void> | undefined;

  constructor(client: TerminalClient) {
    this.#client = client;
    this.#completion = new Completion(
      () => client.session.worktree || client.setup.workspace,
      () => {
        this.#suggest();
        client.ui.refresh();
      },
    );
  }

  get empty(): boolean {
    return this.draft.text === "" && this.images.length === 0;
  }

  /** Ahead of whatever has been typed since. */
  returnToDraft({ text, images = [] }: Message): void {
    if (text) this.draft.set([text, this.draft.text].filter(Boolean).join("\n"));
    this.images.unshift(...images);
  }

  clear(): void {
    this.draft.set("");
    this.images = [];
    this.menu = undefined;
    this.#walk = undefined;
  }

  /** Whatever changes the draft does so before this returns its promise, so keys keep their order. */
  async press(given: Key): Promise<void> {
    const key = { ...given, name: ALIASES[given.name] ?? given.name };
    const { draft } = this;
    const { name, text } = key;
    if (this.menu && this.#inMenu(this.menu, name)) return;
    if (name === "return" && draft.text[draft.cursor - 1] === "\\")
      return draft.replace(draft.cursor - 1, draft.cursor, "\n");
    if (name === "return" || (name === "tab" && this.#client.session.live)) return this.#send(name === "tab");
    if (name === "ctrl+r") return this.#search();
    if (name === "ctrl+v") return this.#attach(this.#fromClipboard());
    if (name === "backspace" && draft.cursor === 0) return void this.images.pop();
    const dropped = draft.text.startsWith("!") || draft.text.startsWith("/") ? [] : findDroppedImages(text);
    if (dropped.length > 0) return this.#attach(readAttachments(dropped));
    if (text.length > 1 && Buffer.byteLength(draft.text + text) > MAX_PROMPT_BYTES)
      return this.#client.ui.print(notice(["tooLong", MAX_PROMPT_BYTES], "bad"));
    const before = draft.text;
    if (!draft.press(key)) return name === "up" || name === "down" ? this.#recall(name === "up" ? 1 : -1) : undefined;
    if (draft.text !== before) this.#walk = undefined;
    if (!this.#walk) this.#suggest();
  }

  #suggest(): void {
    this.menu = this.#completion.menu(
      this.draft,
      sayIn(this.#client.setup.appearance.language),
      () => this.#client.extensionCommands.commands,
    );
  }

  /** Enter on a command also runs it, so that one goes on to be sent. */
  #inMenu(menu: Menu, name: string): boolean {
    const { kind, start, options, selected } = menu;
    if (name === "up" || name === "down")
      menu.selected = (selected + options.length + (name === "up" ? -1 : 1)) % options.length;
    else if (name === "tab" || name === "return") {
      this.draft.replace(
        start,
        kind === "command" ? this.draft.text.length : this.draft.cursor,
        `${options[selected]?.value} `,
      );
      this.menu = undefined;
      return name === "tab" || kind === "file";
    } else return false;
    return true;
  }

  async #send(queued: boolean): Promise<void> {
    if (this.#attaching) await this.#attaching;
    const text = this.draft.text.replace(/^\s*\n|\s+$/g, "");
    if (!text.trim() || text === "!") return;
    // A command leaves the images for the prompt that follows.
    const [, name = ""] = COMMAND_LINE.exec(text) ?? [];
    const kept = text.startsWith("!") || findCommand(name.toLowerCase()) ? this.images : [];
    const message = { text, images: kept.length > 0 ? [] : this.images };
    this.clear();
    this.images = kept;
    this.#sent.unshift(text);
    await this.#client.submit(message, queued);
  }

  async #attach(reading: Promise<Composer["images"]>): Promise<void> {
    const done = reading.then((images) => void this.images.push(...images));
    this.#attaching = done.catch(() => {});
    await done.finally(() => {
      this.#attaching = undefined;
    });
  }

  async #fromClipboard(): Promise<Composer["images"]> {
    const content = await readClipboardImage(this.#client.launch.environment);
    if (!content) this.#client.ui.print(notice(["noClipboard"]));
    return content ? [{ name: "clipboard.png", content }] : [];
  }

  async #recall(step: number): Promise<void> {
    const { draft } = this;
    const waiting = step > 0 && this.empty ? this.#client.session.queue.pop() : undefined;
    if (waiting) return this.returnToDraft(waiting);
    this.#walk ??= { index: -1, left: draft.text };
    const walk = this.#walk;
    const own = [...new Set(this.#sent)];
    const all = walk.index + step < own.length ? own : await this.#earlier();
    if (this.#walk !== walk) return;
    walk.index = Math.max(Math.min(walk.index + step, all.length - 1), -1);
    draft.set(all[walk.index] ?? walk.left);
  }

  async #search(): Promise<void> {
    const client = this.#client;
    const options = (await this.#earlier()).map((value) => ({ label: value, value }));
    const chosen = await client.ui.choose({ title: client.say("searchHistory"), options, searchable: true });
    if (chosen) this.draft.set(chosen);
  }

  /** From the kernel's logs, where keys are masked, so that no file of the client's holds what was typed. */
  async #earlier(): Promise<string[]> {
    const { qi, setup } = this.#client;
    const promptsOf = (session: string): Promise<string[]> =>
      qi.kernel.outline({ session }).then(
        ({ segments }) => segments.flatMap(({ prompt }) => prompt || []).reverse(),
        () => [],
      );
    this.#stored ??= listSessions(
      qi,
      { workspace: setup.workspace, limit: RECALLED_SESSIONS, own: true },
      ({ id }) => id,
    )
      .then((ids) => Promise.all(ids.map(promptsOf)))
      .then((lists) => lists.flat());
    return [...new Set([...this.#sent, ...(await this.#stored)])];
  }
}
