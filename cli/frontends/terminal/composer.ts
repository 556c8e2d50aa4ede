// The composer is the message input box. It holds the draft (the unsent text), attached images and the completion menu.

import { readAttachments } from "../../client/attachments.ts";
import { MAX_PROMPT_BYTES } from "../../settings/choices.ts";
import { notice } from "../../view/entries.ts";
import { sayIn } from "../../view/words/index.ts";
import type { TerminalClient } from "./client.ts";
import { findCommand, SLASH_COMMAND_PATTERN } from "./commands/index.ts";
import { Completion, type Menu } from "./completion.ts";
import { findDroppedImages, readClipboardImage } from "./desktop.ts";
import { Draft, toDraftText } from "./draft.ts";
import type { Key } from "./keys.ts";
import { Pastes } from "./pastes.ts";
import { PromptHistory } from "./prompt-history.ts";
import type { Message } from "./ui.ts";

type Images = NonNullable<Message["images"]>;

/** Emacs-style aliases for the arrow keys. */
const ALIASES: Record<string, string> = { "ctrl+p": "up", "ctrl+n": "down" };

export class Composer {
  readonly draft: Draft = new Draft();
  /** A paste is kept after its draft is sent or cleared, since Ctrl+_ and Ctrl+Y can bring its token back. */
  readonly pastes: Pastes = new Pastes();
  images: Images = [];
  menu: Menu | undefined;
  readonly #client: TerminalClient;
  readonly #completion: Completion;
  readonly #history: PromptHistory;
  /** Set while the user is browsing the history with the arrow keys. Index -1 is the draft that was being typed. */
  #historyPosition: { index: number; savedDraft: string } | undefined;
  /** Set while images are being read, so that Enter can wait for them. */
  #attaching: Promise<void> | undefined;

  constructor(client: TerminalClient) {
    this.#client = client;
    this.#history = new PromptHistory(client);
    this.#completion = new Completion(
      () => client.session.worktree || client.setup.workspace,
      () => {
        this.#updateMenu();
        client.ui.refresh();
      },
    );
  }

  get isEmpty(): boolean {
    return this.draft.text === "" && this.images.length === 0;
  }

  /** The draft with its pastes in full. */
  get text(): string {
    return this.pastes.expand(this.draft.text);
  }

  /** Puts an unsent message back, ahead of whatever has been typed since. */
  returnToDraft({ text, images = [] }: Message): void {
    if (text) this.draft.set(this.draft.text ? `${text}\n${this.draft.text}` : text);
    this.images.unshift(...images);
  }

  clear(): void {
    this.draft.set("");
    this.images = [];
    this.menu = undefined;
    this.#historyPosition = undefined;
  }

  /** Draft edits happen synchronously, before any `await`, so that key presses are applied in order. */
  async press(key: Key): Promise<void> {
    const { draft } = this;
    const name = ALIASES[key.name] ?? key.name;
    if (this.menu && this.#pressInMenu(this.menu, name)) return;
    const isAfterBackslash = draft.text[draft.cursor - 1] === "\\";
    if (name === "return" && isAfterBackslash) return draft.replace(draft.cursor - 1, draft.cursor, "\n");
    if (name === "return") return this.#send({ isQueued: false });
    if (name === "tab" && this.#client.session.live) return this.#send({ isQueued: true });
    if (name === "ctrl+r") return this.#searchHistory();
    if (name === "ctrl+v") return this.#attach(this.#readClipboard());
    if (name === "backspace" && draft.cursor === 0) {
      this.images.pop();
      return;
    }
    const isCommand = draft.text.startsWith("!") || draft.text.startsWith("/");
    const dropped = isCommand ? [] : findDroppedImages(key.text);
    if (dropped.length > 0) return this.#attach(readAttachments(dropped));
    return this.#pressInDraft({ name, text: key.text });
  }

  async #pressInDraft(key: Key): Promise<void> {
    const { draft } = this;
    if (key.text.length > 1 && Buffer.byteLength(this.text + key.text) > MAX_PROMPT_BYTES) {
      return this.#client.ui.print(notice(["tooLong", MAX_PROMPT_BYTES], "bad"));
    }
    const textBefore = draft.text;
    if (this.#collapsePaste(key) || draft.press(key)) {
      if (draft.text !== textBefore) this.#historyPosition = undefined;
      if (!this.#historyPosition) this.#updateMenu();
    } else if (key.name === "up") await this.#moveInHistory(1);
    else if (key.name === "down") await this.#moveInHistory(-1);
  }

  /** Returns false for any other key, and for a paste into a command, which the user has to see before it runs. */
  #collapsePaste({ name, text }: Key): boolean {
    if (name !== "paste") return false;
    const pasted = toDraftText(text);
    const { draft } = this;
    const start = (draft.text.slice(0, draft.cursor) + pasted).trimStart();
    if (start.startsWith("!") || SLASH_COMMAND_PATTERN.test(start)) return false;
    this.pastes.insert(draft, pasted);
    return true;
  }

  #updateMenu(): void {
    const say = sayIn(this.#client.setup.appearance.language);
    this.menu = this.#completion.buildMenu(this.draft, say, () => this.#client.extensionCommands.commands);
  }

  /**
   * Returns true if the menu consumed the key. Enter on a command, or on a path that is typed in full, is not consumed, so it
   * also submits.
   */
  #pressInMenu(menu: Menu, name: string): boolean {
    const { kind, start, options, selected } = menu;
    if (name === "up" || name === "down") {
      const step = name === "up" ? -1 : 1;
      menu.selected = (selected + options.length + step) % options.length;
      return true;
    }
    if (name !== "tab" && name !== "return") return false;
    const end = kind === "command" ? this.draft.text.length : this.draft.cursor;
    const { value = "" } = options[selected] ?? {};
    const isTypedInFull = this.draft.text.slice(start, end) === value;
    this.draft.replace(start, end, `${value} `);
    this.menu = undefined;
    return name === "tab" || (kind === "file" && !isTypedInFull);
  }

  async #send({ isQueued }: { isQueued: boolean }): Promise<void> {
    if (this.#attaching) await this.#attaching;
    const text = this.text.replace(/^\s*\n|\s+$/g, "");
    if (!text.trim() || text === "!") return;
    const [, name = ""] = SLASH_COMMAND_PATTERN.exec(text) ?? [];
    const command = findCommand(name.toLowerCase(), this.#client.extensionCommands.commands);
    const isCommand = text.startsWith("!") || command !== undefined;
    const { images } = this;
    this.clear();
    // A command takes no images, so keep them for the next prompt.
    if (isCommand) this.images = images;
    this.#history.add(text);
    await this.#client.submit({ text, images: isCommand ? [] : images }, isQueued);
  }

  async #attach(reading: Promise<Images>): Promise<void> {
    const attached = reading.then((images) => {
      this.images.push(...images);
    });
    // The caller gets any error. A pending Enter ignores it and sends without the images.
    this.#attaching = attached.catch(() => {});
    await attached.finally(() => {
      this.#attaching = undefined;
    });
  }

  async #readClipboard(): Promise<Images> {
    const content = await readClipboardImage(this.#client.launch.environment);
    if (content) return [{ name: "clipboard.png", content }];
    this.#client.ui.print(notice(["noClipboard"]));
    return [];
  }

  /**
   * A step of 1 goes to an older prompt. If the composer is empty, it first pops the last queued message for editing.
   */
  async #moveInHistory(step: 1 | -1): Promise<void> {
    const { draft } = this;
    const queued = step > 0 && this.isEmpty ? this.#client.session.queue.pop() : undefined;
    if (queued) return this.returnToDraft(queued);
    this.#historyPosition ??= { index: -1, savedDraft: draft.text };
    const position = this.#historyPosition;
    const sent = this.#history.listSent();
    const prompts = position.index + step < sent.length ? sent : await this.#history.listAll();
    // The user may have edited the draft while the stored prompts were being read.
    if (this.#historyPosition !== position) return;
    position.index = Math.max(Math.min(position.index + step, prompts.length - 1), -1);
    draft.set(prompts[position.index] ?? position.savedDraft);
  }

  async #searchHistory(): Promise<void> {
    const client = this.#client;
    const prompts = await this.#history.listAll();
    const options = prompts.map((value) => ({ label: value, value }));
    const chosen = await client.ui.choose({ title: client.say("searchHistory"), options, searchable: true });
    if (chosen) this.draft.set(chosen);
  }
}
