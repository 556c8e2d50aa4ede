// What the client needs of a terminal. There is one for a real terminal, and one for plain lines.
import type { Entry } from "../../view/entries.ts";

export interface Option<T = unknown> {
  label: string;
  detail?: string;
  value: T;
}

export interface Form {
  title: string;
  body?: Entry[];
  /** Qi opens the form by itself, so the person's next keys may still be meant for the draft. */
  unprompted?: boolean;
  /** Aborting it closes the form, as Esc would. */
  signal?: AbortSignal;
  /** It replaces the usual line about the form's keys. */
  hint?: string;
}

export interface ChoiceForm<T = unknown> extends Form {
  options: Option<T>[];
  selected?: number;
  searchable?: boolean;
}

export interface TextForm extends Form {
  initial?: string;
  masked?: boolean;
}

/** `choose` and `enter` resolve to undefined if the person closes the form. */
export interface Ui {
  /** A person is typing, rather than a script that cannot know what it will be asked. */
  readonly interactive: boolean;
  print(...entries: Entry[]): void;
  choose<T>(choice: ChoiceForm<T>): Promise<T | undefined>;
  enter(field: TextForm): Promise<string | undefined>;
  /** Puts a message that was not sent back in the draft. */
  returnToDraft(message: Message): void;
  /** Asks for the frame to be redrawn. */
  refresh(): void;
  /** Calls for the person's attention, with the bell or a desktop notification. */
  alert(): void;
}

export interface Message {
  text: string;
  /** What the text stands for, if it names a template. */
  prompt?: string;
  images?: { name: string; content: Buffer }[];
}
