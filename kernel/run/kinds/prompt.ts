// The ordinary Run, in which the model works on the user's prompt until it answers.
import type { Opening, OpeningRequest } from "./opening.ts";

export function openPromptRun({ request: { prompt, resume, accept } }: OpeningRequest): Opening {
  return { prompt, resume, settings: { kind: { $case: "prompted", value: {} }, acceptsChanges: accept } };
}
