/** What a person is told of one problem. `{message}` stands for the service's own statement of the fact. */
export interface ProblemWords {
  /** Without this, the service's message is shown as it is. */
  en?: string;
  zh: string;
}
