// The state of an open form, which is a list to choose from or a text field, and what each key does to it.
import { Draft } from "./draft.ts";
import type { Key } from "./keys.ts";
import type { ChoiceForm, Option, TextForm } from "./ui.ts";

const PAGE_ROWS = 8;

export function isOptionNumber(text: string): boolean {
  return /^[1-9]$/.test(text);
}

/** The interactive state of a `Form` while it is open. */
export class Panel {
  form: ChoiceForm | TextForm;
  /** The text field's content, or a list's search query. */
  readonly draft: Draft = new Draft();
  options: Option[];
  selected: number;
  /** True if Qi opened the form unprompted, and the user has not yet focused it with an arrow key. */
  isPassive: boolean;
  readonly openedAtMs: number = Date.now();
  readonly close: (value?: unknown) => void;

  constructor(form: ChoiceForm | TextForm, close: (value?: unknown) => void) {
    this.form = form;
    this.close = close;
    this.isPassive = Boolean(form.unprompted);
    this.options = "options" in form ? form.options : [];
    this.selected = "options" in form ? Math.max(form.selected ?? 0, 0) : 0;
    if ("initial" in form) this.draft.set(form.initial ?? "");
  }

  press(key: Key): void {
    const { form } = this;
    if (key.name === "escape" || key.name === "ctrl+c") this.close();
    else if ("options" in form) this.#pressInList(form, key);
    else if (key.name === "return") this.close(this.draft.text.trim());
    else this.draft.press(key);
  }

  #pressInList(form: ChoiceForm, key: Key): void {
    const { selected } = this;
    const last = Math.max(this.options.length - 1, 0);
    if (key.name === "return") this.#pick(selected);
    else if (["up", "ctrl+p"].includes(key.name)) this.selected = selected === 0 ? last : selected - 1;
    else if (["down", "ctrl+n", "ctrl+r", "tab"].includes(key.name)) this.selected = (selected + 1) % (last + 1);
    else if (key.name === "pageup") this.selected = Math.max(selected - PAGE_ROWS, 0);
    else if (key.name === "pagedown") this.selected = Math.min(selected + PAGE_ROWS, last);
    else if (form.searchable && this.draft.press(key)) this.#search(form.options);
    else if (key.name === "text" && isOptionNumber(key.text)) this.#pick(Number(key.text) - 1);
  }

  #pick(index: number): void {
    const option = this.options[index];
    if (option) this.close(option.value);
  }

  #search(all: Option[]): void {
    const words = this.draft.text.toLowerCase().split(/\s+/);
    this.options = all.filter(({ label, detail = "" }) =>
      words.every((word) => `${label} ${detail}`.toLowerCase().includes(word)),
    );
    this.selected = 0;
  }
}
