// A form while it is open: a list to choose from, or a field.
import { Draft } from "./draft.ts";
import type { Key } from "./keys.ts";
import type { ChoiceForm, Option, TextForm } from "./ui.ts";

const PAGE = 8;

export class Panel {
  form: ChoiceForm | TextForm;
  /** The field's text, or what is searched for. */
  readonly draft: Draft = new Draft();
  options: Option[];
  selected: number;
  /** It was opened unbidden, and the person has not yet turned to it. */
  passive: boolean;
  readonly openedAtMs: number = Date.now();
  readonly close: (value?: unknown) => void;

  constructor(form: ChoiceForm | TextForm, close: (value?: unknown) => void) {
    this.form = form;
    this.close = close;
    this.passive = Boolean(form.unprompted);
    this.options = "options" in form ? form.options : [];
    this.selected = "options" in form ? Math.max(form.selected ?? 0, 0) : 0;
    if ("initial" in form) this.draft.set(form.initial ?? "");
  }

  press(key: Key): void {
    const { form, options } = this;
    if (key.name === "escape" || key.name === "ctrl+c") this.close();
    else if (!("options" in form)) {
      if (key.name === "return") this.close(this.draft.text.trim());
      else this.draft.press(key);
    } else if (key.name === "return") this.#pick(this.selected);
    else if (["up", "ctrl+p"].includes(key.name)) this.selected = (this.selected || options.length || 1) - 1;
    else if (["down", "ctrl+n", "ctrl+r", "tab"].includes(key.name))
      this.selected = (this.selected + 1) % (options.length || 1);
    else if (key.name === "pageup") this.selected = Math.max(this.selected - PAGE, 0);
    else if (key.name === "pagedown") this.selected = Math.max(Math.min(this.selected + PAGE, options.length - 1), 0);
    else if (form.searchable && this.draft.press(key)) this.#search(form.options);
    else if (key.name === "text" && /^[1-9]$/.test(key.text)) this.#pick(Number(key.text) - 1);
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
