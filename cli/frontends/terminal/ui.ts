// The interface between the terminal client and its display. `TtyUi` implements it for a real terminal, and `LineUi`
// for plain lines. A "form" is a prompt that asks the user to choose an option or enter text.
import type { Entry } from "../../view/entries.ts";

export interface Option<T = unknown> {
  label: string;
  /** A few words beside the label. */
  detail?: string;
  /** A sentence below the label. */
  note?: string;
  value: T;
}

export interface Form {
  title: string;
  body?: Entry[];
  /** True if Qi opened the form on its own, so the user's next key presses may still be meant for the input box. */
  unprompted?: boolean;
  /** Aborting it closes the form, as Esc would. */
  signal?: AbortSignal;
  /** Replaces the default line of keyboard hints. */
  hint?: string;
}

export interface ChoiceForm<T = unknown> extends Form {
  options: Option<T>[];
  selected?: number;
  searchable?: boolean;
}

export interface TextForm extends Form {
  initial?: string;
  /** Shows what is typed as dots, as for a password. */
  masked?: boolean;
}

/** `choose` and `askForText` resolve to undefined if the user closes the form. */
export interface Ui {
  /** True if a person is typing, and false for a script, which cannot answer unexpected questions. */
  readonly interactive: boolean;
  print(...entries: Entry[]): void;
  choose<T>(choice: ChoiceForm<T>): Promise<T | undefined>;
  askForText(field: TextForm): Promise<string | undefined>;
  /** Puts an unsent message back in the input box. */
  returnToDraft(message: Message): void;
  /** Asks for a redraw of the frame, which is the part of the screen below the finished lines. */
  refresh(): void;
  /** Gets the user's attention, with the bell or a desktop notification. */
  alert(): void;
}

export interface Message {
  text: string;
  /** The expanded prompt, if `text` is an extension's slash command. */
  prompt?: string;
  images?: { name: string; content: Buffer }[];
}
