/** A message with `{name}` placeholders for the problem's values, or a function that picks one from those values. */
export type Template = string | ((values: Record<string, string>) => string);

/** The message templates of one problem code. `{message}` stands for the service's own English message. */
export interface ProblemWords {
  /** Without this, the service's message is shown as it is. */
  en?: Template;
  zh: Template;
}
