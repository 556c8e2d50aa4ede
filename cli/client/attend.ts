// A Run for a front end that is a program: a script, a server or an editor.

import type { ToolList } from "../../proto/gen/qi/v1/extensions.ts";
import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { MAX_PROMPT_BYTES } from "../settings/choices.ts";
import { expandPrompt } from "../settings/extensions/templates.ts";
import type { Layer } from "../settings/settings.ts";
import { Actions, type ActionView } from "../view/actions.ts";
import { type Answer, Asker, answer } from "./answers.ts";
import type { Connection } from "./client.ts";
import { Mcp } from "./mcp.ts";
import { Run, type RunRequest } from "./run.ts";
import type { Setup } from "./setup.ts";

/** `values` are settings for this request alone. */
export type Request = Omit<RunRequest, "session" | "workspace" | "settings" | "environment"> & {
  values?: Layer["values"];
  tools?: ToolList;
};

export interface Attendant {
  cancel: AbortSignal;
  /** If it fails the Run is cancelled, and then throws that. */
  ask(action: ActionView, withdrawn: AbortSignal): Promise<Answer>;
}

export function checkPrompt(prompt: unknown): void {
  if (typeof prompt !== "string" || !prompt.trim()) throw new Refusal("The prompt must be a text that is not empty.");
  if (Buffer.byteLength(prompt) > MAX_PROMPT_BYTES)
    throw new Refusal(`The prompt is over ${MAX_PROMPT_BYTES} bytes. Put the material in a file, and attach that.`);
}

/** The caller has read the setup's files. An Action is asked about only once its events have been yielded. */
export async function* attend(
  qi: Connection,
  setup: Setup,
  session: string,
  { values, tools, ...request }: Request,
  { cancel, ask }: Attendant,
): AsyncGenerator<Update> {
  const [{ workspace, origin, found }, actions, failure] = [setup, new Actions(), new AbortController()];
  const { environment } = origin;
  const settings = { ...setup.settings(values), tools: tools ? [tools] : [] };
  const mcp = new Mcp(qi, workspace, settings, environment);
  const prompt = (request.prompt && (await expandPrompt(found, request.prompt, mcp))) || request.prompt;
  const asker = new Asker((action, withdrawn) => {
    ask(action, withdrawn)
      .then((given) => (withdrawn.aborted ? undefined : answer(qi, setup, session, action, given)))
      .catch((error: unknown) => withdrawn.aborted || failure.abort(error));
  });
  const run = new Run(qi, { ...request, prompt, session, workspace, settings, environment });
  try {
    for await (const update of run.updates(AbortSignal.any([cancel, failure.signal]))) {
      for (const event of update.events) actions.note(event);
      yield update;
      asker.follow(actions.asking);
    }
  } finally {
    asker.follow();
  }
  failure.signal.throwIfAborted();
}

/** For a caller that has taken the first update, which says that the Run has started. */
export async function* withFirst(
  first: IteratorResult<Update> | Promise<IteratorResult<Update>>,
  rest: AsyncIterable<Update>,
): AsyncGenerator<Update> {
  const { done, value } = await first;
  if (!done) yield value;
  yield* rest;
}
