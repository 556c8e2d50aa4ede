// The one way in which a front end drives a Run: it starts or resumes the Run, follows its events across restarts of
// the services, hands its questions and approvals to a callback, and returns its end.

import type { ToolList } from "../../proto/gen/qi/v1/extensions.ts";
import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { MAX_PROMPT_BYTES } from "../settings/choices.ts";
import type { LayerValues } from "../settings/layers.ts";
import type { Settings } from "../settings/settings.ts";
import { type ActionView, OpenActions } from "./actions.ts";
import { type Answer, QuestionTracker, sendAnswer } from "./answers.ts";
import type { Connection } from "./client.ts";
import { RunStream, type RunTrigger } from "./run-stream.ts";
import { type RunEnding, RunSummary } from "./run-summary.ts";
import type { SessionSetup } from "./session-setup.ts";
import { expandPrompt } from "./templates.ts";

export interface RunRequest extends RunTrigger {
  /** These settings apply to this Run alone. */
  values?: LayerValues;
  /** The model can call only these tools. */
  tools?: ToolList;
}

/** The next update is not read until this has returned. */
export type UpdateListener = (update: Update) => Promise<void> | void;

export interface DriveOptions {
  /** Aborting this cancels the Run. Its last events still come. */
  cancel: AbortSignal;
  /** The Run's settings, in place of the setup's with the request's `values`. */
  settings?: Settings;
  /** The Run's workspace, in place of the one whose files the setup has read. */
  workspace?: string;
  /** A prompt that names a template or a skill stands for that one's text. */
  expandsTemplates?: boolean;
  /** It is called once the kernel has the Run, before the first update. */
  onStart?(run: RunStream): void;
  onUpdate?: UpdateListener;
  /**
   * Answers an Action that waits for a person. It is called after `onUpdate` has had that Action's events. If it
   * fails, the Run is cancelled and `driveRun` throws the error.
   */
  ask?(action: ActionView, withdrawn: AbortSignal): Promise<Answer>;
}

/**
 * The caller must have loaded the setup's files. A detached Run is left going once it is in the log, and undefined is
 * returned.
 */
export async function driveRun(
  qi: Connection,
  setup: SessionSetup,
  session: string,
  { values, tools, ...trigger }: RunRequest,
  options: DriveOptions,
): Promise<RunEnding | undefined> {
  const { cancel, workspace = setup.workspace, onStart, onUpdate, ask } = options;
  const settings = { ...(options.settings ?? setup.resolve(values)), tools: tools ? [tools] : [] };
  const expanded = options.expandsTemplates && trigger.prompt && (await expandPrompt(qi, setup, trigger.prompt));
  const prompt = expanded || trigger.prompt;
  const run = new RunStream(qi, {
    ...trigger,
    prompt,
    session,
    workspace,
    settings,
    environment: setup.launch.environment,
  });

  const failure = new AbortController();
  const questions = new QuestionTracker(async (action, withdrawn) => {
    try {
      const given = await ask?.(action, withdrawn);
      if (given && !withdrawn.aborted) await sendAnswer(qi, setup, session, action, given);
    } catch (error) {
      if (!withdrawn.aborted) failure.abort(error);
    }
  });
  const actions = new OpenActions();
  const updates = run.updates(AbortSignal.any([cancel, failure.signal]));
  let hasStarted = false;
  const handleUpdate = async (update: Update): Promise<void> => {
    if (!hasStarted) onStart?.(run);
    hasStarted = true;
    await onUpdate?.(update);
    for (const event of update.events) actions.add(event);
    questions.track(actions.awaitingAnswer);
  };
  const followed = settings.detach ? untilStarted(updates) : updates;
  const ending = await followRun(session, followed, handleUpdate).finally(() => questions.track());
  failure.signal.throwIfAborted();
  return ending;
}

/** Reads a Run's updates, whoever started it. Returns undefined if they stop before its end. */
export async function followRun(
  session: string,
  updates: AsyncIterable<Update>,
  onUpdate: UpdateListener,
): Promise<RunEnding | undefined> {
  const summary = new RunSummary(session);
  for await (const update of updates) {
    for (const event of update.events) summary.add(event);
    await onUpdate(update);
  }
  return summary.ending;
}

export function requireEnding(session: string, ending: RunEnding | undefined): RunEnding {
  if (ending) return ending;
  throw new Error(`The Run did not end. To go on: qi resume ${session}`);
}

/** Refuses a prompt that is not usable text. A program may pass a value of any type and size. */
export function checkPrompt(prompt: unknown): void {
  if (typeof prompt !== "string" || !prompt.trim()) throw new Refusal("The prompt must be a text that is not empty.");
  if (Buffer.byteLength(prompt) > MAX_PROMPT_BYTES)
    throw new Refusal(`The prompt is over ${MAX_PROMPT_BYTES} bytes. Put the material in a file, and attach that.`);
}

async function* untilStarted(updates: AsyncIterable<Update>): AsyncGenerator<Update> {
  for await (const update of updates) {
    yield update;
    if (update.events.some(({ body }) => body?.$case === "runStarted" || body?.$case === "runResumed")) return;
  }
}
