// The SDK's Session object. Each call opens and closes its own connection, so an idle Session does not keep the
// script's process alive.

import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../proto/rpc/errors.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { waitForAbort } from "../client/abort-signals.ts";
import { readAttachments } from "../client/attachments.ts";
import { Connection } from "../client/client.ts";
import { checkPrompt, driveRun, followRun, type RunRequest, type UpdateListener } from "../client/drive.ts";
import type { SessionSetup } from "../client/session-setup.ts";
import { findSession, ignoreAbsent, readStoredEvents, subscribe } from "../client/sessions.ts";
import { eventJson } from "../view/json.ts";
import { plain } from "../view/text.ts";
import { listWarnings } from "../view/warnings.ts";
import type * as Api from "./api.d.ts";
import { askScript, asksOf } from "./callbacks.ts";
import { toQiError } from "./error.ts";
import { decideNamedPrompt, type NamedPromptDecision } from "./named-prompts.ts";
import { checkOptions, toOutputSchema, toRunFlags } from "./options.ts";
import { type RunSource, ScriptRun } from "./run.ts";

/** How many times a named prompt is retried after another process started a Run in its Session first. */
const MAX_LOST_RACES = 1000;

/**
 * Builds the request for the kernel. For a Run that is only replayed, it returns the `seq` before that Run's events.
 */
type PrepareRequest = (
  qi: Connection,
  setup: SessionSetup,
  cancel: AbortSignal,
) => Promise<RunRequest | { after: number }>;

const warned = new Set<string>();

export class ScriptSession implements Api.Session {
  readonly id: string;
  readonly #options: Api.Settings;
  /** If the Session was opened by its id, these are the options that its last Run had then. */
  readonly #storedOptions: RunOptions | undefined;
  /** This is the setup of the last Run, which holds what was approved for the whole Session. */
  #setup: SessionSetup;
  #earlierRuns: Promise<unknown> = Promise.resolve();

  constructor(id: string, setup: SessionSetup, options: Api.Settings, stored?: RunOptions) {
    this.id = id;
    this.#setup = setup;
    this.#options = options;
    this.#storedOptions = stored;
  }

  run<Output>(prompt: string, options: Api.RunOptions<Output> = {}): Api.Run<Output> {
    return this.#start("run", options, async (qi, _, cancel) => {
      checkPrompt(prompt);
      const { name, attach = [] } = options;
      const outputSchema = toOutputSchema(options.output);
      const content = prompt + (outputSchema ?? "");
      const decision: NamedPromptDecision =
        name === undefined ? {} : await decideNamedPrompt(qi, this.id, name, content, cancel);
      if ("after" in decision) return decision;
      if ("resume" in decision) return { ...decision, outputSchema };
      return { ...decision, outputSchema, prompt, attachments: await readAttachments(attach) };
    });
  }

  resume(options: Api.ResumeOptions = {}): Api.Run {
    return this.#start("resume", options, async (qi, setup) => {
      const detail = await qi.retrying(() => qi.kernel.getSession({ session: this.id })).catch(ignoreAbsent);
      const earlier = detail?.lastRun?.options;
      if (!earlier) throw new Refusal("The Session has no Run to resume.");
      const { answer: prompt, accept } = options;
      const acceptsPlan = Boolean(accept && detail.plan);
      await setup.reload();
      // A script's `allow` replaces the Run's grants, whereas the flag of `qi resume` adds to them.
      setup.inheritLastRun(setup.launch.flags.allow ? { ...earlier, grants: {} } : earlier, acceptsPlan);
      return { resume: true, prompt, accept, values: acceptsPlan ? { mode: "agent" } : {} };
    });
  }

  compact(focus = ""): Api.Run {
    return this.#start("run", {}, async () => ({ compact: { focus } }));
  }

  async *events(after = 0): AsyncGenerator<Api.Event> {
    let qi: Connection | undefined;
    try {
      qi = await this.#connect();
      if (!(await findSession(qi, this.id).catch(ignoreAbsent))) return;
      for await (const { events } of readStoredEvents(qi, this.id, { after: after }))
        yield* events.map((event) => eventJson(this.id, event) as Api.Event);
    } catch (error) {
      throw toQiError(error);
    } finally {
      qi?.close();
    }
  }

  #connect(): Promise<Connection> {
    const { home, environment } = this.#setup.launch;
    return Connection.connect(home, environment);
  }

  /** Queues a Run behind the Session's earlier ones. Its options override the Session's. */
  #start<Output>(kind: "run" | "resume", runOptions: Api.RunOptions<Output>, prepare: PrepareRequest): Api.Run<Output> {
    const given = Object.entries(runOptions).filter(([, value]) => value !== undefined);
    const options: Api.Settings = { ...this.#options, ...Object.fromEntries(given) };
    const before = this.#earlierRuns;
    const { handle, finished } = new ScriptRun<Output>({
      session: this.id,
      connect: (): Promise<Connection> => this.#connect(),
      source: async (qi, cancel, onUpdate): ReturnType<RunSource> => {
        await Promise.race([before, waitForAbort(cancel)]);
        checkOptions(kind, runOptions);
        return this.#drive(qi, options, prepare, { cancel, onUpdate });
      },
      signals: [this.#options.signal, runOptions.signal].filter((each) => each instanceof AbortSignal),
      schema: runOptions.output?.["~standard"],
    });
    this.#earlierRuns = Promise.all([before, finished]);
    return handle;
  }

  async #drive(
    qi: Connection,
    options: Api.Settings,
    prepare: PrepareRequest,
    { cancel, onUpdate }: { cancel: AbortSignal; onUpdate: UpdateListener },
    racesLeft: number = MAX_LOST_RACES,
  ): ReturnType<RunSource> {
    cancel.throwIfAborted();
    const setup = this.#setup.withFlags(toRunFlags(options));
    const request = await prepare(qi, setup, cancel);
    if ("after" in request) {
      const stored = subscribe(qi, this.id, request.after, "run_ended");
      return { ending: await followRun(this.id, stored, onUpdate), skipped: true };
    }
    await setup.reload();
    setup.inheritModel(this.#storedOptions);
    warnOnce(listWarnings(setup.extensions, setup.files));
    setup.asks = asksOf(options);
    this.#setup = setup;
    let hasStarted = false;
    try {
      const ending = await driveRun(qi, setup, this.id, request, {
        cancel,
        expandsTemplates: true,
        onStart(): void {
          hasStarted = true;
        },
        onUpdate,
        ask: (action, withdrawn) => askScript(options, this.id, action, withdrawn),
      });
      return { ending, skipped: false };
    } catch (error) {
      // Another process may have started a Run after `prepare` read the log. The retry waits for that Run to end.
      const lostRace = racesLeft > 0 && !hasStarted && request.onlyAt !== undefined && refusalKind(error) === "busy";
      if (!lostRace) throw error;
      return this.#drive(qi, options, prepare, { cancel, onUpdate }, racesLeft - 1);
    }
  }
}

function warnOnce(warnings: string[]): void {
  for (const text of warnings.filter((each) => !warned.has(each))) {
    warned.add(text);
    process.emitWarning(plain(text), "Qi");
  }
}
