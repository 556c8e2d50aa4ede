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
  /** It is Qi that asks, so the next keys may still be meant for the draft. */
  unprompted?: boolean;
  /** Closes it, as Esc would. */
  signal?: AbortSignal;
  /** In place of the usual line about its keys. */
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

/** Each form gives nothing if the person closes it. */
export interface Ui {
  /** A person is typing, rather than a script that cannot know what it will be asked. */
  readonly interactive: boolean;
  print(...entries: Entry[]): void;
  choose<T>(choice: ChoiceForm<T>): Promise<T | undefined>;
  enter(field: TextForm): Promise<string | undefined>;
  /** Gives a message that was not sent back to the person. */
  returnToDraft(message: Message): void;
  /** Something live has changed. */
  refresh(): void;
  alert(): void;
}

export interface Message {
  text: string;
  /** What the text stands for, if it names a template. */
  prompt?: string;
  images?: { name: string; content: Buffer }[];
}
