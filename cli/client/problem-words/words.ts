/** A function picks the template by the problem's values. */
export type Template = string | ((values: Record<string, string>) => string);

/** What a person is told of one problem. `{message}` stands for the service's own statement of the fact. */
export interface ProblemWords {
  /** Without this, the service's message is shown as it is. */
  en?: Template;
  zh: Template;
}
